"""The doctor's checks. None sends a grammar or a forced token, which can crash llama-server."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from enum import StrEnum

from proxy.backends.registry import BACKENDS
from proxy.diagnosis.trials import Trial, Trials
from proxy.protocols.apis import APIS, CHAT, Api
from proxy.repairs.names import Repair
from proxy.wire import codec
from proxy.wire.codec import JsonObject

_LOOKS_LIKE_A_TOKEN = re.compile(r"<[|｜][^<>\s]{1,60}>|<[^<>\s]{1,60}\|>|<(?:start|end)_of_\w+>")
_CLOSER = re.compile(r"</[\w:]*think>")
_NEXT_TURN = re.compile(r"\n(?:user|assistant)\n")
_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
_LONG_CITY = "Llanfairpwllgwyngyllgogerychwyrndrobwllllantysiliogogogoch"


class Verdict(StrEnum):
    FINE = "fine"
    MENDED = "mended by wiremend"
    NOT_MENDABLE = "not mendable"
    NOT_PROVOKED = "not provoked"
    SLOW = "slow"
    CONTEXT_TOO_SMALL = "context too small"


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    rule: JsonObject | None = None  # what would mend it


def _user(text: str) -> list[JsonObject]:
    return [{"role": "user", "content": text}]


async def short_answers(trials: Trials) -> dict[Api, Trial]:
    """Ask each endpoint for an answer that its token limit cuts. Return those that the engine serves."""
    question = "Write a long story about a lighthouse."  # even a tiny model goes on past each limit
    limits: dict[str, JsonObject] = {
        "chat": {"messages": _user(question), "max_tokens": 4},
        "completions": {"prompt": "One, two, three,", "max_tokens": 4},
        "messages": {"messages": _user(question), "max_tokens": 4},
        "responses": {"input": question, "max_output_tokens": 16},
        "llamacpp": {"prompt": "One, two, three,", "n_predict": 4},
        "ollama_chat": {"messages": _user(question), "options": {"num_predict": 4}},
        "ollama_generate": {"prompt": question, "options": {"num_predict": 4}},
    }
    answers = {APIS[name]: await trials.run(APIS[name], fields) for name, fields in limits.items()}
    return {endpoint: trial for endpoint, trial in answers.items() if trial.status not in (404, 405, 501)}


async def run_checks(trials: Trials, answers: dict[Api, Trial]) -> AsyncIterator[Finding]:
    yield await _bad_request(trials, "Lone surrogate in a request", rb"\ud83d")
    yield await _bad_request(trials, "Bad UTF-8 in a request", b"caf\xe9")
    thinks = trials.profile.dialect.thinking is not None
    system = {"role": "system", "content": "You are a helpful assistant. Answer in one short sentence."}
    answer = await trials.run(
        CHAT, {"messages": [system, *_user("What is the capital of France?")], "max_tokens": 400 if thinks else 80}
    )
    yield _markers(answer, trials)
    yield _reasoning(answer)
    markup = await _ask_for_call(trials, "Paris", 400 if thinks else 60, {})
    yield _markup(markup)
    forced: JsonObject = {"tool_choice": {"type": "function", "function": {"name": "get_weather"}}}
    native = markup if markup.has_native_call else await _ask_for_call(trials, "Paris", 60, forced)
    yield _judge(
        "Call ids and arguments",
        {CHAT: native},
        {Repair.TOOL_CALLS, Repair.ARGUMENTS},
        "" if native.has_native_call else "The engine made no call itself.",
    )
    yield await _cut_call(trials, markup, native, forced)
    yield _judge(
        "Finish reasons",
        answers | ({CHAT: native} if Repair.FINISH in native.repairs and native.has_native_call else {}),
        {Repair.FINISH},
    )
    yield _judge("Event order and framing", answers, {Repair.ENVELOPE, Repair.FRAMING, Repair.JSON, Repair.UTF8})


async def _bad_request(trials: Trials, check: str, text: bytes) -> Finding:
    body = codec.dumps({"model": trials.model, "messages": _user("@"), "max_tokens": 1})
    status, _, intact = await trials.send(CHAT, body.replace(b'"@"', b'"%b"' % text))
    if 400 <= status < 500:
        return Finding(check, Verdict.FINE, f"The engine refuses it with {status}.")
    does = "takes it silently" if status < 300 and intact else f"fails with {status}"
    return Finding(check, Verdict.MENDED, f"The engine {does}; wiremend answers 400.")


def _markers(trial: Trial, trials: Trials) -> Finding:
    check = "Leaked markers"
    dialect = trials.profile.dialect
    if trial.failure:
        return Finding(check, Verdict.NOT_MENDABLE, f"The answer failed: {trial.failure.message[:200]}")
    if left := list(dict.fromkeys(_LOOKS_LIKE_A_TOKEN.findall(trial.got.content))):
        rule = {"stop": left[:1]} | ({"strip": left[1:]} if left[1:] else {})
        return Finding(check, Verdict.NOT_MENDABLE, f"{' '.join(left)} leaks, and needs a rule.", rule)
    if trial.repairs & {Repair.MARKERS, Repair.END_OF_TURN}:
        known = dict.fromkeys((*dialect.stop, *dialect.likely_stop, *dialect.strip, *dialect.header))
        runs_on = ", and the engine runs on past it" if Repair.END_OF_TURN in trial.repairs else ""
        return Finding(
            check, Verdict.MENDED, f"{' '.join(token for token in known if token in trial.heard)} leaks{runs_on}."
        )
    if _NEXT_TURN.search(trial.got.content):
        advice = BACKENDS[trials.engine.kind].hidden_marker_advice
        detail = f"The model runs into the next turn, and the engine hides the marker. {advice}"
        return Finding(check, Verdict.NOT_MENDABLE, detail)
    if trial.got.finish == "length":
        return Finding(check, Verdict.NOT_PROVOKED, "The answer did not end within its limit.")
    return Finding(check, Verdict.FINE, "The answer ends cleanly.")


def _reasoning(trial: Trial) -> Finding:
    check = "Leaked reasoning"
    if Repair.REASONING in trial.repairs:
        return Finding(check, Verdict.MENDED, "Reasoning comes in the content.")
    if closer := _CLOSER.search(trial.got.content):
        return Finding(
            check,
            Verdict.NOT_MENDABLE,
            f"{closer[0]} comes with no opener, and needs a rule.",
            {"reasoning_prefilled": True},
        )
    if trial.has_native_reasoning:
        return Finding(check, Verdict.FINE, "Reasoning comes in its own field.")
    return Finding(check, Verdict.NOT_PROVOKED, "The model did not reason.")


async def _ask_for_call(trials: Trials, city: str, limit: int, fields: JsonObject) -> Trial:
    """A model that writes Hermes markup gets examples, so that even a small one makes a call."""
    messages: list[JsonObject] = []
    formats = trials.profile.dialect.formats
    if not formats or formats[0].opener == ("<tool_call>",) and formats[0].grammar == "json":  # noqa: RUF021
        for example in ("Oslo", "Lima", "Cairo"):
            call = f'<tool_call>\n{{"name": "get_weather", "arguments": {{"city": "{example}"}}}}\n</tool_call>'
            messages += [*_user(f"What is the weather in {example}?"), {"role": "assistant", "content": call}]
    messages += _user(f"What is the weather in {city}?")
    return await trials.run(CHAT, {"messages": messages, "tools": [_TOOL], "max_tokens": limit} | fields)


def _markup(trial: Trial) -> Finding:
    check = "Leaked tool markup"
    if Repair.TOOL_MARKUP in trial.repairs:
        return Finding(check, Verdict.MENDED, "A call comes as text.")
    if trial.has_native_call:
        return Finding(check, Verdict.FINE, "The engine parses the call.")
    if trial.failure:
        return Finding(check, Verdict.NOT_PROVOKED, f"The engine refuses tools: {trial.failure.message[:120]}")
    if re.search(r"[<\[{].*get_weather", trial.got.content, re.S) and trial.got.finish != "length":
        return Finding(
            check, Verdict.NOT_MENDABLE, f"A call comes in an unknown form; set tool_format: {trial.got.content[:120]}"
        )
    return Finding(check, Verdict.NOT_PROVOKED, "The model made no call.")


async def _cut_call(trials: Trials, markup: Trial, native: Trial, forced: JsonObject) -> Finding:
    check = "Cut-off call"
    if not (markup.got.calls or native.has_native_call):
        return Finding(check, Verdict.NOT_PROVOKED, "The model made no call.")
    is_forced = native.has_native_call and native is not markup
    if is_forced:
        trial = await _ask_for_call(trials, _LONG_CITY, 5, forced)
    else:
        trial = await _ask_for_call(trials, _LONG_CITY, 22, {})
    if trial.failure or trial.got.finish != "length" or trial.got.reasoning:
        return Finding(check, Verdict.NOT_PROVOKED, "The limit did not fall inside the call.")
    if Repair.FINISH in trial.repairs:
        return Finding(check, Verdict.MENDED, "The engine reports it as finished; wiremend says length.")
    if not (trial.heard.strip() or trial.has_native_call):
        return Finding(check, Verdict.NOT_MENDABLE, "The engine swallows its text, though it says length.")
    return Finding(check, Verdict.FINE, "The engine says length.")


def _judge(check: str, trials: dict[Api, Trial], repairs: set[Repair], unprovoked: str = "") -> Finding:
    if unprovoked:
        return Finding(check, Verdict.NOT_PROVOKED, unprovoked)
    if failed := [endpoint.path for endpoint, trial in trials.items() if trial.failure and trial.status == 200]:
        return Finding(check, Verdict.NOT_MENDABLE, f"The stream fails on {', '.join(failed)}.")
    if mended := [endpoint.path for endpoint, trial in trials.items() if trial.repairs & repairs]:
        return Finding(check, Verdict.MENDED, f"Wrong on {', '.join(mended)}.")
    return Finding(check, Verdict.FINE, "As clients need them.")
