"""What an engine's error says about the engine, as against the request."""

import re

from proxy.backends.registry import any_wording
from proxy.backends.wordings import LONGEST_READ
from proxy.wire.failure import Failure

_DEATH = any_wording(lambda wordings: wordings.death + wordings.loading)
_LOADING = any_wording(lambda wordings: wordings.loading)
_PARSER_FAILURE = any_wording(lambda wordings: wordings.parser_failure)
_MISSING_ENDPOINT = any_wording(lambda wordings: wordings.missing_endpoint)
_NOT_FOUND = (404, 405, 501)
# A 404 that names one of these comes from an endpoint that exists.
_NAMES_A_THING = re.compile(r"\b(models?|items?|files?|conversations?)\b|(?<!/)response", re.I)


def says_it_died(failure: Failure) -> bool:
    return failure.status >= 500 and _says(_DEATH, failure)


def says_it_is_loading(failure: Failure) -> bool:
    return _says(_LOADING, failure)


def says_parser_failed(failure: Failure) -> bool:
    return _says(_PARSER_FAILURE, failure)


def says_endpoint_is_missing(failure: Failure) -> bool:
    if _says(_MISSING_ENDPOINT, failure):
        return True
    message = re.sub(r"\S*/\S*", "", failure.message[:LONGEST_READ])  # without the path that it may repeat
    return failure.status in _NOT_FOUND and not _NAMES_A_THING.search(message)


def _says(wording: re.Pattern[str], failure: Failure) -> bool:
    return wording.search(failure.message, 0, LONGEST_READ) is not None
