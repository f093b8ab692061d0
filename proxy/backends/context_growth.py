"""Chooses the context size for an engine that loads its model anew at each change of that size."""

from proxy.backends.engine_info import Growth

_USUAL_ROOM = 2048  # tokens for an answer whose request sets no limit
_MOST_ROOM = 8192  # agents set limits far above what they use


def largest_size(growth: Growth, present: int, max_context: int) -> int:
    """What is loaded already may be more than the rule would grow it to."""
    return max(present, min(growth.trained or max_context, max_context))


def size_for(prompt_tokens: int, token_limit: int | None, present: int, largest: int, *, may_think: bool) -> int:
    """It grows in one step, to a power of two, so that a growing conversation seldom reloads the model."""
    room = token_limit or (_MOST_ROOM if may_think else _USUAL_ROOM)
    needed = prompt_tokens + min(room, _MOST_ROOM)
    if needed <= present:
        return present
    return min(power_of_two_above(needed - 1), largest)


def power_of_two_above(size: int) -> int:
    return 1 << size.bit_length()
