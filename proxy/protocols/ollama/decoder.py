from proxy.protocols.decoder import Decoder, error_in
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import CallFragment, Logprobs, Piece, Reasoning, Text, Usage
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Event


class OllamaDecoder(Decoder):
    """Reads the lines of `/api/chat` and `/api/generate`."""

    def __init__(self, context: Context, *, streams: bool, chats: bool) -> None:
        super().__init__(context, streams=streams)
        self._chats = chats
        self._text_key = "content" if chats else "response"

    def decode(self, event: Event) -> list[Piece]:
        line = event.value
        if type(line) is not dict:
            return self._surplus(event, Repair.FRAMING)
        may_be_error = "error" in line or "done" not in line
        if may_be_error and (error := error_in(event)):
            return [error]
        message = self._message(event, line) if self._chats else line
        text = message.get(self._text_key)
        pieces = list[Piece]()
        if type(text) is not str:
            text = ""
            self._mend(event, message, self._text_key, text)
        if thought := message.get("thinking"):
            pieces.append(Reasoning(as_text(thought), 0, event, verbatim=True))
        if text or not pieces:
            pieces.append(Text(text, 0, event, verbatim=True))
        if logprobs := line.get("logprobs"):
            pieces.append(Logprobs(as_objects(logprobs), 0, event))
        if self._chats and "tool_calls" in message:
            pieces += [self._read_call(event, call) for call in as_objects(message["tool_calls"])]
        if line.get("done") is not False or "done_reason" in line or not self._streams:
            pieces += self._read_ending(event, line)
        return pieces

    def _message(self, event: Event, line: JsonObject) -> JsonObject:
        message = line.get("message")
        if type(message) is not dict:
            message = {"role": "assistant", "content": ""}
            self._renumber(event, line, "message", message)
        elif message.get("role") != "assistant":
            self._mend(event, message, "role", "assistant")
        return message

    def _read_call(self, event: Event, call: JsonObject) -> CallFragment:
        function = as_object(call.get("function"))
        arguments = function.get("arguments")
        if not isinstance(arguments, dict) and self._context.allows(Repair.ARGUMENTS):
            self._context.count(Repair.ARGUMENTS)
        text = arguments if isinstance(arguments, str | None) else codec.dumps_text(arguments)
        call_id = as_text(call.get("id"))
        name = as_text(function.get("name"))
        return CallFragment(None, text, 0, event, source=call, id=call_id, name=name, begins=True, is_whole=True)

    def _read_ending(self, event: Event, line: JsonObject) -> list[Piece]:
        word = as_text(line.get("done_reason")) or None
        if not (line.get("done") or word) and self._streams:
            self._mend(event, line, "done", False)
            return []
        self._mend(event, line, "done", True, Repair.FINISH)
        usage = Usage(as_int(line.get("prompt_eval_count")), as_int(line.get("eval_count")), event=event, verbatim=True)
        return [self._finish(word, 0, event), usage]
