"""How one protocol spells a request. The exchange reads and changes requests only through this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from proxy.protocols.translation import ChatRequest
from proxy.repairs.request.feedback import Feedback
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_int

# Engines take these on every endpoint, beside the protocol's own.
LIMIT_KEYS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict")


class RequestForm(ABC):
    """No method changes the request that it is given."""

    is_chat: ClassVar[bool] = False
    has_chat_form: ClassVar[bool] = True
    prefills: ClassVar[bool] = False  # a last message of the assistant's is to be continued
    reports_stop_sequence: ClassVar[bool] = False

    @abstractmethod
    def read(self, request: JsonObject) -> RequestInfo:
        """Return what the repairs need to know."""

    def to_chat(self, request: JsonObject) -> ChatRequest:
        """Raises a Failure if the request has a part that can be neither carried nor left out."""
        raise NotImplementedError

    def is_lossy_on_engines(self, request: JsonObject) -> bool:
        """Tell whether it has parts that local engines' own endpoints for this protocol drop."""
        return False

    def hosted_tools(self, request: JsonObject) -> set[str]:
        """Return the types of the offered tools that the server runs."""
        return set()

    def is_filled_in(self, request: JsonObject) -> bool:
        """Tell whether it has been given a history from our store, of which no engine knows."""
        return False

    def uses_server_state(self, request: JsonObject) -> bool:
        """Tell whether it refers to something that the server keeps, or adds to that."""
        return False

    def only_loads(self, request: JsonObject) -> bool:
        """Tell whether it asks for no answer, and only for the model to be loaded or unloaded."""
        return False

    def load_word(self, request: JsonObject) -> str:
        """Return the finish reason of a request that only loads."""
        raise NotImplementedError

    def sampling(self, request: JsonObject) -> JsonObject:
        """Return the object that holds `temperature` and `seed`."""
        return request

    def fields_in_url(self, path: str, query: Mapping[str, str]) -> JsonObject:
        """Return what this protocol says in the URL, as fields of the request."""
        return {}

    def as_body(self, request: JsonObject) -> JsonObject:
        """Return the request without the fields that stand in its URL."""
        return request

    def without_billing_line(self, request: JsonObject) -> JsonObject:
        return request

    def with_streaming(self, request: JsonObject, *, streams: bool) -> JsonObject:
        return request | {"stream": streams}

    def with_limit(self, request: JsonObject, limit: int | None) -> JsonObject:
        """None takes the limit out."""
        changed = {key: value for key, value in request.items() if key not in LIMIT_KEYS}
        if limit is None:
            return changed
        keys = [key for key in LIMIT_KEYS if key in request] or ["max_tokens"]
        return changed | dict.fromkeys(keys, limit)

    def with_feedback(self, request: JsonObject, feedback: Feedback) -> JsonObject:
        return request | {"messages": [*request["messages"], *feedback.as_messages()]}

    def continued(self, request: JsonObject, text: str) -> JsonObject | None:
        """Return a raw request whose prompt goes on with `text`, if it can be made."""
        return None


def token_limit_in(request: JsonObject) -> int | None:
    for key in LIMIT_KEYS:
        if limit := positive(request.get(key)):
            return limit
    return None


def positive(value: object) -> int | None:
    number = as_int(value)
    return number if number and number > 0 else None
