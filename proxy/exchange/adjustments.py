"""How the next request to the engine differs from the client's."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from proxy.backends.backend import Prefill
from proxy.repairs.request.feedback import Feedback
from proxy.repairs.request.limitations import Limitation, Limitations
from proxy.wire.codec import JsonObject

_NOTHING: Mapping[str, object] = MappingProxyType({})


class Resumption(NamedTuple):
    """The answer so far, for an engine that died to go on from."""

    prefill: Prefill
    tokens: int  # in it


class Adjustments(NamedTuple):
    # What refusals of this request have called for.
    limitations: Limitations = frozenset()
    is_translated: bool | None = None  # None leaves it to the route
    token_limit: int | None = None  # in place of the client's; 0 for none
    context_size: int | None = None

    # What a second try adds.
    feedback: tuple[Feedback, ...] = ()
    constraint: JsonObject | None = None  # chat fields; None takes one out
    prefill: Prefill | None = None

    # What gets round a death or an abort.
    streams: bool | None = None
    extra_fields: Mapping[str, object] = _NOTHING
    resumption: Resumption | None = None
    has_survived_death: bool = False

    # These speak of one send only.
    after_restart: bool = False  # the engine has died, and is to be waited for
    guess: Limitation | None = None  # what the last refusal's words suggested
    is_blind: bool = False  # the last refusal's words suggested nothing

    def carried_on(self) -> "Adjustments":
        """Return what holds for the next send too."""
        return self._replace(after_restart=False, guess=None, is_blind=False)

    def for_new_try(self) -> "Adjustments":
        return self.carried_on()._replace(
            constraint=None, prefill=None, streams=None, extra_fields=_NOTHING, resumption=None
        )


NO_ADJUSTMENTS = Adjustments()
