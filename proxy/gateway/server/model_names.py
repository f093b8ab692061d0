"""What to do about a model that the engine does not have."""

import re

from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.model_list import list_models
from proxy.gateway.server.services import Services
from proxy.models.names import can_chat, is_hosted
from proxy.wire.failure import Failure, client_failure

_NO_SUCH_MODEL = re.compile(
    r"model.{0,600}(not found|not exist|not supported)|(unknown|invalid|no such) model|repo(sitory)? not found",
    re.I | re.S,
)
_MOST_LISTED = 50


def lacks_model(failure: Failure) -> bool:
    if failure.code == "model_not_found":
        return True
    is_engines_refusal = failure.culprit == "engine" and failure.status in (400, 404)
    return is_engines_refusal and _NO_SUCH_MODEL.search(failure.message[:1000]) is not None


async def model_instead(context: RequestContext, services: Services) -> str | None:
    """Return the only model, for a request to a hosted one. Else it may raise a Failure that lists the models."""
    asked = context.record.model
    listed = [entry["id"] for entry in await list_models(context, services)]
    if not listed or asked in listed or f"{asked}:latest" in listed:
        return None
    chatting = list(filter(can_chat, listed))
    if is_hosted(asked) and len(chatting) == 1:
        return str(chatting[0])
    names = ", ".join(listed[:_MOST_LISTED]) + (", and more" if len(listed) > _MOST_LISTED else "")
    raise client_failure("model_not_found", f"The model {asked!r} was not found. There are: {names}.", 404, "model")
