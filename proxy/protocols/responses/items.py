"""An output item as the client is told of it. All five sayings of its text come from `Part.texts`, so they agree."""

from dataclasses import dataclass, field

from proxy.protocols.responses.built_in_tools import BUILT_IN_TOOLS
from proxy.protocols.responses.parts import OTHER, PartShape
from proxy.repairs.pieces import Block, BlockKind
from proxy.repairs.request_info import CUSTOM_INPUT, ToolForm
from proxy.wire import codec
from proxy.wire.codec import JsonObject


@dataclass(slots=True, eq=False)
class Part:
    shape: PartShape
    body: JsonObject
    index: int
    texts: list[str] = field(default_factory=list)
    logprobs: list[JsonObject] = field(default_factory=list)  # from another protocol
    text_is_done: bool = False
    is_done: bool = False

    @property
    def text(self) -> str:
        return "".join(self.texts)

    def whole(self) -> JsonObject:
        if self.shape is OTHER:
            return self.body
        whole = self.body | {"text": self.text}
        return whole | {"logprobs": self.logprobs} if self.logprobs else whole


@dataclass(slots=True)
class Item:
    """An item of the client's response."""

    kind: BlockKind
    id: str
    body: JsonObject  # the engine's last word on it
    call: JsonObject = field(default_factory=dict)  # a call's id and name, as they were announced
    form: ToolForm | None = None  # for a call that the client does not know as a function's
    parts: list[Part] = field(default_factory=list)
    by_source: dict[Block | None, Part] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(part.text for part in self.parts)

    def opening(self) -> JsonObject:
        if self.kind == "other":
            return self.body
        if self.kind == "call":
            return self._as_call("") | ({"status": "in_progress"} if self.form else {})
        lists: JsonObject = {holder: [] for holder in ("summary", "content") if self.body.get(holder)}
        needed = "content" if self.kind == "text" else "summary"
        if needed not in self.body:
            lists[needed] = []
        return self.body | {"id": self.id} | lists

    def whole(self, status: str) -> JsonObject:
        """`status` is for an item that the engine has not ended itself."""
        if self.kind == "other":
            return self.body
        if self.kind == "call":
            whole = self._as_call(self.arguments)
            if not codec.is_json(self.arguments):
                return whole | {"status": "incomplete"}
            status = "completed"
        else:
            whole = self.body | {"id": self.id}
            for holder in ("summary", "content"):
                parts = [part.whole() for part in self.parts if part.shape.holder == holder]
                if parts or whole.get(holder):
                    whole[holder] = parts
        return whole | {"status": status} if whole.get("status") == "in_progress" else whole

    def custom_input(self) -> str:
        """A model may give the one parameter a name of its own."""
        arguments = codec.object_in(self.arguments) or {}
        value = arguments.get(CUSTOM_INPUT, next(iter(arguments.values())) if len(arguments) == 1 else None)
        return value if isinstance(value, str) else self.arguments

    def _as_call(self, arguments: str) -> JsonObject:
        call = self.body | {"id": self.id} | self.call
        if self.form is None or (arguments and not self._fits_form(arguments)):
            return call | {"arguments": arguments}
        call.pop("arguments", None)
        if self.form.kind == "custom":
            return call | {"type": "custom_tool_call", "input": self.custom_input() if arguments else ""}
        del call["name"]
        given = codec.object_in(arguments)
        if built_in := BUILT_IN_TOOLS.get(self.form.kind):
            return (
                call
                | {"type": built_in.call_type}
                | built_in.fields_of_call(built_in.blank if given is None else given)
            )
        return call | {"type": "tool_search_call", "execution": "client", "arguments": given or {}}

    def _fits_form(self, arguments: str) -> bool:
        """A call that doesn't is sent as a function's, which the client can answer with an error."""
        assert self.form
        if built_in := BUILT_IN_TOOLS.get(self.form.kind):
            given = codec.object_in(arguments)
            return given is not None and all(name in given for name in built_in.parameters["required"])
        return self.form.kind != "custom" or codec.is_json(arguments)
