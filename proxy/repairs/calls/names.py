"""The offered tool that a name stands for, where it misses narrowly."""

import re
from collections.abc import Iterable, Iterator, Mapping

_LONGEST = 256  # no client offers a longer name
_SEPARATORS = str.maketrans("", "", "._-")
_PREFIX_END = re.compile(r"[.:/]")
# What an engine's parser leaves of a Harmony header around the name.
_NOISE = re.compile(r"<\|\w+\|>(?:analysis|commentary|final|json|code)?|</?[\w:]+>|\bto=|\bjson\Z|[\s\"']")


def nearest_name(name: str, offered: Iterable[str], short_names: Mapping[str, str]) -> str:
    """Return the only offered name that is `name` apart from case, separators or a prefix; else `name`.

    `short_names` has the own name of each tool that we offered under its namespace's as well.
    """
    if len(name) > _LONGEST:
        return name
    own = list(_spellings(_NOISE.sub("", name)))
    if not own[0]:
        return name
    spelled = {tool: [*_spellings(tool), *_spellings(short_names.get(tool, ""))] for tool in offered}
    equal = [tool for tool, its in spelled.items() if its[0] == own[0]]
    equal_but_for_prefix = [tool for tool, its in spelled.items() if its[0] in own or own[0] in its]
    found = equal or equal_but_for_prefix
    return found[0] if len(found) == 1 else name


def _spellings(name: str) -> Iterator[str]:
    """Yield the name in plain form, and then without each of its prefixes."""
    yield name.casefold().translate(_SEPARATORS)
    for end in _PREFIX_END.finditer(name):
        yield name[end.end() :].casefold().translate(_SEPARATORS) or name
