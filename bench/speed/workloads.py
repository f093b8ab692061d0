"""What the benchmark sends."""

import json
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

from bench.speed.agent_requests import agent_request
from tests.support import speech
from tests.support.markup import FORMATS
from tests.support.transcripts import call

PROSE = [" The", " river", " bends", ",", " and", " a", " café", " stands", " there", ".\n"]
THOUGHTS = [f"{PROSE[n % 3]} {n}" for n in range(20_000)]  # reasoning that repeats itself would be cut short
CODE = ["```", "tsx", "\n", "<Row", " key={", "items[", "i]", "}>", " {a <", " b}", "</", "Row>", "\n```\n"]
NON_LATIN = ["今天", "的天气", "很好", "。", " Привет", " мир", " مرحبا", "😀", " こんにちは"]
TOOLS = {"write": {"text": "string"}}
GATEWAYS = ("nginx", "TensorZero")
TRANSLATORS = ("LiteLLM",)
TRANSLATED = "translated-qwen3"  # a rule sends this model to the chat endpoint
GRAMMARS = {
    "json": "hermes",
    "named": "kimi_k2",
    "tagged": "qwen3_xml",
    "python": "lfm2",
    "gemma": "gemma4",
    "messages": "harmony",
}


@dataclass(frozen=True)
class Shape:
    """A kind of stream. `speak` turns a number of tokens into the opening, one event per token, and the closing."""

    name: str
    speak: object
    endpoint: str = "chat"
    request: dict = field(default_factory=dict)
    peers: tuple = ()


@dataclass(frozen=True)
class Load:
    name: str
    unit: str
    writes: list  # the engine's body
    request: dict
    clients: int
    rounds: int
    units: float  # per response
    endpoint: str | None = "chat"
    rate: float = 0
    peers: tuple = ()
    path: str = ""  # where it is not the endpoint's
    stored_turns: tuple = ()  # that the request continues


def tokens(words, count):
    return list(islice(cycle(words), count))


def _text(words, endpoint="chat", before="", after=""):
    def speak(count):
        pieces = tokens(words, count)
        return speech.events(endpoint, [before + pieces[0], *pieces[1:-1], pieces[-1] + after])

    return speak


def _deltas(make, words, first=(), last=(), finish="stop"):
    def speak(count):
        opening = b"".join(map(speech.chat_chunk, [{"role": "assistant"}, *first]))
        closing = b"".join(map(speech.chat_chunk, last)) + speech.chat_chunk({}, finish) + speech.DONE
        return [opening, *(speech.chat_chunk(make(word)) for word in tokens(words, count)), closing]

    return speak


def _counted(count):
    """Each event differs from the last in more than its text, so none can be skimmed."""
    opening, *_, closing = speech.events("chat", [])
    words = enumerate(tokens(PROSE, count))
    return [opening, *(speech.chat_chunk({"content": word}, obfuscation=f"x{n}") for n, word in words), closing]


def _markup(grammar):
    model, write = FORMATS[GRAMMARS[grammar]]
    before, after = write("write", {"text": "@"}).split("@")
    words = CODE if grammar in ("tagged", "gemma") else [json.dumps(word)[1:-1] for word in CODE]
    return Shape(
        f"markup, {grammar}",
        _text(words, "chat", before, after),
        request={"model": model, "tools": TOOLS},
        peers=GATEWAYS * (grammar == "json"),
    )


SHAPES = [
    Shape("chat", _text(PROSE), peers=GATEWAYS),
    Shape("code", _text(CODE), request={"tools": TOOLS}, peers=GATEWAYS),
    Shape(
        "arguments",
        _deltas(
            call,
            [json.dumps(word)[1:-1] for word in CODE],
            [call('{"text": "', "write", "c1", type="function")],
            [call('"}')],
            "tool_calls",
        ),
        request={"tools": TOOLS},
        peers=GATEWAYS,
    ),
    *map(_markup, GRAMMARS),
    *(Shape(endpoint, _text(PROSE, endpoint), endpoint) for endpoint in speech.ALL if endpoint != "chat"),
    *(
        Shape(
            f"{endpoint}, translated",
            _text(PROSE),
            endpoint,
            {"model": TRANSLATED, "max_tokens": 30_000},
            TRANSLATORS * (endpoint != "ollama_chat"),
        )
        for endpoint in speech.CHAT_STYLE[1:]
    ),
    Shape("chat, no two events alike", _counted, peers=GATEWAYS),
    Shape("non-Latin", _text(NON_LATIN)),
    Shape(
        "100 tools",
        _text(PROSE),
        request={"tools": {f"tool_{n}": {f"p{k}": "string" for k in range(8)} for n in range(100)}},
    ),
    Shape("reasoning field", _deltas(lambda word: {"reasoning_content": word}, THOUGHTS, last=[{"content": "Yes."}])),
    Shape("leaked reasoning", _text(THOUGHTS, "chat", "<think>", "</think>Yes.")),
    Shape("role in every event", _deltas(lambda word: {"role": "assistant", "content": word}, PROSE)),
    Shape("marker in every event", _text([f"{word.strip()}.<|im_start|>" for word in map(str.title, PROSE[:3])])),
]


