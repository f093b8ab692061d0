"""All known families and formats, and how a model's name finds its family."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from proxy.models.schema import Family, Format

_SEPARATORS = re.compile(r"[_: ]")
_VERSION_UNDERSCORE = re.compile(r"(?<=\d)_(?=\d(?![\db]))")  # Llama-3_3, but not qwen3_8b


@dataclass(frozen=True)
class Catalog:
    families: Mapping[str, Family]
    formats: Mapping[str, Format]

    def extended(self, families: Mapping[str, Family], formats: Mapping[str, Format]) -> "Catalog":
        """Put a user's rows before ours, and in place of those with the same name."""
        return Catalog({**families, **self.families, **families}, {**formats, **self.formats, **formats})

    def guess_family(self, model: str) -> str | None:
        """Match a hub name, an Ollama tag or a file path. The last part of a path says more than its folders."""
        path = _SEPARATORS.sub("-", _VERSION_UNDERSCORE.sub(".", model.lower().replace("\\", "/")))
        for spelling in (path.rpartition("/")[2], path):
            for name, family in self.families.items():
                if any(fnmatchcase(spelling, _SEPARATORS.sub("-", pattern.lower())) for pattern in family.match):
                    return name
        return None
