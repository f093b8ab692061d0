"""The kinds of part that an item holds, and the events that belong to each."""

from typing import NamedTuple

from proxy.repairs.pieces import Block, BlockKind
from proxy.wire.codec import JsonObject


class PartShape(NamedTuple):
    kind: BlockKind
    type: str
    delta: str  # the type of its delta events
    done: str  # and of the event that repeats all its text
    holder: str = "content"  # the item's list that holds it; none for a call's text
    index_key: str = "content_index"
    text_key: str = "text"

    @property
    def part_events(self) -> str:
        return "response.reasoning_summary_part" if self.holder == "summary" else "response.content_part"

    def new_body(self) -> JsonObject:
        return {"type": self.type, "text": ""} | ({"annotations": [], "logprobs": []} if self is TEXT else {})


def _shape(kind: BlockKind, part_type: str, stem: str, *place: str) -> PartShape:
    return PartShape(kind, part_type, f"response.{stem}.delta", f"response.{stem}.done", *place)


TEXT = _shape("text", "output_text", "output_text")
THOUGHT = _shape("reasoning", "reasoning_text", "reasoning_text")
SUMMARY = _shape("reasoning", "summary_text", "reasoning_summary_text", "summary", "summary_index")
ARGUMENTS = _shape("call", "", "function_call_arguments", "", "", "arguments")
CUSTOM_INPUT = _shape("call", "", "custom_tool_call_input", "", "", "input")
OTHER = _shape("other", "", "")
SHAPES = (TEXT, THOUGHT, SUMMARY, ARGUMENTS)


class PartBlock(Block):
    """The engine's part."""

    __slots__ = ("shape",)

    def __init__(self, shape: PartShape, body: JsonObject, item: Block) -> None:
        super().__init__(shape.kind, body, None, item)
        self.shape = shape
