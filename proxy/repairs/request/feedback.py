"""What a second try adds to a request: the model's turn, and what was wrong with it."""

from typing import NamedTuple

from proxy.repairs.request.notices import last_result, with_notice
from proxy.wire.codec import JsonObject


class Feedback(NamedTuple):
    turn: str  # as the model wrote it
    complaint: str

    def as_messages(self) -> list[JsonObject]:
        """As plain messages, they pass every template."""
        complaint = {"role": "user", "content": self.complaint}
        return [{"role": "assistant", "content": self.turn}, complaint] if self.turn else [complaint]

    def after_result(self, messages: list[JsonObject]) -> list[JsonObject] | None:
        """Return the messages with this behind their last result, if they end in one."""
        place = last_result(messages)
        if place is None:
            return None
        words = f"To this you replied:\n{self.turn}\n\n{self.complaint}" if self.turn else self.complaint
        return [*messages[:place], with_notice(messages[place], words), *messages[place + 1 :]]