def _stream(kind, shape, count, **options):
    request = speech.request(shape.endpoint, **shape.request)
    return Load(
        f"{kind}: {shape.name}", "token", shape.speak(count), request, units=count, endpoint=shape.endpoint, **options
    )


def _whole(name, prompt_bytes, rounds, peers):
    request = speech.request("chat", stream=False, prompt='One "line" of a naïve prompt.\n' * (prompt_bytes // 34))
    return Load(name, "request", _whole_answer("chat"), request, clients=8, rounds=rounds, units=1, peers=peers)


def _whole_answer(endpoint):
    return [speech.whole(endpoint, "".join(tokens(PROSE, 100)))]


def _agents(turns):
    for endpoint in speech.CHAT_STYLE:
        name = f"agent, {'600' if turns else '60'} kB: {endpoint}"
        request = agent_request(endpoint, turns) | {"stream": False}
        size = {"clients": 4, "rounds": 5 if turns else 25, "units": 1}
        native = Load(name, "request", _whole_answer(endpoint), request, endpoint=endpoint, **size)
        if endpoint == "chat":
            yield replace(native, peers=GATEWAYS)
            continue
        yield native
        request = request | {"model": TRANSLATED}
        translated = replace(native, name=f"{name}, translated", writes=_whole_answer("chat"), request=request)
        yield translated if endpoint == "ollama_chat" else replace(translated, peers=TRANSLATORS)
        if endpoint == "responses":
            yield replace(translated, name=f"{name}, translated, not stored", request=request | {"store": False})


def _gemini():
    path = f"/v1beta/models/{TRANSLATED}:%s"
    request = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
    streamed = {"endpoint": "gemini", "path": path % "streamGenerateContent?alt=sse"}
    paced = speech.events("chat", tokens(PROSE, 200))
    yield Load(
        "paced: gemini, translated", "token", paced, request, clients=200, rounds=1, units=200, rate=40, **streamed
    )
    burst = speech.events("chat", tokens(PROSE, 2000))
    yield Load("burst: gemini, translated", "token", burst, request, clients=8, rounds=5, units=2000, **streamed)
    call = {"role": "model", "parts": [{"functionCall": {"name": "write", "args": {"text": "One line.\n" * 20}}}]}
    response = {"name": "write", "response": {"output": "Line.\n" * 350}}
    result = {"role": "user", "parts": [{"functionResponse": response}]}
    history = {"contents": request["contents"] + [call, result] * 200}
    whole = {"endpoint": "gemini", "path": path % "generateContent"}
    name = "agent, 600 kB: gemini, translated"
    yield Load(name, "request", _whole_answer("chat"), history, clients=4, rounds=5, units=1, **whole)


def _conversations():
    text = "".join(tokens(PROSE, 100))
    turns = [[{"role": "user", "content": f"{number}. {text * 6}"}] for number in range(200)]
    inline = [item for turn in turns for item in (*turn, {"role": "assistant", "content": text})]
    request = speech.request("responses", TRANSLATED, stream=False)
    size = {"clients": 4, "rounds": 10, "units": 1}
    load = Load("200 turns, continued", "request", _whole_answer("chat"), request, endpoint="responses", **size)
    yield replace(load, stored_turns=tuple(turns))
    request = request | {"input": [*inline, {"role": "user", "content": "Hello"}]}
    yield replace(load, name="200 turns, inline and stored", request=request)
    yield replace(load, name="200 turns, inline and not stored", request=request | {"store": False})


def all_loads():
    download = Load("download", "MB", [b"x" * 1_000_000] * 10, {}, clients=4, rounds=5, units=10, endpoint=None)
    return [
        *(_stream("paced", shape, 200, clients=200, rounds=1, rate=40, peers=shape.peers) for shape in SHAPES),
        *(
            _stream("burst", shape, 2000, clients=8, rounds=5, peers=GATEWAYS * (shape.name == "chat"))
            for shape in SHAPES
        ),
        *(_stream("burst 10x", shape, 20_000, clients=4, rounds=1) for shape in SHAPES),
        _whole("short", 200, 400, GATEWAYS),
        _whole("big prompt", 1_000_000, 12, GATEWAYS),
        _whole("big prompt 10x", 10_000_000, 2, ()),
        *_agents(turns=0),
        *_agents(turns=200),
        *_gemini(),
        *_conversations(),
        download,
        replace(download, name="download 10x", writes=download.writes * 10, rounds=1, units=100),
    ]
