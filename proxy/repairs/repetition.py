"""Notices reasoning that repeats itself exactly, at length, and so will never end."""

_CHECK_EVERY = 1024
_SHORTEST_LOOP = 4096  # characters in all
_LONGEST_PERIOD = 4096
_REPEATS = 4
_SAMPLE = 256


class RepetitionWatch:
    """It looks at fixed places in the text, so cuts don't matter."""

    def __init__(self) -> None:
        self.is_looping = False
        self._checked = ""
        self._fresh: list[str] = []
        self._fresh_length = 0

    def is_due(self, text: str) -> bool:
        """Tell whether `text` would reach the next of those places."""
        return self._fresh_length + len(text) >= _CHECK_EVERY

    def feed(self, text: str) -> None:
        self._fresh.append(text)
        self._fresh_length += len(text)
        if self._fresh_length >= _CHECK_EVERY:
            fresh = "".join(self._fresh)
            whole = len(fresh) - len(fresh) % _CHECK_EVERY
            for at in range(0, whole, _CHECK_EVERY):
                self._checked = (self._checked + fresh[at : at + _CHECK_EVERY])[-_REPEATS * _LONGEST_PERIOD :]
                self.is_looping = self.is_looping or _ends_in_loop(self._checked)
            self._fresh = [fresh[whole:]]
            self._fresh_length = len(fresh) - whole


def _ends_in_loop(text: str) -> bool:
    earlier = text.rfind(text[-_SAMPLE:], 0, -1)
    period = len(text) - _SAMPLE - earlier
    length = max(_SHORTEST_LOOP, _REPEATS * period)
    return earlier >= 0 and length <= len(text) and text[-length + period :] == text[-length:-period]
