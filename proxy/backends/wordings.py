"""The words in which an engine reports trouble, as regular expressions that ignore case."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from proxy.repairs.request.limitations import Quirk

LONGEST_READ = 2000  # characters of an error; some engines go on to quote the whole request


@dataclass(frozen=True)
class Wordings:
    overflow: tuple[str, ...] = ()
    overflow_codes: tuple[str, ...] = ()
    context_size: tuple[str, ...] = ()  # in an overflow; each has one group, for the number
    prompt_size: tuple[str, ...] = ()
    death: tuple[str, ...] = ()
    loading: tuple[str, ...] = ()
    parser_failure: tuple[str, ...] = ()  # on what the model wrote
    missing_endpoint: tuple[str, ...] = ()  # whatever the status says
    # A row's quirks are tried one after the other, for as long as the refusal stays.
    refusals: Mapping[str, tuple[Quirk, ...]] = field(default_factory=dict)


# Those of chat templates, of libraries that engines share, and of OpenAI's and Anthropic's own servers.
COMMON = Wordings(
    overflow=(
        r"exceeds? the (model's )?(maximum )?context",
        r"maximum context length",
        r"context.(length|size|window).exceeded",
        r"prompt is too long",
    ),
    overflow_codes=("context_length_exceeded",),
    context_size=(r"context (?:length|size|window)[^\d_]{0,24}(\d{2,9})", r"> (\d{2,9}) maximum"),
    prompt_size=(
        r"(?<!at least )\b(\d{1,9}) (?:input tokens|in the messages|in your prompt)",
        r"(?:request|input|prompt|length) \((?:length )?(\d{1,9})",
        r"(?:resulted in|too long:) (\d{1,9})",
    ),
    parser_failure=(r"tool_use_failed", r"(failed|unable) to parse (the )?(model output|tool call(?! arguments as))"),
    refusals={
        r"developer|unexpected message role|unknown role|invalid (message )?role": (
            Quirk.NO_DEVELOPER_ROLE,
            Quirk.NO_LATE_SYSTEM,
        ),
        r"system (message|prompt|role)s?.{0,60}(beginning|first|start|only)|(one|single|multiple) system"
        r"|role 'system' after": (Quirk.NO_LATE_SYSTEM, Quirk.ONE_SYSTEM_MESSAGE, Quirk.NO_DEVELOPER_ROLE),
        r"system (message|prompt|role)s?.{0,20}not (supported|allowed)|not support.{0,20}system": (Quirk.NO_SYSTEM,),
        r"roles? must alternate|alternat\w+ (between )?(user|roles)|consecutive (user|assistant)"
        r"|only (supports )?user.{0,5}(and )?assistant": (
            Quirk.NO_LATE_SYSTEM,
            Quirk.ONE_SYSTEM_MESSAGE,
            Quirk.ALTERNATES,
            Quirk.NO_DEVELOPER_ROLE,
            Quirk.NO_USER_AFTER_RESULT,
            Quirk.NO_TOOL_HISTORY,
        ),
        r"role 'user' after role 'tool'": (Quirk.NO_USER_AFTER_RESULT,),
        r"no user (query|message)|(at least one|must (start|begin) with a|no first) user": (
            Quirk.NEEDS_USER,
            Quirk.ALTERNATES,
        ),
        r"call.ids?.{0,80}(length (of )?9|9 (alpha|char))": (Quirk.NINE_CHARACTER_IDS,),
        r"(single|one) tool.calls? at|only supports? (a )?(single|one) tool": (Quirk.ONE_CALL_A_TURN,),
        r"either content or tool_calls|both content and tool": (Quirk.NO_TEXT_BESIDE_CALLS,),
        r"(invalid|valid json).{0,30}arguments|arguments.{0,40}(valid json|json.object|mapping)"
        r"|unterminated string|expecting (value|property name|'.' delimiter)|item pairs from a mapping": (
            Quirk.PARSES_ARGUMENTS,
        ),
        r"not support (tools|tool.call|function.call)|tools.{0,30}not supported": (Quirk.NO_TOOLS,),
        r"nonetype|content.{0,60}(valid string|must be a string|not be null|is required)|concatenate str \(not .list": (
            Quirk.NO_NULL_CONTENT,
            Quirk.NO_TEXT_PARTS,
        ),
        r"(image|vision)\w*( input)?s? (is |are )?(not|un|only )\s?supported|not support (image|vision)": (
            Quirk.NO_IMAGES,
        ),
        r"audio( input)? (is )?(not|un)\s?supported|not support audio": (Quirk.NO_AUDIO,),
    },
)
