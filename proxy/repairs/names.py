"""The name of every repair, and the tally of those that one exchange needed."""

from enum import StrEnum
from typing import Literal, NamedTuple


class Repair(StrEnum):
    UTF8 = "utf8"
    JSON = "json"
    FRAMING = "framing"
    MARKERS = "markers"
    END_OF_TURN = "end_of_turn"
    REASONING = "reasoning"
    TOOL_MARKUP = "tool_markup"
    TOOL_CALLS = "tool_calls"
    PARALLEL_CALLS = "parallel_calls"
    ARGUMENTS = "arguments"
    ARGUMENT_TYPES = "argument_types"
    REQUESTED_JSON = "requested_json"
    FINISH = "finish"
    ENVELOPE = "envelope"
    BROKEN_STREAM = "broken_stream"
    ERROR_SHAPE = "error_shape"
    OVERFLOW = "overflow"
    USAGE = "usage"
    RESCUE = "rescue"
    SECOND_TRY = "second_try"
    CONTRACT = "contract"
    RESUME = "resume"

    TRANSLATION = "translation"
    UNTRANSLATED = "untranslated"
    BILLING_LINE = "billing_line"
    SYSTEM_MESSAGES = "system_messages"
    ROLE_ORDER = "role_order"
    HISTORY_IDS = "history_ids"
    HISTORY_ARGUMENTS = "history_arguments"
    REFUSED_FIELD = "refused_field"
    MAX_TOKENS = "max_tokens"
    TOOL_KINDS = "tool_kinds"
    TOOLS_AS_TEXT = "tools_as_text"
    LATE_TOOL = "late_tool"
    MEDIA = "media"
    CONTEXT_SIZE = "context_size"


REQUEST_REPAIRS = frozenset(list(Repair)[list(Repair).index(Repair.TRANSLATION) :])

EXPLANATIONS: dict[str, str] = {
    Repair.UTF8: "Joined a character that was split between events, or put U+FFFD for bytes that form none.",
    Repair.JSON: "Escaped what JSON does not allow raw, or replaced NaN or an infinity.",
    Repair.FRAMING: "Put events into well-formed SSE or NDJSON, or into the form that the request asked for.",
    Repair.MARKERS: "Dropped a special token that leaked into the text.",
    Repair.END_OF_TURN: "Ended the answer at the model's end-of-turn token, which the engine ran past.",
    Repair.REASONING: "Moved reasoning from the text to the protocol's reasoning field.",
    Repair.TOOL_MARKUP: "Turned tool markup in the text into a tool call.",
    Repair.TOOL_CALLS: "Corrected a call's index, id or name, or dropped a call that was sent twice.",
    Repair.PARALLEL_CALLS: "Kept only the first call of a turn, since the request allows no more.",
    Repair.ARGUMENTS: "Made a call's arguments one JSON object.",
    Repair.ARGUMENT_TYPES: "Converted an argument, without loss, to what the tool's schema asks for.",
    Repair.REQUESTED_JSON: "Took the requested JSON out of a code fence, or out of the reasoning.",
    Repair.FINISH: "Made the finish reason agree with the answer, and come once, at its end.",
    Repair.ENVELOPE: "Corrected the protocol's bookkeeping: roles, indexes, ids, order or missing events.",
    Repair.BROKEN_STREAM: "Turned a response that broke off into an error that SDKs raise.",
    Repair.ERROR_SHAPE: "Put the engine's error into the shape that this protocol's clients read.",
    Repair.OVERFLOW: "Reported a full context in the words that agents recover from.",
    Repair.USAGE: "Supplied the token counts that the engine did not send.",
    Repair.RESCUE: "Recovered an answer that the engine threw away over an invalid byte.",
    Repair.SECOND_TRY: "Asked the model again, because its turn was of no use to the client.",
    Repair.CONTRACT: "Asked the model again, because its turn broke tool_choice, a strict tool or the response format.",
    Repair.RESUME: "Waited for an engine that had died, and went on with the answer.",
    Repair.TRANSLATION: "Asked the engine's chat endpoint, and wrote the answer in the client's protocol.",
    Repair.UNTRANSLATED: "Left out a part of the request that has no chat form, such as a hosted tool.",
    Repair.BILLING_LINE: "Left out Claude Code's billing line, which would defeat the engine's prompt cache.",
    Repair.SYSTEM_MESSAGES: "Joined system messages, or sent one as user text, as the chat template needs.",
    Repair.ROLE_ORDER: "Joined, split or padded turns, so that roles come in the order that the chat template needs.",
    Repair.HISTORY_IDS: "Gave earlier calls ids of the form that the chat template needs.",
    Repair.HISTORY_ARGUMENTS: "Put an earlier call's unparsable arguments into an object.",
    Repair.REFUSED_FIELD: "Left out or adjusted a field or schema keyword that the engine refuses.",
    Repair.MAX_TOKENS: "Lowered a token limit that the engine refuses.",
    Repair.TOOL_KINDS: "Offered the client's other kinds of tool as functions, and turned their calls back.",
    Repair.TOOLS_AS_TEXT: "Wrote tools, calls or results as text, since the chat template does not show them.",
    Repair.LATE_TOOL: "Gave a searched-for tool in the search's result, so that the engine's prompt cache holds.",
    Repair.MEDIA: "Sent a document as its text, or a note in place of an image or sound that the model can't take.",
    Repair.CONTEXT_SIZE: "Had the engine's context grow, so that the prompt and its answer fit.",
    "invalid_text": "Put U+FFFD for invalid text in the request, as the model's rule asks.",
}

TextChannel = Literal["content", "reasoning"]


class Span(NamedTuple):
    """The characters of the engine's text that a repair acted on."""

    repair: Repair
    channel: TextChannel
    start: int
    end: int


class Tally(dict[Repair, int]):
    """How often each repair was made. Which ones may be made is the profile's to say."""

    spans: list[Span] | None = None  # kept only for people to look at

    def add(self, repair: Repair) -> None:
        self[repair] = self.get(repair, 0) + 1
