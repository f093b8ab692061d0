"""Requests of our own to an engine. The core yields them, and its driver carries them out."""

from collections.abc import Generator
from typing import NamedTuple, TypeVar

from proxy.wire.codec import JsonObject

T = TypeVar("T")

LIST = "list"  # the key under which an answer that is a list stands


class Question(NamedTuple):
    """A GET, or a POST of `body`. Its answer is `{}` if the engine gives none."""

    path: str
    body: JsonObject | None = None
    may_load: bool = False  # the model, which can take minutes
    after_restart: bool = False  # the engine has died, and is to be waited for
    wants_headers: bool = False  # of the response, under names in lower case, in place of its body


Asking = Generator[Question, JsonObject, T]


def known(value: T) -> Asking[T]:
    """Stand in for an asking where there is nothing to ask."""
    yield from ()
    return value


def with_changes(asking: Asking[T], *, prefix: str = "", after_restart: bool = False) -> Asking[T]:
    try:
        question = next(asking)
        while True:
            answer = yield question._replace(path=prefix + question.path, after_restart=after_restart)
            question = asking.send(answer)
            after_restart = False
    except StopIteration as end:
        result: T = end.value
        return result
