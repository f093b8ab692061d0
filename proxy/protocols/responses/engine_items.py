"""The output items of the engine's response, and which of them an event is about."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from proxy.protocols.responses.parts import PartBlock, PartShape
from proxy.repairs.pieces import Block, BlockKind
from proxy.wire.codec import JsonObject, as_int, as_object, as_text

_MOST_LOOKED_BACK = 8  # items; an event that names none is about a recent one


@dataclass(slots=True)
class EnginePart:
    block: PartBlock
    number: int  # the index that it should have
    texts: list[str] = field(default_factory=list)
    is_done: bool = False


@dataclass(slots=True, eq=False)
class EngineItem:
    block: Block
    number: int  # the index that it should have
    id: str
    parts: dict[tuple[str, int], EnginePart] = field(default_factory=dict)  # by the engine's list and index
    is_done: bool = False

    def is_open(self, kind: BlockKind) -> bool:
        return self.block.kind == kind and not self.is_done

    def is_like(self, body: JsonObject) -> bool:
        return all(self.block.body.get(key) == body.get(key) for key in ("type", "name"))

    def has_ids_of(self, body: JsonObject) -> bool:
        return all(self.block.body.get(key) == body.get(key) for key in ("id", "call_id"))

    def add_part(self, shape: PartShape, place: int) -> EnginePart:
        number = sum(holder == shape.holder for holder, _ in self.parts)
        part = self.parts[shape.holder, place] = EnginePart(PartBlock(shape, shape.new_body(), self.block), number)
        return part


class EngineItems:
    """Finds items by whatever the engine gives. Engines leave out ids and indexes, or give several items the same."""

    def __init__(self) -> None:
        self._items: list[EngineItem] = []
        self._by_id: dict[str, EngineItem] = {}
        self._by_index: dict[int | None, EngineItem] = {}

    def __iter__(self) -> Iterator[EngineItem]:
        return iter(self._items)

    def add(self, block: Block, index: int | None) -> EngineItem:
        item = EngineItem(block, len(self._items), as_text(block.body.get("id")))
        self._items.append(item)
        for key in ("call_id", "id"):
            if name := as_text(block.body.get(key)):
                self._by_id[name] = item
        if index is not None:
            self._by_index[index] = item
        return item

    def named_in(self, body: JsonObject) -> EngineItem | None:
        return self._by_id.get(as_text(body.get("id"))) or self._by_id.get(as_text(body.get("call_id")))

    def find(self, event: JsonObject, kind: BlockKind | None = None) -> EngineItem | None:
        named = self._by_id.get(as_text(event.get("item_id")))
        is_open = named and kind and named.is_open(kind)
        if named and is_open and event.get("output_index") == named.number:
            return named
        found = self._by_id_or_index(event, kind)
        if found or kind is None:
            return found
        recent = reversed(self._items[-_MOST_LOOKED_BACK:])
        return next((item for item in recent if item.is_open(kind)), None)

    def _by_id_or_index(self, event: JsonObject, kind: BlockKind | None) -> EngineItem | None:
        body = as_object(event.get("item"))
        ids = (event.get("item_id"), body.get("id"), body.get("call_id"))
        by_id = _of_kind([self._by_id.get(as_text(name)) for name in ids], kind)
        by_index = _of_kind([self._by_index.get(as_int(event.get("output_index")))], kind)
        agree = bool(by_index) and by_index[0].id in ids
        ranked = by_index + by_id if agree else by_id + by_index
        # Several calls may share an id or an index, so the one that is still open comes first.
        for item in ranked:
            if not item.is_done:
                return item
        return by_id[0] if by_id else None


def _of_kind(items: list[EngineItem | None], kind: BlockKind | None) -> list[EngineItem]:
    return [item for item in items if item and kind in (None, item.block.kind)]
