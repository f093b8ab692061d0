"""Applies a rule's changes to a request."""

from copy import deepcopy

from proxy.config.settings import RequestEdits
from proxy.wire.codec import JsonObject, as_object


def apply_edits(request: JsonObject, edits: RequestEdits) -> None:
    for path in edits.drop:
        steps = [path] if path in request else path.split(".")
        *parents, key = steps
        holder = request
        for parent in parents:
            holder = as_object(holder.get(parent))
        holder.pop(key, None)
    _merge(request, edits.defaults, force=False)
    _merge(request, edits.set, force=True)


def _merge(request: JsonObject, fields: JsonObject, *, force: bool) -> None:
    for key, value in fields.items():
        if isinstance(value, dict) and isinstance(request.get(key), dict):
            _merge(request[key], value, force=force)
        elif force or request.get(key) is None:
            request[key] = deepcopy(value)
