"""What an engine or a chat template can't take. Nothing here is known by a model's name: it is probed or refused."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple


class Quirk(StrEnum):
    NO_DEVELOPER_ROLE = auto()
    ONE_SYSTEM_MESSAGE = auto()
    NO_LATE_SYSTEM = auto()
    NO_SYSTEM = auto()
    ALTERNATES = auto()
    NO_USER_AFTER_RESULT = auto()
    NEEDS_USER = auto()
    NO_NULL_CONTENT = auto()
    NO_TEXT_PARTS = auto()
    NO_TEXT_BESIDE_CALLS = auto()
    ONE_CALL_A_TURN = auto()
    NINE_CHARACTER_IDS = auto()
    PARSES_ARGUMENTS = auto()
    NO_TOOLS = auto()
    NO_TOOL_HISTORY = auto()
    NO_TOOL_PARSER = auto()  # it shows the model the tools only under `tool_choice: none`
    ANCHORED_PATTERNS = auto()
    SCHEMA_IN_JSON_OBJECT = auto()  # its `response_format` has no type `json_schema`


class RefusedField(NamedTuple):
    key: str
    nearest_key: str | None = None


class RefusedValue(NamedTuple):
    key: str
    value: str
    nearest: str | None


@dataclass(frozen=True)
class RefusedKeyword:
    """Of a tool's schema."""

    keyword: str


Lesson = Quirk | RefusedField | RefusedValue | RefusedKeyword
Lessons = frozenset[Lesson]

# These change the prompt once a conversation holds a call.
TOOL_LOOP_QUIRKS = frozenset((Quirk.NINE_CHARACTER_IDS, Quirk.NO_TOOL_HISTORY, Quirk.NO_TEXT_BESIDE_CALLS))
