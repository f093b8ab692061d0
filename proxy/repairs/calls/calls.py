"""The calls of one turn, from the engine's fragments and from markup: numbered, named and delivered once.

Held: a call until its name is known, and until it ends if it may repeat one of the other origin.
"""

from collections import Counter
from dataclasses import dataclass, field

from proxy.models.grammars.parse import ParsedCall
from proxy.models.grammars.section import parse_call_in_name
from proxy.models.schema import IdStyle
from proxy.repairs.calls.arguments import ArgumentStream, type_fitter
from proxy.repairs.calls.ids import CallIds
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Arguments, CallEnd, CallFragment, CallStart, FastPath, Piece, Text
from proxy.wire import codec
from proxy.wire.utf8 import CharacterJoiner, is_damaged, replace_surrogates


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


@dataclass(slots=True, eq=False)
class _NativeCall:
    first: CallFragment
    name: str
    engine_id: str
    id: str = ""  # as the client knows it
    index: int | None = None  # ours, once the client knows of the call
    stream: ArgumentStream | None = None
    in_name: ParsedCall | None = None  # the engine's parser took the whole call for its name
    unsent: list[str] = field(default_factory=list)
    custom_input: list[str] = field(default_factory=list)
    joiner: CharacterJoiner = field(default_factory=CharacterJoiner)
    ended: bool = False

    @property
    def has_whole_arguments(self) -> bool:
        return self.ended or (self.stream is not None and self.stream.closed)


