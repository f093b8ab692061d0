"""The calls that the engine parsed itself, and which of them a fragment belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from proxy.models.grammars.parse import ParsedCall
from proxy.repairs.calls.arguments import ArgumentStream
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import CallFragment
from proxy.wire.utf8 import CharacterJoiner, replace_surrogates


@dataclass(slots=True, eq=False)
class NativeCall:
    """One call, as far as its fragments have come."""

    first: CallFragment
    name: str
    engine_id: str
    id: str = ""  # as the client knows it
    index: int | None = None  # ours, once the client knows of the call
    stream: ArgumentStream | None = None  # None until its name is whole
    in_name: ParsedCall | None = None  # the engine's parser took the whole call for its name
    unsent: list[str] = field(default_factory=list)
    custom_input: list[str] = field(default_factory=list)
    joiner: CharacterJoiner = field(default_factory=CharacterJoiner)
    ended: bool = False

    @property
    def has_whole_arguments(self) -> bool:
        return self.ended or (self.stream is not None and self.stream.closed)

    @property
    def is_blank(self) -> bool:
        """It is open, and no arguments have come."""
        if self.ended:
            return False
        return self.stream.is_blank if self.stream else not any(self.unsent)

    def take_header(self, fragment: CallFragment) -> None:
        """An id may come late, and a name in parts or again from its start."""
        self.engine_id = self.engine_id or fragment.id
        if fragment.name.startswith(self.name):
            self.name = fragment.name
        else:
            self.name += fragment.name

    def take_unsent(self) -> str:
        text = "".join(self.unsent)
        self.unsent = []
        return text


class NativeCalls:
    """Sorts fragments into calls. Engines repeat, skip or leave out their numbers, and some make a new id each time."""

    def __init__(self, context: Context) -> None:
        self.last: NativeCall | None = None
        self.by_key: dict[int | None, NativeCall] = {}
        self._request = context.request
        self._mends = context.allows(Repair.TOOL_CALLS)
        self._calls: list[NativeCall] = []
        self._by_id: dict[str, NativeCall] = {}

    def __iter__(self) -> Iterator[NativeCall]:
        return iter(self._calls)

    def call_for(self, fragment: CallFragment) -> NativeCall:
        """Return the call that the fragment continues, or else a new one, whose `first` it is."""
        call = self._continued_by(fragment)
        if call is None:
            call = self.last = NativeCall(fragment, fragment.name, fragment.id)
            self._calls.append(call)
            self._by_id[fragment.id] = call
        if fragment.key is not None:
            self.by_key[fragment.key] = call
        return call

    def offered_name(self, name: str) -> str:
        return replace_surrogates(self._request.offered_name(name)) if self._mends else name

    def _continued_by(self, fragment: CallFragment) -> NativeCall | None:
        if fragment.begins or self.last is None:
            return None
        keyed = self.by_key.get(fragment.key)
        if fragment.key is not None and not self._mends:
            return keyed
        call = keyed or self.last
        if fragment.id and not (keyed and keyed.engine_id == fragment.id):
            call = self._by_id.get(fragment.id, call)
        has_new_key = fragment.key is not None and keyed is None
        if call.ended or self._begins_another(fragment, call, has_new_key=has_new_key):
            return None
        return call

    def _begins_another(self, fragment: CallFragment, call: NativeCall, *, has_new_key: bool) -> bool:
        has_new_id = bool(call.engine_id) and fragment.id not in ("", call.engine_id)
        if not fragment.name:
            return has_new_id and (has_new_key or call.has_whole_arguments)
        if call.stream is None:
            return bool(call.name) and (has_new_id or has_new_key)
        if fragment.name != call.first.name and self.offered_name(fragment.name) != call.name:
            return True
        if call.has_whole_arguments:
            return has_new_id or has_new_key
        if has_new_key:
            # Some engines number the fragments, and repeat the call's id and name in each.
            return has_new_id or not (fragment.id and fragment.arguments)
        return has_new_id and call.stream.empty and not fragment.arguments
