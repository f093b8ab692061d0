"""Reads a response as a lenient client would: its text, reasoning, calls and finish, with nothing repaired."""

from dataclasses import dataclass, field

from proxy.protocols import errors
from proxy.protocols.apis import Api
from proxy.repairs.context import Context
from proxy.repairs.names import Tally
from proxy.repairs.pieces import CallFragment, Error, Finish, Piece, Reasoning, Text, Usage, text_of
from proxy.repairs.profile import Profile
from proxy.repairs.request_info import RequestInfo
from proxy.wire import codec
from proxy.wire.events import Signal, Style
from proxy.wire.failure import Failure
from proxy.wire.framer import Framer
from proxy.wire.utf8 import CharacterJoiner


@dataclass
class Call:
    name: str = ""
    arguments: str = ""


@dataclass
class ClientView:
    """Of the first choice."""

    content: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    error: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    tokens_cached: int | None = None
    choices: int = 1


def read_response(api: Api, request: RequestInfo, status: int, body: bytes) -> ClientView:
    if status >= 300:
        text = body.decode(errors="replace")
        return ClientView(error=errors.read_error(codec.object_in(text) or text).message)
    reading = ClientView()
    calls = dict[object, Call]()
    texts: dict[type, list[str]] = {Text: [], Reasoning: []}
    for piece in _pieces(api, request, body):
        reading.choices = max(reading.choices, piece.choice + 1)
        match piece:
            case _ if piece.choice > 0:
                pass
            case Text() | Reasoning() if not piece.restates:
                texts[type(piece)].append(piece.text)
            case Text() | Reasoning() if piece.text:
                texts[type(piece)] = [piece.text]
            case CallFragment():
                call = calls.setdefault(len(calls) if piece.begins and piece.key is None else piece.key, Call())
                call.name = call.name or piece.name
                if piece.arguments:
                    call.arguments += text_of(piece) or codec.dumps_text(piece.arguments)
            case Finish():
                reading.finish = piece.word or reading.finish
            case Usage():
                reading.tokens_in = piece.input or reading.tokens_in
                reading.tokens_out = piece.output or reading.tokens_out
                if piece.cached is not None:
                    reading.tokens_cached = piece.cached
            case Error():
                reading.error = reading.error or piece.failure.message
    reading.content = _joined(texts[Text])
    reading.reasoning = _joined(texts[Reasoning])
    reading.calls = list(calls.values())
    return reading


def _pieces(api: Api, request: RequestInfo, body: bytes) -> list[Piece]:
    is_json = body.lstrip().startswith((b"{", b"["))
    framer = Framer(Style.NDJSON if is_json else Style.SSE, request.model, len(body) + 2)
    try:
        events = [event for event in framer.feed(body + b"\n") + framer.flush() if type(event.value) is not Signal]
        decoder = api.decoder(Context(request, Profile(), Tally()), streams=not is_json or api.style is Style.NDJSON)
        return [piece for event in events for piece in decoder.decode(event)]
    except Failure as failure:
        return [Error(failure)]


def _joined(texts: list[str]) -> str:
    joiner = CharacterJoiner()
    return "".join(map(joiner.feed, texts)) + joiner.flush()
