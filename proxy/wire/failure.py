"""The one error type that reaches clients."""

from typing import Literal

Culprit = Literal["client", "engine", "wiremend"]


class Failure(Exception):
    """A request that cannot be answered. Each protocol has its own way to spell it."""

    def __init__(self, status: int, code: str, message: str, *, culprit: Culprit, place: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.culprit = culprit
        self.place = place
        self.quotes_engine = False  # whose words may quote the prompt or the answer


def client_failure(code: str, message: str, status: int = 400, place: str | None = None) -> Failure:
    return Failure(status, code, message, culprit="client", place=place)


def engine_failure(code: str, message: str, status: int = 502) -> Failure:
    return Failure(status, code, message, culprit="engine")
