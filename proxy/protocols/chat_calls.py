"""Chat's `tool_calls` list, to fragments and back."""

from collections.abc import Iterator
from typing import Any

from proxy.protocols.merging import merge
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.pieces import Arguments, CallStart, Fragment, Piece
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text


def read_calls(calls: Any, *, whole: bool) -> Iterator[Fragment]:
    for call in as_objects(calls if isinstance(calls, list) else [calls]):
        kind, text_key = _shape(call)
        body = as_object(call.get(kind))
        call_id, name = as_text(call.get("id")), as_text(body.get("name"))
        yield Fragment(as_int(call.get("index")), call_id, name, body.get(text_key), call, whole, kind == "custom")


def write_calls(pieces: list[Piece], ledger: Ledger, *, whole: bool) -> list[JsonObject]:
    """One entry per call, since some clients lose a call whose index comes twice in a chunk."""
    calls: dict[int, JsonObject] = {}
    for piece in pieces:
        if isinstance(piece, CallStart):
            calls[piece.index] = _opening(piece, ledger, whole=whole)
        elif isinstance(piece, Arguments):
            call = calls.get(piece.index) or calls.setdefault(piece.index, _continuation(piece, ledger))
            kind, text_key = _shape(call)
            if piece.text:
                call[kind][text_key] = (call[kind].get(text_key) or "") + piece.text
    return list(calls.values())


def fold_calls(fragments: list[JsonObject]) -> list[JsonObject]:
    calls: dict[int, JsonObject] = {}
    for fragment in fragments:
        merge(calls.setdefault(fragment.pop("index", 0), {}), {k: item for k, item in fragment.items() if item != ""})
    return list(calls.values())


def _shape(call: JsonObject) -> tuple[str, str]:
    return ("custom", "input") if "custom" in call and not call.get("function") else ("function", "arguments")


def _without_text(source: JsonObject) -> tuple[JsonObject, JsonObject]:
    kind, text_key = _shape(source)
    body = dict(as_object(source.get(kind)))
    if body.get(text_key) is not None:
        body[text_key] = ""
    return source | {kind: body}, body


def _opening(piece: CallStart, ledger: Ledger, *, whole: bool) -> JsonObject:
    call, body = _without_text(piece.source or {"function": {"name": piece.name, "arguments": ""}})
    body["name"] = piece.name
    _book(call, "type", _shape(call)[0], piece, ledger)
    if piece.id:
        call["id"] = piece.id
    if not whole:
        _book(call, "index", piece.index, piece, ledger)
    return call


def _continuation(piece: Arguments, ledger: Ledger) -> JsonObject:
    call, body = _without_text(piece.source or {})
    if Repair.TOOL_CALLS not in ledger.off:
        for holder, key in ((call, "id"), (body, "name")):
            if holder.get(key):
                del holder[key]
    _book(call, "index", piece.index, piece, ledger)
    return call


def _book(call: JsonObject, key: str, value: Any, piece: CallStart | Arguments, ledger: Ledger) -> None:
    if call.get(key) != value and (piece.source is None or ledger.note(Repair.TOOL_CALLS)):
        call[key] = value
