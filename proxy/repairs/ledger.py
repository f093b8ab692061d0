"""The name of every repair, and the record of those that one response needed."""

from enum import StrEnum


class Repair(StrEnum):
    UTF8 = "utf8"
    JSON = "json"
    FRAMING = "framing"
    MARKERS = "markers"
    END_OF_TURN = "end_of_turn"
    REASONING = "reasoning"
    TOOL_MARKUP = "tool_markup"
    TOOL_CALLS = "tool_calls"
    ARGUMENTS = "arguments"
    FINISH = "finish"
    ENVELOPE = "envelope"
    BROKEN_STREAM = "broken_stream"
    RESCUE = "rescue"


EXPLANATIONS = {
    Repair.UTF8: "Joined a character that was split between events, or put U+FFFD for bytes that form none.",
    Repair.JSON: "Escaped what JSON does not allow raw, or replaced NaN or an infinity.",
    Repair.FRAMING: "Put events into well-formed SSE or NDJSON, or into the form that the request asked for.",
    Repair.MARKERS: "Dropped a special token that leaked into the text.",
    Repair.END_OF_TURN: "Ended the answer at the model's end-of-turn token, which the engine ran past.",
    Repair.REASONING: "Moved reasoning from the text to the protocol's reasoning field.",
    Repair.TOOL_MARKUP: "Turned tool markup in the text into a tool call.",
    Repair.TOOL_CALLS: "Corrected a call's index, id or name, or dropped a call that was sent twice.",
    Repair.ARGUMENTS: "Made a call's arguments one JSON object.",
    Repair.FINISH: "Made the finish reason agree with the answer, and come once, at its end.",
    Repair.ENVELOPE: "Corrected the protocol's bookkeeping: roles, indexes, ids, order or missing events.",
    Repair.BROKEN_STREAM: "Turned a broken-off response, or an error in a foreign form, into one that SDKs raise.",
    Repair.RESCUE: "Recovered an answer that llama-server threw away over an invalid byte.",
}


class Ledger:
    __slots__ = ("counts", "off")

    def __init__(self, off: frozenset[Repair] = frozenset()) -> None:
        self.off = off
        self.counts: dict[Repair, int] = {}

    def note(self, repair: Repair) -> bool:
        """Record a repair that is about to be made. False means that a rule has turned it off."""
        if repair in self.off:
            return False
        self.counts[repair] = self.counts.get(repair, 0) + 1
        return True
