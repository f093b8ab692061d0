"""What an engine or a chat template can't take. Nothing here is known by a model's name: it is probed or refused."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple


class Quirk(StrEnum):
    NO_DEVELOPER_ROLE = auto()
    ONE_SYSTEM_MESSAGE = auto()
    NO_LATE_SYSTEM = auto()
    NO_SYSTEM = auto()
    DROPS_REASONING = auto()  # all of it since the last user message, when another one comes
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
    FORCES_NAMED_TOOL = auto()  # by a grammar, even if its template shows no tools
    ANCHORED_PATTERNS = auto()
    NO_SCHEMA_BOUNDS = auto()  # its grammar fails on some keyword of a tool's schema
    PLAIN_SCHEMAS = auto()  # it drops all but a few keywords of a tool's schema in silence
    NO_EMPTY_FIELDS = auto()
    NO_IMAGES = auto()
    NO_AUDIO = auto()
    NO_FILES = auto()
    NO_THINKING = auto()  # it refuses a request to think
    EFFORT_IN_TEMPLATE_OPTIONS = auto()  # it reads the effort only there
    ONLY_MAX_TOKENS = auto()  # it ignores `max_completion_tokens`
    JSON_NEEDS_SCHEMA = auto()  # it does not enforce a bare `json_object`
    SCHEMA_IN_JSON_OBJECT = auto()  # its `response_format` has no type `json_schema`


class RefusedField(NamedTuple):
    """A top-level field, and the name under which the engine may take its value."""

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


Limitation = Quirk | RefusedField | RefusedValue | RefusedKeyword
Limitations = frozenset[Limitation]
