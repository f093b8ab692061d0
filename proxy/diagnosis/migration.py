"""Brings a capture of an earlier format version to the present one."""

from typing import Any

from proxy.backends.llama_server import LlamaServer
from proxy.repairs.names import REQUEST_REPAIRS, Repair
from proxy.wire.codec import JsonObject

# The engine was asked as it was asked, so nothing may change the request or ask again.
_NOT_IN_VERSION_1 = (
    *sorted(REQUEST_REPAIRS),
    Repair.OVERFLOW,
    Repair.USAGE,
    Repair.ARGUMENT_TYPES,
    Repair.REQUESTED_JSON,
)


def migrate(capture: JsonObject) -> JsonObject:
    if capture["wiremend_capture"] == 1:
        capture = _from_version_1(capture)
    if capture["wiremend_capture"] == 2:
        capture = _from_version_2(capture)
    return capture


def _from_version_2(capture: JsonObject) -> JsonObject:
    steps = [
        step | {"argument": _start_of_version_3(*step["argument"])} if step["action"] == "start" else step
        for step in capture["steps"]
    ]
    return capture | {"wiremend_capture": 3, "steps": steps}


def _start_of_version_3(profile: JsonObject, engine: JsonObject) -> list[JsonObject]:
    kept = {key: value for key, value in engine.items() if key != "lessons"}
    return [profile, kept | {"limitations": engine.get("lessons", [])}]


def _from_version_1(capture: JsonObject) -> JsonObject:
    profile = dict(capture["profile"])
    off = [*profile.get("off", ()), *_NOT_IN_VERSION_1]
    if Repair.BROKEN_STREAM in off:
        off.append(Repair.ERROR_SHAPE)
    profile |= {"off": off, "retries": 0, "event_limit": capture["event_limit"]}
    if dialect := profile.get("dialect"):  # any residue could stand around words
        profile["dialect"] = dialect | {"wrappers": dialect.get("strip", [])}
    has_rescue = any(step["action"] == "rescue" and step["argument"] for step in capture["steps"])
    steps = [_step("start", [profile, {"kind": LlamaServer.name} if has_rescue else {}])]
    for old in capture["steps"]:
        steps += _steps_for(old)
        steps[-1]["client"] += old["client"]
    return capture | {"wiremend_capture": 2, "steps": steps}


def _steps_for(old: JsonObject) -> list[JsonObject]:
    """A `begin` that repeats one is passed over in a replay."""
    action = old["action"]
    argument = old["argument"]
    data = old["engine"]
    match action:
        case "feed" | "close":
            return [_step("begin", 200), _step(action, argument, data)]
        case "read_error" | "read_whole":
            return [_step("begin", argument or 200), _step("feed", None, data), _step("close", True)]
        case "rescue":  # it holds the finish reason that a token count gave
            return [_step("answer_question", {"count": 1 << 40 if argument == "length" else 0})]
        case "fail":
            return [_step("fail", argument)]
        case "retry" | "whole":
            return []
    raise ValueError(f"it has an unknown step, {action!r}")


def _step(action: str, argument: Any, data: Any = "") -> JsonObject:
    return {"action": action, "argument": argument, "engine": data, "client": ""}
