"""The calls of one turn, from the engine's fragments and from markup: numbered, named and delivered once.

Held: a call until its name is known, and until it ends if it may repeat one of the other origin.
"""

from collections import Counter
from dataclasses import dataclass

from proxy.models.grammars.parse import ParsedCall
from proxy.models.grammars.section import parse_call_in_name
from proxy.models.schema import IdStyle
from proxy.repairs.calls.arguments import ArgumentStream, type_fitter
from proxy.repairs.calls.ids import CallIds
from proxy.repairs.calls.native import NativeCall, NativeCalls
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Arguments, CallEnd, CallFragment, CallStart, FastPath, Piece, Text
from proxy.wire import codec
from proxy.wire.utf8 import is_damaged


@dataclass(frozen=True)
class WholeCall:
    """A call that has ended."""

    index: int
    id: str
    name: str
    arguments: str
    is_custom: bool = False  # its input is not JSON

    @property
    def identity(self) -> tuple[str, bytes]:
        return self.name, _identity(self.arguments)


class Calls:
    """Turns fragments and parsed markup into the pieces of calls, which it adds to `out`."""

    def __init__(self, context: Context, ids: CallIds, out: list[Piece]) -> None:
        self.count = 0
        self.incomplete = False
        self.delivered: list[WholeCall] = []
        self._context = context
        self._request = context.request
        self._mends = context.allows(Repair.TOOL_CALLS)
        self._ids = ids
        self._style = context.profile.dialect.ids
        self._out = out
        self._native = NativeCalls(context)
        self._native_names: set[str] = set()
        self._from_markup: dict[str, Counter[bytes]] = {}
        self._deferred: list[tuple[ParsedCall, IdStyle]] = []

    @property
    def has_native(self) -> bool:
        return self._native.last is not None

    @property
    def in_progress(self) -> bool:
        last = self._native.last
        return last is not None and not last.has_whole_arguments

    def fast_path_for(self, fragment: CallFragment) -> FastPath | None:
        """Return what takes the text of a fragment that only goes on with a call."""
        call = self._native.by_key.get(fragment.key)
        if call is None or call.index is None:
            return None
        if fragment.id or fragment.name or type(fragment.arguments) is not str:
            return None
        if call.stream is None or call.joiner.held or call.first.is_custom:
            return None
        return call.stream.feed_plain

    def release(self, fragment: CallFragment, free: str) -> Arguments:
        index = self._native.by_key[fragment.key].index
        assert index is not None
        is_verbatim = fragment.verbatim and index == fragment.key
        return Arguments(
            index,
            free,
            fragment.choice,
            fragment.event,
            source=fragment.source,
            verbatim=is_verbatim,
            block=fragment.block,
        )

    def feed(self, fragment: CallFragment) -> None:
        call = self._native.call_for(fragment)
        if fragment is not call.first and (fragment.name or fragment.id):
            self._count()
            if call.stream is None:
                call.take_header(fragment)
        text = self._text_of(fragment, call)
        has_arguments = bool(text) or fragment.is_custom
        if call.stream is None and self._has_whole_name(call, has_arguments=has_arguments):
            self._begin(call)
            text = call.take_unsent() + text
        if call.stream is None:
            call.unsent.append(text)
        elif call.first.is_custom:
            call.custom_input.append(text)
            self._send_in_event(call, text, fragment)
        else:
            self._send_in_event(call, call.stream.feed(text), fragment)
        is_renumbered = call.index is not None and call.index != fragment.key
        is_numbered_by_engine = fragment.event and not (fragment.block or fragment.begins)
        if is_renumbered and is_numbered_by_engine:
            self._count()

    def is_blank(self, key: int) -> bool:
        call = self._native.by_key.get(key)
        return call is not None and call.is_blank

    def end(self, key: int) -> None:
        if call := self._native.by_key.get(key):
            self._end(call, may_be_cut=False)

    def end_last(self, *, may_be_cut: bool) -> None:
        assert self._native.last
        self._end(self._native.last, may_be_cut=may_be_cut)

    def from_markup(self, call: ParsedCall, style: IdStyle) -> None:
        if call.name in self._native_names:
            self._deferred.append((call, style))
        else:
            self._deliver(call, style)
            if self.delivered:
                self._from_markup.setdefault(call.name, Counter())[_identity(self.delivered[-1].arguments)] += 1

    def close(self, *, may_be_cut: bool) -> None:
        for call in self._native:
            self._end(call, may_be_cut=may_be_cut and call is self._native.last)
        self.delivered.sort(key=lambda call: call.index)
        if self._deferred:
            self._deliver_deferred()

    def _deliver_deferred(self) -> None:
        """Deliver the markup that turned out to repeat no native call."""
        sent: Counter[tuple[str, bytes]] = Counter()
        for call in self._native:
            if call.stream and call.index is not None:
                sent[call.name, _identity(call.stream.text)] += 1
        for found, style in self._deferred:
            identity = found.name, _identity(self._fitted(found))
            sent[identity] -= 1
            if sent[identity] < 0:
                self._deliver(found, style)
        self._deferred = []

    def _count(self) -> None:
        if self._mends:
            self._context.count(Repair.TOOL_CALLS)

    def _text_of(self, fragment: CallFragment, call: NativeCall) -> str:
        text = fragment.arguments
        context = self._context
        if not isinstance(text, str):
            if text is not None and context.allows(Repair.ARGUMENTS):
                context.count(Repair.ARGUMENTS)
            return "" if text is None else codec.dumps_text(text)
        if (call.joiner.held or is_damaged(text)) and context.allows(Repair.UTF8):
            context.count(Repair.UTF8)
            return call.joiner.feed(text)
        return text

    def _has_whole_name(self, call: NativeCall, *, has_arguments: bool) -> bool:
        """A name may come in parts, so the beginning of an offered one waits for more."""
        tools = self._request.tools
        if not call.name:
            return False
        if has_arguments or call.name in tools or not self._mends:
            return True
        return not any(tool.startswith(call.name) for tool in tools)

    def _begin(self, call: NativeCall) -> None:
        if self._mends and "<" in call.name:
            dialect = self._context.profile.dialect
            formats = (*dialect.formats, *dialect.other_formats)
            call.in_name = parse_call_in_name(call.name, formats, self._request.tools)
        name = call.in_name.name if call.in_name else self._native.offered_name(call.name)
        if name != call.name:
            self._count()
        call.name = name
        call.stream = ArgumentStream(self._context, name)
        self._native_names.add(name)
        may_repeat_markup = any(self._from_markup.get(name, {}).values())
        if not (call.in_name or may_repeat_markup):
            self._announce(call)

    def _is_one_too_many(self) -> bool:
        if self._request.allows_parallel_calls or not self.count or not self._context.allows(Repair.PARALLEL_CALLS):
            return False
        self._context.count(Repair.PARALLEL_CALLS)
        return True

    def _announce(self, call: NativeCall) -> None:
        if self._is_one_too_many():
            return
        call_id = call.engine_id
        first = call.first
        needs_id = bool(call_id) or not (first.is_whole and first.source)
        may_change_id = self._mends or not first.source
        if needs_id and not self._ids.claim(call_id) and may_change_id:
            self._count()
            call_id = self._ids.new(call.name, self._style)
        call.id = call_id
        call.index = self.count
        self.count += 1
        self._out.append(CallStart(call.index, call_id, call.name, first.source, first.block))

    def _send(self, call: NativeCall, text: str) -> None:
        if call.index is None:
            call.unsent.append(text)
        elif text:
            self._out.append(Arguments(call.index, text))

    def _send_in_event(self, call: NativeCall, text: str, fragment: CallFragment) -> None:
        is_all_held = bool(fragment.arguments) and not text
        if call.index is None:
            call.unsent.append(text)
        elif not (is_all_held and fragment.block):
            piece = Arguments(call.index, text, event=fragment.event, source=fragment.source, block=fragment.block)
            self._out.append(piece)

    def _end(self, call: NativeCall, *, may_be_cut: bool) -> None:
        if call.ended:
            return
        call.ended = True
        unsent = call.joiner.flush()
        if call.stream is None:
            unsent = call.take_unsent() + unsent
            if not call.name:
                self._keep_as_text(unsent)
                return
            self._begin(call)
        assert call.stream
        further_calls: tuple[str, ...] = ()
        if not call.first.is_custom:
            self._send(call, call.stream.feed(unsent) + self._implied_arguments(call, may_be_cut=may_be_cut))
            rest, further_calls = call.stream.close()
            self._send(call, rest)
        arguments = self._with_arguments_in_name(call) if call.in_name else call.stream.text
        if call.index is None and not self._repeats_markup(call.name, arguments):
            self._announce(call)
            self._send(call, arguments)
        if call.index is not None:
            self._note_end(call, call.index, arguments)
        for arguments in further_calls:
            self._deliver(ParsedCall(call.name, arguments), self._style)

    def _keep_as_text(self, arguments: str) -> None:
        """No client can take a call without a name."""
        self._context.count(Repair.TOOL_CALLS)
        if arguments:
            self._out.append(Text(arguments))

    def _note_end(self, call: NativeCall, index: int, arguments: str) -> None:
        if call.first.is_custom:
            arguments = "".join(call.custom_input)
        elif call.first.empty_is_object and not arguments.strip():
            arguments = "{}"
        elif not codec.is_json(arguments):
            self.incomplete = True
        self.delivered.append(WholeCall(index, call.id, call.name, arguments, is_custom=call.first.is_custom))
        self._out.append(CallEnd(index))

    def _with_arguments_in_name(self, call: NativeCall) -> str:
        assert call.stream and call.in_name
        own = codec.object_in(call.stream.text.strip() or "{}")
        found = codec.object_in(call.in_name.arguments) or {}
        if own is None or any(own.get(key, value) != value for key, value in found.items()):
            call.name = call.first.name  # there is no one reading, and under this name it won't run
            return call.stream.text
        return codec.dumps_text(found | own)

    def _implied_arguments(self, call: NativeCall, *, may_be_cut: bool) -> str:
        assert call.stream
        if may_be_cut or call.first.empty_is_object or not call.stream.is_blank:
            return ""
        if self._request.tools.get(call.name, {}).get("required") or not self._context.allows(Repair.ARGUMENTS):
            return ""
        self._context.count(Repair.ARGUMENTS)
        return call.stream.feed("{}")

    def _repeats_markup(self, name: str, arguments: str) -> bool:
        unmatched = self._from_markup.get(name)
        identity = _identity(arguments or "{}")
        if not (unmatched and unmatched[identity] and self._mends):
            return False
        unmatched[identity] -= 1
        self._count()
        return True

    def _fitted(self, call: ParsedCall) -> str:
        fitter = type_fitter(self._context, call.name)
        return fitter.feed(call.arguments) + fitter.flush() if fitter else call.arguments

    def _deliver(self, call: ParsedCall, style: IdStyle) -> None:
        if self._is_one_too_many():
            return
        index = self.count
        self.count += 1
        arguments = self._fitted(call)
        call_id = self._ids.for_markup(call.id, call.name, style if style != "random" else self._style)
        self.delivered.append(WholeCall(index, call_id, call.name, arguments))
        self._out += [CallStart(index, call_id, call.name), Arguments(index, arguments), CallEnd(index)]


def _identity(arguments: str) -> bytes:
    value = codec.object_in(arguments)
    return codec.dumps(dict(sorted(value.items())) if value is not None else arguments)
