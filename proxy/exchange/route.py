"""Whether a request goes to the engine in the client's own protocol, or is translated."""

from proxy.backends.engine_info import EngineInfo
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.client_request import ClientRequest
from proxy.repairs.names import Repair


def is_translated(client: ClientRequest, engine: EngineInfo, adjustments: Adjustments) -> bool:
    """On a known engine this does not depend on the history, so a conversation never changes its route."""
    backend = BACKENDS[engine.kind]
    if client.api is backend.wire_api or not client.may_be_translated:
        return False
    if client.form.is_filled_in(client.value):
        return True
    if adjustments.is_translated is not None:
        return adjustments.is_translated
    if backend.takes_context(client.api):
        return False  # it is one of the engine's own endpoints
    if client.profile.protocol == "chat" or client.api.name in engine.missing_apis:
        return True
    if client.info.tool_forms and not client.context.allows(Repair.TOOL_KINDS):
        return False
    if backend.is_known:
        return not _is_engines_business(client, engine)
    return engine.is_local and client.form.is_lossy_on_engines(client.value) and client.has_chat_form


def _is_engines_business(client: ClientRequest, engine: EngineInfo) -> bool:
    backend = BACKENDS[engine.kind]
    if backend.keeps_state and client.form.uses_server_state(client.value):
        return True
    return bool(backend.hosted_tools and backend.hosted_tools & client.form.hosted_tools(client.value))
