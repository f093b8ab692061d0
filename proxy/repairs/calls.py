"""The calls of one turn, from the engine's fragments and from markup: numbered, named and delivered once.

Held: a call until its name is known, and a call that may repeat one of the other origin until it ends.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from proxy.models.grammars.attempt import ParsedCall
from proxy.models.schema import IdStyle
from proxy.repairs.arguments import ArgumentStream
from proxy.repairs.ask import Ask
from proxy.repairs.call_ids import CallIds
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.pieces import Arguments, CallEnd, CallStart, Fragment, Piece, Text
from proxy.wire import codec
from proxy.wire.codec import as_object
from proxy.wire.utf8 import CharacterJoiner, is_damaged, replace_surrogates

_NAME_IN_NOISE = re.compile(r"\s*(?:<[^<>]*>|to=|\s)*(?:functions\.)?([\w.\-]+)")


@dataclass(slots=True, eq=False)
class _NativeCall:
    first: Fragment
    name: str
    engine_id: str
    index: int | None = None  # ours, once the client knows of the call
    stream: ArgumentStream | None = None
    unsent: list[str] = field(default_factory=list)
    joiner: CharacterJoiner = field(default_factory=CharacterJoiner)
    ended: bool = False

    @property
    def has_whole_arguments(self) -> bool:
        return self.ended or (self.stream is not None and self.stream.closed)


class Calls:
    def __init__(self, ask: Ask, ids: CallIds, style: IdStyle, ledger: Ledger, out: list[Piece]) -> None:
        self.count = 0
        self.incomplete = False
        self._ask = ask
        self._ids = ids
        self._style = style
        self._ledger = ledger
        self._out = out
        self._native: list[_NativeCall] = []
        self._native_names: set[str] = set()
        self._by_key: dict[int, _NativeCall] = {}
        self._by_id: dict[str, _NativeCall] = {}
        self._from_markup: dict[str, Counter[bytes]] = {}
        self._deferred: list[tuple[ParsedCall, IdStyle]] = []

    @property
    def has_native(self) -> bool:
        return bool(self._native)

    @property
    def in_progress(self) -> bool:
        return bool(self._native) and not self._native[-1].has_whole_arguments

    def passes(self, key: int, text: str, index: int) -> bool:
        """Take a fragment of arguments that needs no repair, if the client knows its call as `index`."""
        call = self._by_key[key]
        return call.index == index and call.stream is not None and not call.joiner.held and call.stream.passes(text)

    def feed(self, fragment: Fragment) -> None:
        call = self._owner(fragment)
        if call is None:
            call = _NativeCall(fragment, fragment.name, fragment.id)
            self._native.append(call)
            self._by_id[fragment.id] = call
        elif fragment.name or fragment.id:
            self._ledger.note(Repair.TOOL_CALLS)
            if call.index is None:
                call.engine_id = call.engine_id or fragment.id
                call.name = fragment.name if fragment.name.startswith(call.name) else call.name + fragment.name
        if fragment.key is not None:
            self._by_key[fragment.key] = call
        text = self._text_of(fragment, call)
        if call.stream is None and call.name and (text or self._is_whole_name(call.name) or fragment.opaque):
            self._begin(call)
            text, call.unsent = "".join(call.unsent) + text, []
        if call.stream is None:
            call.unsent.append(text)
        else:
            self._send(call, text if call.first.opaque else call.stream.feed(text), fragment)

    def end(self, key: int) -> None:
        if call := self._by_key.pop(key, None):
            self._end(call, may_be_cut=False)

    def from_markup(self, call: ParsedCall, style: IdStyle) -> None:
        self._ledger.note(Repair.TOOL_MARKUP)
        if call.name in self._native_names:
            self._deferred.append((call, style))
        else:
            self._from_markup.setdefault(call.name, Counter())[_identity(call.arguments)] += 1
            self._deliver(call, style)

    def close(self, *, may_be_cut: bool) -> None:
        for call in self._native:
            self._end(call, may_be_cut=may_be_cut)
        if self._deferred:
            sent = Counter((c.name, _identity(c.stream.text)) for c in self._native if c.stream and c.index is not None)
            for found, style in self._deferred:
                identity = found.name, _identity(found.arguments)
                sent[identity] -= 1
                if sent[identity] < 0:
                    self._deliver(found, style)
            self._deferred = []

    def _owner(self, fragment: Fragment) -> _NativeCall | None:
        """Return the call that the fragment continues, however the engine numbers them."""
        if fragment.whole or not self._native:
            return None
        keyed = None if fragment.key is None else self._by_key.get(fragment.key)
        if Repair.TOOL_CALLS in self._ledger.off and fragment.key is not None:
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
        if self._clean(fragment.name) != call.name:
            return None
        if call.has_whole_arguments:
            return None if has_new_id or has_new_key else call
        if has_new_key and (has_new_id or not (fragment.id and fragment.arguments)):
            return None
        return None if has_new_id and call.stream.empty and not fragment.arguments else call

    def _text_of(self, fragment: Fragment, call: _NativeCall) -> str:
        text = fragment.arguments
        if not isinstance(text, str):
            if text is not None:
                self._ledger.note(Repair.ARGUMENTS)
            return "" if text is None else codec.dumps_text(text)
        if (call.joiner.held or is_damaged(text)) and self._ledger.note(Repair.UTF8):
            return call.joiner.feed(text)
        return text

    def _is_whole_name(self, name: str) -> bool:
        return name in self._ask.tools or not any(tool.startswith(name) for tool in self._ask.tools)

    def _clean(self, name: str) -> str:
        if name in self._ask.tools or Repair.TOOL_CALLS in self._ledger.off:
            return name
        found = _NAME_IN_NOISE.match(name)
        return found[1] if found and found[1] in self._ask.tools else replace_surrogates(name)

    def _begin(self, call: _NativeCall) -> None:
        name = self._clean(call.name)
        if name != call.name:
            self._ledger.note(Repair.TOOL_CALLS)
        call.name = name
        expects_parameters = bool(as_object(self._ask.tools.get(name, {})).get("properties"))
        call.stream = ArgumentStream(self._ledger, expects_parameters=expects_parameters)
        self._native_names.add(name)
        if not any(self._from_markup.get(name, {}).values()):
            self._announce(call)

    def _announce(self, call: _NativeCall) -> None:
        call_id = call.engine_id
        needs_one = bool(call_id) or not call.first.ids_are_optional
        if needs_one and not self._ids.claim(call_id) and self._ledger.note(Repair.TOOL_CALLS):
            call_id = self._ids.new(call.name, self._style)
        call.index = self.count
        self.count += 1
        self._out.append(CallStart(call.index, call_id, call.name, call.first.source))

    def _send(self, call: _NativeCall, text: str, fragment: Fragment | None = None) -> None:
        if call.index is None:
            call.unsent.append(text)
        elif text or fragment:
            self._out.append(Arguments(call.index, text, fragment.source if fragment else None))

    def _end(self, call: _NativeCall, *, may_be_cut: bool) -> None:
        if call.ended:
            return
        call.ended = True
        unsent = call.joiner.flush()
        if call.stream is None:
            unsent, call.unsent = "".join(call.unsent) + unsent, []
            if not call.name:
                self._ledger.note(Repair.TOOL_CALLS)
                self._out += [Text(unsent)] if unsent else []  # no client can take a call without a name
                return
            self._begin(call)
        assert call.stream
        further_calls: tuple[str, ...] = ()
        if not call.first.opaque:
            self._send(call, call.stream.feed(unsent) + self._implied_arguments(call, may_be_cut=may_be_cut))
            rest, further_calls = call.stream.close()
            self._send(call, rest)
        if call.index is None and not self._repeats_markup(call):
            self._announce(call)
            self._send(call, "".join(call.unsent))
        if call.index is not None:
            judged = not call.first.opaque and not (call.first.empty_is_object and call.stream.is_blank)
            self.incomplete |= judged and codec.object_in(call.stream.text) is None
            self._out.append(CallEnd(call.index))
        for arguments in further_calls:
            self._deliver(ParsedCall(call.name, arguments), self._style)

    def _implied_arguments(self, call: _NativeCall, *, may_be_cut: bool) -> str:
        assert call.stream
        if may_be_cut or call.first.empty_is_object or not call.stream.is_blank:
            return ""
        required = as_object(self._ask.tools.get(call.name, {})).get("required")
        return call.stream.feed("{}") if not required and self._ledger.note(Repair.ARGUMENTS) else ""

    def _repeats_markup(self, call: _NativeCall) -> bool:
        assert call.stream
        unmatched, identity = self._from_markup[call.name], _identity(call.stream.text or "{}")
        if not unmatched[identity]:
            return False
        unmatched[identity] -= 1
        return self._ledger.note(Repair.TOOL_CALLS)

    def _deliver(self, call: ParsedCall, style: IdStyle) -> None:
        index, self.count = self.count, self.count + 1
        call_id = self._ids.for_markup(call.id, call.name, style if style != "random" else self._style)
        self._out += [CallStart(index, call_id, call.name), Arguments(index, call.arguments), CallEnd(index)]


def _identity(arguments: str) -> bytes:
    value = codec.object_in(arguments)
    return codec.dumps(dict(sorted(value.items())) if value is not None else arguments)
