"""Whether a call from a second try is the act that the model first meant, and no other."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from proxy.repairs.calls.schemas import Breaches, Path, breaches
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object

# A row holds the names under which agents offer one tool.
_SYNONYMS = (
    "shell, bash, sh, terminal, exec, execute, exec command, execute command, run command, shell command, "
    "run shell command, run terminal cmd, execute bash, local shell",
    "read, read file, view, view file, cat",
    "write, write file, write to file, create file",
    "edit, edit file, str replace, replace in file",
    "search, grep, search files, grep search, search file content",
)
_ROW_OF = {name: number for number, row in enumerate(_SYNONYMS) for name in row.split(", ")}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt]))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_NO_QUOTES = str.maketrans("", "", "\"'\\")
# What the formats put around values: tags, fences, keys and punctuation.
_STRUCTURE = re.compile(r"<[^<>\n]{1,200}>|\[/?[A-Z_]+\]|```\w*|(?<![\w-])[\w-]++\s*+[:=]|[\s{}\[\](),:=\0]")
_AFTER_NAME = re.compile(r"(?::\d+)?>?(?:\s*(?:<[^<>\n]{1,40}>)?json)?")
_AFTER_KEY = r"(?: \w+=\w+)?(?:\s*[:=>]|(?:\s*<[^<>\n]{1,60}>){1,2})\s*"
_SCALAR_SPELLINGS = {True: "[Tt]rue", False: "[Ff]alse", None: "null|None"}


class Act(NamedTuple):
    """What the model wrote for one call."""

    name: str
    arguments: JsonObject | None  # None if they can't be read
    text: str = ""  # then all that it wrote


def is_same_tool(written: str, offered: str) -> bool:
    old = _words(written)
    new = _words(offered)
    if written == offered:
        return True
    if old and old == new:
        return True
    if len(old) == 2 and old == new[::-1]:
        return True
    row = _ROW_OF.get(" ".join(old))
    return row is not None and row == _ROW_OF.get(" ".join(new))


def is_same_act(first: Act, second: Act, schema: JsonObject, *, is_strict: bool) -> bool:
    """`schema` is that of the second call's tool."""
    if second.arguments is None or not is_same_tool(first.name, second.name):
        return False
    if first.arguments is None:
        return _says_the_same(first, second.arguments, schema)
    found = breaches(first.arguments, schema)
    allowed = found if is_strict else found._replace(refused=frozenset())
    return _keeps_object(first.arguments, second.arguments, (), allowed, as_object(schema.get("properties")))


def is_equal(one: Any, other: Any) -> bool:
    """As JSON has it, where true is not 1."""
    try:
        return orjson.dumps(one, option=orjson.OPT_SORT_KEYS) == orjson.dumps(other, option=orjson.OPT_SORT_KEYS)
    except TypeError:
        return codec.dumps(one) == codec.dumps(other)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _keeps(old: Any, new: Any, path: Path, allowed: Breaches) -> bool:
    if _is_same_value(old, new) or (path and path in allowed.refused):
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return _keeps_object(old, new, path, allowed, {})
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return all(_keeps(old[place], new[place], (*path, place), allowed) for place in range(len(old)))
    return False


def _keeps_object(old: JsonObject, new: JsonObject, path: Path, allowed: Breaches, known: JsonObject) -> bool:
    """A value may move to another key only from one that the tool does not know."""
    if not all(_keeps(old[key], new[key], (*path, key), allowed) for key in old.keys() & new.keys()):
        return False
    gone = [key for key in old if key not in new]
    added = [key for key in new if key not in old]
    for key in gone:
        heir = None if key in known else _heir(key, old[key], new, added)
        if heir is not None and _is_same_value(old[key], new[heir]):
            added.remove(heir)
        elif heir is not None or (*path, key) not in allowed.refused:
            return False
    return all((*path, key) in allowed.missing for key in added)


def _heir(key: str, value: Any, new: JsonObject, added: list[str]) -> str | None:
    """Return the new key that stands for an old one: one of a like name, or else the next with such a value."""
    alike = [other for other in added if set(_words(key)) & set(_words(other))]
    of_its_kind = [other for other in added if type(new[other]) is type(value) or _is_same_value(value, new[other])]
    if len(alike) == 1:
        return alike[0]
    return of_its_kind[0] if of_its_kind else None


def _is_same_value(old: Any, new: Any) -> bool:
    """Markup for an unknown tool had no schema to give its values their types."""
    if isinstance(old, str) == isinstance(new, str):
        return is_equal(old, new)
    return _spells(old, new) if isinstance(old, str) else _spells(new, old)


def _spells(text: str, value: Any) -> bool:
    return codec.is_json(text) and is_equal(codec.loads_text(text), value)


def _says_the_same(first: Act, arguments: JsonObject, schema: JsonObject) -> bool:
    """Each new value stands in the old text, and nothing else does: `rm -r build` is not `rm -r build/tmp`."""
    required = schema.get("required") or ()
    text = _after_name(_plain(first.text), first.name)
    if not all(_follows_its_key(key, value, text) for key, value in arguments.items()):
        return False
    leaves = [(key, value) for key, member in arguments.items() for value in _leaves(member)]
    strings = sorted((_plain(value).strip() for _, value in leaves if isinstance(value, str)), key=len, reverse=True)
    for string in filter(None, strings):
        rest = _struck_out(re.escape(string), text)
        if rest is None:
            return False
        text = rest
    for key, value in leaves:
        if isinstance(value, str):
            continue
        is_constant = value is None or isinstance(value, bool)
        rest = _struck_out(_SCALAR_SPELLINGS[value] if is_constant else re.escape(codec.dumps_text(value)), text)
        if rest is not None:
            text = rest
        elif key not in required:
            return False
    if any(key not in first.text and key not in required for key in arguments):
        return False
    left_over = _STRUCTURE.sub(" ", text).split()
    return set(left_over) <= {first.name, *arguments}


def _follows_its_key(key: str, value: Any, text: str) -> bool:
    """Where the old text has the key, its value must not have changed places with another."""
    keys = list(re.finditer(rf"(?<![\w-]){re.escape(key)}{_AFTER_KEY}", text))
    if not keys or not isinstance(value, str):
        return True
    return any(text.startswith(_plain(value).strip(), found.end()) for found in keys)


def _struck_out(pattern: str, text: str) -> str | None:
    """Take out the first whole occurrence, which is neither a key nor a part of a word."""
    rest, count = re.subn(rf"(?<![\w<])(?<!</)(?:{pattern})(?![\w:])", "\0", text, count=1)
    return rest if count else None


def _leaves(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item
        else:
            yield item


def _plain(text: str) -> str:
    """Return it without quotes, and with escapes of any depth resolved."""
    resolved = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else _ESCAPED[found[2]], text)
    joined = resolved.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return joined.translate(_NO_QUOTES)


def _after_name(text: str, name: str) -> str:
    """Leave out the call's header, unless the arguments come before the name."""
    found = re.search(rf"(?<![^\W_]){re.escape(name)}(?!\w)", text)
    if found is None:
        return text
    before = text[: found.start()]
    if before.count("{") > 1 or "{" in before.rpartition("name")[2]:
        return text
    header = _AFTER_NAME.match(text, found.end())
    assert header
    return text[header.end() :]
