"""What a second try adds to a request: the model's turn, and what was wrong with it."""

from typing import NamedTuple

from proxy.wire.codec import JsonObject


class Feedback(NamedTuple):
    turn: str  # as the model wrote it
    complaint: str

    def as_messages(self) -> list[JsonObject]:
        """As plain messages, they pass every template."""
        complaint = {"role": "user", "content": self.complaint}
        return [{"role": "assistant", "content": self.turn}, complaint] if self.turn else [complaint]
