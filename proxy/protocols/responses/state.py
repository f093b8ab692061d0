"""How requests refer to what is stored, and the objects in which that is shown."""

import re
from collections.abc import Container, Mapping, Sequence

from proxy.protocols.translation import malformed
from proxy.repairs.calls.ids import token
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.failure import Failure, client_failure

OWN_MARK = "wm"  # follows the prefix of our ids, so that an engine's own are told without a look into the store

_MOST_PER_PAGE = 100
_RESULTS = ("function_call_output", "custom_tool_call_output")


def is_ours(name: str) -> bool:
    return name.partition("_")[2].startswith(OWN_MARK)


def not_found(kind: str, name: str) -> Failure:
    message = f"No {kind} with the id {name!r:.100} is stored for this API key. It may have expired or been deleted."
    return client_failure(f"{kind}_not_found", message, 404)


def previous_not_found(name: str) -> Failure:
    message = f"previous_response_id: {not_found('response', name).message}"
    return client_failure("previous_response_not_found", message, place="previous_response_id")


def conversation_in(request: JsonObject) -> str:
    given = request.get("conversation")
    return as_text(given) or as_text(as_object(given).get("id"))


def reference_in(item: JsonObject) -> str:
    """Return the id that an item only stands for. Its `type` may be left out."""
    kind = item.get("type")
    is_reference = kind == "item_reference" or (kind is None and "role" not in item)
    return as_text(item.get("id")) if is_reference else ""


def references_in(request: JsonObject) -> list[str]:
    candidates = items_of_type(request, (None, "item_reference"))
    return [name for item in candidates if (name := reference_in(item))]


def items_of_type(request: JsonObject, types: Container[str | None]) -> list[JsonObject]:
    """It runs over whole histories, and so takes one look at each item."""
    items = request.get("input")
    if type(items) is not list:
        return []
    return [item for item in items if type(item) is dict and item.get("type") in types]


def without_repeats(earlier: Sequence[JsonObject], given: list[JsonObject]) -> list[JsonObject]:
    """Some clients name the previous response, and still send all that it holds. Return what is new."""
    if not given or not any(item.get("role") == "assistant" or item.get("type") == "function_call" for item in given):
        return given
    said = [gist for gist in map(_gist, earlier) if gist]
    places = [place for place, item in enumerate(given) if _gist(item)][: len(said)]
    if said and [_gist(given[place]) for place in places] == said:
        return given[places[-1] + 1 :]
    return given


def check_results(earlier: Sequence[JsonObject], given: list[JsonObject]) -> None:
    """Raises a Failure for a result that answers no call: the client has named another response than it meant."""
    results = [item for item in given if item.get("type") in _RESULTS]
    if not results:
        return
    calls = [item.get("call_id") for item in (*earlier, *given) if item.get("type") not in _RESULTS]
    known = set(map(as_text, calls))
    for result in results:
        if as_text(result.get("call_id")) not in known:
            message = (
                f"No tool call with the call_id {result.get('call_id')!r:.100} is in the history that this continues."
            )
            raise client_failure("invalid_request", message, place="input")


def as_listed(item: JsonObject, seed: str) -> JsonObject:
    """Return an input item in the fuller form in which it is listed."""
    listed = {"type": "message", "status": "completed"} | {key: it for key, it in item.items() if it is not None}
    if not listed.get("id"):
        listed["id"] = f"{'msg' if listed['type'] == 'message' else 'item'}_{OWN_MARK}{token(seed, 24)}"
    if listed["type"] == "message":
        content = listed.get("content")
        parts = [{"text": content}] if isinstance(content, str) else as_objects(content)
        listed["content"] = [_as_listed_part(part, is_output=listed.get("role") == "assistant") for part in parts]
    return listed


def page(items: list[JsonObject], query: Mapping[str, str]) -> JsonObject:
    """Raises a Failure."""
    limit = query.get("limit", "20")
    if not (re.fullmatch(r"[0-9]{1,8}", limit) and int(limit) > 0):
        raise malformed("limit", "a positive number")
    if query.get("order", "desc") not in ("asc", "desc"):
        raise malformed("order", "asc or desc")
    ordered = items if query.get("order") == "asc" else items[::-1]
    if after := query.get("after"):
        ids = [item["id"] for item in ordered]
        if after not in ids:
            raise not_found("item", after)
        ordered = ordered[ids.index(after) + 1 :]
    shown = ordered[: min(int(limit), _MOST_PER_PAGE)]
    return listing(shown) | {"has_more": len(ordered) > len(shown)}


def listing(items: list[JsonObject]) -> JsonObject:
    ends = {"first_id": items[0]["id"], "last_id": items[-1]["id"]} if items else {"first_id": "", "last_id": ""}
    return {"object": "list", "data": items, "has_more": False} | ends


def _as_listed_part(part: JsonObject, *, is_output: bool) -> JsonObject:
    if "text" not in part:
        return {"detail": "auto"} | part if part.get("type") == "input_image" else part
    return {"annotations": []} | part | {"type": "output_text"} if is_output else part | {"type": "input_text"}


def _gist(item: JsonObject) -> tuple[object, ...]:
    """Return what stays the same of an item when a client has taken it apart and put it together again."""
    if call_id := item.get("call_id"):
        return item.get("type"), call_id
    content = item.get("content") if item.get("role") in ("user", "assistant") else None
    text = as_text(content) or "".join(as_text(part.get("text")) for part in as_objects(content))
    return (item["role"], text.strip()) if text.strip() else ()
