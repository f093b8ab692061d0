"""Writes calls as each model family does. These spellings come from the models' templates, not from our rows."""

import json

_M3 = "]<]minimax[>["


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _raw(value):
    return value if isinstance(value, str) else _json(value)


def _object(name, arguments, name_key="name", key="arguments"):
    return _json({name_key: name, key: arguments})


def _each(arguments, spell):
    return "".join(spell(key, value) for key, value in arguments.items())


def _python(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def _gemma(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(item, quote)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_gemma(item, quote) for item in value) + "]"
    return f"{quote}{value}{quote}" if isinstance(value, str) else _json(value)


def _xml(wrapper, pad):
    def spell(name, arguments):
        body = _each(arguments, lambda key, value: f"<parameter={key}>{pad}{_raw(value)}{pad}</parameter>\n")
        return f"<{wrapper}>\n<function={name}>\n{body}</function>\n</{wrapper}>"

    return spell


def _keys(arguments, gap="", suffix=""):
    return _each(
        arguments,
        lambda k, v: (
            f"<arg_key{suffix}>{k}</arg_key{suffix}>{gap}<arg_value{suffix}>{_raw(v)}</arg_value{suffix}>{gap}"
        ),
    )


def _invoke(wrapper, prefix=""):
    def spell(name, arguments):
        body = _each(arguments, lambda k, v: f'<{prefix}parameter name="{k}">{_raw(v)}</{prefix}parameter>\n')
        return f'<{wrapper}>\n<{prefix}invoke name="{name}">\n{body}</{prefix}invoke>\n</{wrapper}>'

    return spell


def _dsml(section, mark="｜DSML｜"):
    def spell(name, arguments):
        body = _each(
            arguments,
            lambda k, v: (
                f'<{mark}parameter name="{k}" string="{_json(isinstance(v, str))}">{_raw(v)}</{mark}parameter>\n'
            ),
        )
        return f'<{mark}{section}>\n<{mark}invoke name="{name}">\n{body}</{mark}invoke>\n</{mark}{section}>'

    return spell


def _kimi_k3(name, arguments):
    def argument(key, value):
        kind = "string" if isinstance(value, str) else "object"
        return f'<|open|>argument key="{key}" type="{kind}"<|sep|>{_raw(value)}<|close|>argument<|sep|>'

    call = f'<|open|>call tool="{name}" index="1"<|sep|>{_each(arguments, argument)}<|close|>call<|sep|>'
    return f"<|open|>tools<|sep|>{call}<|close|>tools<|sep|>"


def _m3(key, value):
    body = "".join(_m3("item", item) for item in value) if isinstance(value, list) else _raw(value)
    return f"{_M3}<{key}>{body}{_M3}</{key}>"


_DEEPSEEK = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"

# format: (a model that writes it, how it writes a call)
FORMATS = {
    "hermes": ("Qwen/Qwen2.5-7B-Instruct", lambda n, a: f"<tool_call>\n{_object(n, a)}\n</tool_call>"),
    "longcat": ("any", lambda n, a: f"<longcat_tool_call>{_object(n, a)}</longcat_tool_call>"),
    "internlm": ("any", lambda n, a: f"<|action_start|><|plugin|>{_object(n, a, key='parameters')}<|action_end|>"),
    "llama3_json": ("llama3.1:8b", lambda n, a: f"<|python_tag|>{_object(n, a, key='parameters')}"),
    "bare_json": ("qwen2.5-coder:7b", _object),
    "mistral_array": ("mistral-nemo", lambda n, a: f"[TOOL_CALLS] [{_object(n, a)}]"),
    "granite3": ("granite-3.1-8b", lambda n, a: f"<|tool_call|>[{_object(n, a)}]"),
    "phi4_mini": ("phi4-mini", lambda n, a: f"functools[{_object(n, a)}]"),
    "nemotron_toolcall": ("any", lambda n, a: f"<TOOLCALL>[{_object(n, a)}]</TOOLCALL>"),
    "hunyuan_a13b": ("Hunyuan-A13B", lambda n, a: f"<tool_calls>[{_object(n, a)}]</tool_calls>"),
    "cohere": ("command-a", lambda n, a: f"<|START_ACTION|>[{_object(n, a, 'tool_name', 'parameters')}]<|END_ACTION|>"),
    "apertus": ("any", lambda n, a: f"<|tools_prefix|>[{_json({n: a})}]<|tools_suffix|>"),
    "wrapped_json": ("qwen2.5-coder:7b", lambda n, a: f"<tools>\n{_object(n, a)}\n</tools>"),
    "granite_20b": ("granite-20b-functioncalling", lambda n, a: f"<function_call> {_object(n, a)}"),
    "gigachat31": ("GigaChat3-10B", lambda n, a: f"<|function_call|>{_object(n, a)}"),
    "lfm2_json": ("LFM2-1.2B", lambda n, a: f"<|tool_call_start|>[{_object(n, a)}]<|tool_call_end|>"),
    "k2_horizon_json": (
        "K2-Horizon",
        lambda n, a: f"<ifm|tool_calls><ifm|tool_call>{_object(n, a)}</ifm|tool_call></ifm|tool_calls>",
    ),
    "k2_horizon": (
        "K2-Horizon",
        lambda n, a: (
            f"<ifm|tool_calls><ifm|tool_call>{n}"
            + _each(a, lambda k, v: f"<ifm|arg_key>{k}</ifm|arg_key><ifm|arg_value>{_raw(v)}</ifm|arg_value>")
            + "</ifm|tool_call></ifm|tool_calls>"
        ),
    ),
    "step3": (
        "stepfun-ai/step3",
        lambda n, a: (
            f'<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="{n}">'
            + _each(a, lambda k, v: f'<steptml:parameter name="{k}">{_raw(v)}</steptml:parameter>')
            + "</steptml:invoke><｜tool_call_end｜><｜tool_calls_end｜>"
        ),
    ),
    "plamo3": (
        "plamo-3",
        lambda n, a: (
            f"<|plamo:begin_tool_requests:plamo|><|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>{n}"
            f"<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|><|plamo:msg|>{_json(a)}"
            "<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|><|plamo:end_tool_requests:plamo|>"
        ),
    ),
    "deepseek_v3": (
        "DeepSeek-V3",
        lambda n, a: _DEEPSEEK.format(f"function<｜tool▁sep｜>{n}\n```json\n{_json(a)}\n```"),
    ),
    "deepseek_v31": ("DeepSeek-V3.1", lambda n, a: _DEEPSEEK.format(f"{n}<｜tool▁sep｜>{_json(a)}")),
    "kimi_k2": (
        "Kimi-K2-Instruct",
        lambda n, a: (
            f"<|tool_calls_section_begin|><|tool_call_begin|>functions.{n}:0<|tool_call_argument_begin|>"
            f"{_json(a)}<|tool_call_end|><|tool_calls_section_end|>"
        ),
    ),
    "mistral_args": ("devstral", lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{_json(a)}"),
    "functionary": ("any", lambda n, a: f"<function={n}>{_json(a)}</function>"),
    "qwen3_xml": ("qwen3-coder:30b", _xml("tool_call", "\n")),
    "seed_oss": ("Seed-OSS-36B", _xml("seed:tool_call", "\n")),
    "zaya": ("any", _xml("zyphra_tool_call", "\n")),
    "glm45": ("GLM-4.5", lambda n, a: f"<tool_call>{n}\n{_keys(a, chr(10))}</tool_call>"),
    "glm47": ("GLM-4.7", lambda n, a: f"<tool_call>{n}{_keys(a)}</tool_call>"),
    "iquest": ("any", lambda n, a: f"<iquest_tool_call>{n}{_keys(a)}</iquest_tool_call>"),
    "hunyuan_v3": (
        "tencent/Hy3",
        lambda n, a: (
            f"<tool_calls:x>\n<tool_call:x>{n}<tool_sep:x>\n{_keys(a, chr(10), ':x')}</tool_call:x>\n</tool_calls:x>"
        ),
    ),
    "minimax_m2": ("MiniMax-M2", _invoke("minimax:tool_call")),
    "ernie55": ("any", _invoke("ernie:tool_call")),
    "dots": ("any", _invoke("dots_function_call")),
    "minimax_m3": (
        "MiniMax-M3",
        lambda n, a: f'{_M3}<tool_call>\n{_M3}<invoke name="{n}">{_each(a, _m3)}{_M3}</invoke>\n{_M3}</tool_call>',
    ),
    "deepseek_v32": ("DeepSeek-V3.2", _dsml("function_calls")),
    "deepseek_v4": ("DeepSeek-V4", _dsml("tool_calls")),
    "deepseek_v41": ("DeepSeek-V4.1", _dsml("calls", "｜DSML｜ ")),
    "gigachat": ("any", _dsml("tool_calls", "｜GCML｜")),
    "kimi_k3": ("Kimi-K3", _kimi_k3),
    "pythonic": ("Llama-4-Scout", lambda n, a: f"[{_python(n, a)}]"),
    "lfm2": ("LFM2-1.2B", lambda n, a: f"<|tool_call_start|>[{_python(n, a)}]<|tool_call_end|>"),
    "olmo3": ("Olmo-3-7B-Instruct", lambda n, a: f"<function_calls>{_python(n, a)}</function_calls>"),
    "gemma4": ("gemma-4-31B-it", lambda n, a: f"<|tool_call>call:{n}{_gemma(a, '<|' + chr(34) + '|>')}<tool_call|>"),
    "functiongemma": (
        "functiongemma",
        lambda n, a: f"<start_function_call>call:{n}{_gemma(a, '<escape>')}<end_function_call>",
    ),
    "harmony": (
        "gpt-oss:20b",
        lambda n, a: f"<|channel|>commentary to=functions.{n} <|constrain|>json<|message|>{_json(a)}<|call|>",
    ),
    "inkling": ("Inkling", lambda n, a: f"{n}<|content_invoke_tool_json|>{_object(n, a, key='args')}<|end_message|>"),
    "muse": ("Muse-Glimmer-30B", lambda n, a: f" to={n}<|message|>{_invoke('atem:function_calls', 'atem:')(n, a)}"),
}


def hermes(name, **arguments):
    return FORMATS["hermes"][1](name, arguments)
