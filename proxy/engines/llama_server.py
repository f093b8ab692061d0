"""Requests that get round llama-server's habit of discarding an answer over one invalid byte."""

from proxy.engines.probes import Kind
from proxy.protocols.rescue import Abort
from proxy.repairs.ask import Ask
from proxy.wire import codec
from proxy.wire.codec import as_object

# A parser that accepts anything. It works on the two completion endpoints only.
_NO_PARSER = codec.dumps({"chat_parser": '{"parsers":[{"type":"epsilon"}],"rules":{},"root":0}'})
# Under this grammar, a byte that forms no character is never sampled.
_ANY_TEXT = codec.dumps({"grammar": "root ::= .*"})
_CONFLICT_WITH_GRAMMAR = ("tools", "grammar", "response_format", "json_schema")


def without_parser(body: bytes) -> bytes:
    return body if b'"chat_parser"' in body else _with_fields(body, _NO_PARSER)


def second_try(ask: Ask, abort: Abort, *, has_text: bool, may_reason: bool, kind: Kind) -> bytes | None:
    if abort.text is None:
        if has_text:
            return None
        request = as_object(codec.loads_text(ask.body.decode()))
        takes_grammar = kind in ("llama-server", "llama-swap", "unknown")
        is_free = not (ask.wants_json or any(request.get(key) for key in _CONFLICT_WITH_GRAMMAR))
        return (_with_fields(ask.body, _ANY_TEXT) if is_free else ask.body) if takes_grammar else None
    if ask.stream:
        is_lost = not (has_text or abort.is_whole(streamed=True))
        return (without_parser(ask.body) if ask.raw else None) if is_lost else None
    if not ask.raw and (ask.tools or abort.follows_parsed_text or (may_reason and ask.thinking is not False)):
        # What was parsed before the bad byte is not in the error's text, but a stream brings it as deltas.
        request = as_object(codec.loads_text(ask.body.decode()))
        return codec.dumps(request | {"stream": True, "stream_options": {"include_usage": True}})
    return None


def _with_fields(body: bytes, fields: bytes) -> bytes:
    """Add fields, and leave every other byte as it is."""
    head = body.rstrip()
    if not head.endswith(b"}"):
        return body
    head = head[:-1].rstrip()
    return head + (b"" if head.endswith(b"{") else b",") + fields[1:]