class Calls:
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
        self._native: list[_NativeCall] = []
        self._native_names: set[str] = set()
        self._by_key: dict[int | None, _NativeCall] = {}
        self._by_id: dict[str, _NativeCall] = {}
        self._from_markup: dict[str, Counter[bytes]] = {}
        self._deferred: list[tuple[ParsedCall, IdStyle]] = []

    @property
    def has_native(self) -> bool:
        return bool(self._native)

    @property
    def in_progress(self) -> bool:
        return bool(self._native) and not self._native[-1].has_whole_arguments

    def fast_path_for(self, fragment: CallFragment) -> FastPath | None:
        """Return what takes the text of a fragment that only goes on with a call."""
        call = self._by_key.get(fragment.key)
        if call is None or call.index is None:
            return None
        if fragment.id or fragment.name or type(fragment.arguments) is not str:
            return None
        if call.stream is None or call.joiner.held or call.first.is_custom:
            return None
        return call.stream.feed_plain

    def release(self, fragment: CallFragment, free: str) -> Arguments:
        index = self._by_key[fragment.key].index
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
        call = self._owner(fragment)
        if call is None:
            call = _NativeCall(fragment, fragment.name, fragment.id)
            self._native.append(call)
            self._by_id[fragment.id] = call
        elif fragment.name or fragment.id:
            self._count()
            if call.stream is None:
                call.engine_id = call.engine_id or fragment.id
                call.name = fragment.name if fragment.name.startswith(call.name) else call.name + fragment.name
        if fragment.key is not None:
            self._by_key[fragment.key] = call
        text = self._text_of(fragment, call)
        awaits_start = call.stream is None and bool(call.name)
        if awaits_start and (text or fragment.is_custom or self._is_whole_name(call.name)):
            self._begin(call)
            text = "".join(call.unsent) + text
            call.unsent = []
        if call.stream is None:
            call.unsent.append(text)
        elif call.first.is_custom:
            call.custom_input.append(text)
            self._send(call, text, fragment)
        else:
            self._send(call, call.stream.feed(text), fragment)
        is_renumbered = call.index is not None and call.index != fragment.key
        is_numbered_by_engine = fragment.event and not (fragment.block or fragment.begins)
        if is_renumbered and is_numbered_by_engine:
            self._count()

    def is_blank(self, key: int) -> bool:
        call = self._by_key.get(key)
        return call is not None and not call.ended and (call.stream.is_blank if call.stream else not any(call.unsent))

    def end(self, key: int) -> None:
        if call := self._by_key.get(key):
            self._end(call, may_be_cut=False)

    def end_last(self, *, may_be_cut: bool) -> None:
        self._end(self._native[-1], may_be_cut=may_be_cut)

    def from_markup(self, call: ParsedCall, style: IdStyle) -> None:
        if call.name in self._native_names:
            self._deferred.append((call, style))
        else:
            self._deliver(call, style)
            if self.delivered:
                self._from_markup.setdefault(call.name, Counter())[_identity(self.delivered[-1].arguments)] += 1

    def close(self, *, may_be_cut: bool) -> None:
        for call in self._native:
            self._end(call, may_be_cut=may_be_cut and call is self._native[-1])
        self.delivered.sort(key=lambda call: call.index)
        if self._deferred:
            sent = Counter((c.name, _identity(c.stream.text)) for c in self._native if c.stream and c.index is not None)
            for found, style in self._deferred:
                identity = found.name, _identity(self._fitted(found))
                sent[identity] -= 1
                if sent[identity] < 0:
                    self._deliver(found, style)
            self._deferred = []

    def _count(self) -> None:
        if self._mends:
            self._context.count(Repair.TOOL_CALLS)

    def _owner(self, fragment: CallFragment) -> _NativeCall | None:
        """Return the call that the fragment continues, however the engine numbers them."""
        if fragment.begins or not self._native:
            return None
        keyed = None if fragment.key is None else self._by_key.get(fragment.key)
        if fragment.key is not None and not self._mends:
            return keyed
        call = keyed or (fragment.id and self._by_id.get(fragment.id)) or self._native[-1]
        if keyed and fragment.id and fragment.id != keyed.engine_id:
            call = self._by_id.get(fragment.id, keyed)
        has_new_id = bool(fragment.id and call.engine_id and fragment.id != call.engine_id)
        has_new_key = fragment.key is not None and keyed is None
        if call.ended:
            return None
        if not fragment.name:
            return None if has_new_id and (has_new_key or call.has_whole_arguments) else call
        if call.stream is None:
            return None if call.name and (has_new_id or has_new_key) else call
        if fragment.name != call.first.name and self._clean(fragment.name) != call.name:
            return None
        if call.has_whole_arguments:
            return None if has_new_id or has_new_key else call
        if has_new_key and (has_new_id or not (fragment.id and fragment.arguments)):
            return None
        return None if has_new_id and call.stream.empty and not fragment.arguments else call

    def _text_of(self, fragment: CallFragment, call: _NativeCall) -> str:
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

    def _is_whole_name(self, name: str) -> bool:
        tools = self._request.tools
        return name in tools or not self._mends or not any(tool.startswith(name) for tool in tools)

    def _clean(self, name: str) -> str:
        return replace_surrogates(self._request.offered_name(name)) if self._mends else name

    def _begin(self, call: _NativeCall) -> None:
        if self._mends and "<" in call.name:
            dialect = self._context.profile.dialect
            call.in_name = parse_call_in_name(
                call.name, (*dialect.formats, *dialect.other_formats), self._request.tools
            )
        name = call.in_name.name if call.in_name else self._clean(call.name)
        if name != call.name:
            self._count()
        call.name = name
        call.stream = ArgumentStream(self._context, name)
        self._native_names.add(name)
        if not (call.in_name or any(self._from_markup.get(name, {}).values())):
            self._announce(call)

    def _is_one_too_many(self) -> bool:
        if self._request.allows_parallel_calls or not self.count or not self._context.allows(Repair.PARALLEL_CALLS):
            return False
        self._context.count(Repair.PARALLEL_CALLS)
        return True

    def _announce(self, call: _NativeCall) -> None:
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

    def _send(self, call: _NativeCall, text: str, fragment: CallFragment | None = None) -> None:
        if call.index is None:
            call.unsent.append(text)
        elif fragment and (text or not fragment.arguments or not fragment.block):
            self._out.append(
                Arguments(call.index, text, 0, fragment.event, source=fragment.source, block=fragment.block)
            )
        elif text:
            self._out.append(Arguments(call.index, text))

    def _end(self, call: _NativeCall, *, may_be_cut: bool) -> None:
        if call.ended:
            return
        call.ended = True
        unsent = call.joiner.flush()
        if call.stream is None:
            unsent = "".join(call.unsent) + unsent
            call.unsent = []
            if not call.name:
                self._context.count(Repair.TOOL_CALLS)
                self._out += [Text(unsent)] if unsent else []  # no client can take a call without a name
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
            if call.first.is_custom:
                arguments = "".join(call.custom_input)
            elif call.first.empty_is_object and not arguments.strip():
                arguments = "{}"
            elif not codec.is_json(arguments):
                self.incomplete = True
            self.delivered.append(WholeCall(call.index, call.id, call.name, arguments, call.first.is_custom))
            self._out.append(CallEnd(call.index))
        for arguments in further_calls:
            self._deliver(ParsedCall(call.name, arguments), self._style)

    def _with_arguments_in_name(self, call: _NativeCall) -> str:
        assert call.stream and call.in_name
        own = codec.object_in(call.stream.text.strip() or "{}")
        found = codec.object_in(call.in_name.arguments) or {}
        if own is None or any(own.get(key, value) != value for key, value in found.items()):
            call.name = call.first.name  # there is no one reading, and under this name it won't run
            return call.stream.text
        return codec.dumps_text(found | own)

    def _implied_arguments(self, call: _NativeCall, *, may_be_cut: bool) -> str:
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
