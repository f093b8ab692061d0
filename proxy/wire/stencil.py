"""An event's bytes with a gap for the inside of one JSON string."""

from proxy.wire import codec
from proxy.wire.events import Style, spell


class Stencil:
    __slots__ = ("_after", "_before", "_literal")

    def __init__(self, before: bytes, after: bytes) -> None:
        self._before = before
        self._after = after  # each with its quote mark, so that nothing but a string fits
        self._literal = slice(len(before) - 1, 1 - len(after))

    @classmethod
    def around(cls, text: str, event: bytes) -> "Stencil | None":
        """Cut `text` out of an event that holds it as a value. None means that its place is not certain."""
        literal = codec.dumps(text)
        at = event.find(literal)
        if at < 0 or at != event.rfind(literal):
            return None
        # With an escape, the value could be spelt in another way, and what was found be something else.
        if b"\\" in event or not event.endswith(b"\n"):
            return None
        return cls(event[: at + 1], event[at + len(literal) - 1 :])

    def read(self, data: bytes) -> str:
        """Return the text in the gap, or none if `data` differs from the stencil in anything else."""
        try:
            fits = data.startswith(self._before) and data.endswith(self._after)
            return codec.loads(data[self._literal]) if fits else ""
        except ValueError:
            return ""

    def fill(self, text: str, style: Style) -> bytes:
        return self._before + spell(text, style)[1:-1] + self._after
