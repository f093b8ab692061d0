"""Reads a GGUF file's metadata. The `gguf` package takes 10 s and 500 MB for a large vocabulary; this takes 0.1 s."""

import mmap
import struct
from pathlib import Path
from typing import Any

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING = 8
_ARRAY = 9


def read_metadata(path: Path) -> dict[str, Any]:
    """Raises OSError or ValueError."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.read(4) != b"GGUF":
            raise ValueError(f"{path} is not a GGUF file")
        try:
            _version, _tensors, count = _unpack(data, "IQQ")
            return {_value(data, _STRING): _value(data, *_unpack(data, "I")) for _ in range(count)}
        except (struct.error, KeyError, OverflowError, RecursionError):
            raise ValueError(f"{path} is cut short or damaged") from None


def _unpack(data: mmap.mmap, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))


def _value(data: mmap.mmap, kind: int) -> Any:
    if kind == _STRING:
        return data.read(*_unpack(data, "Q")).decode(errors="replace")
    if kind != _ARRAY:
        return _unpack(data, _NUMBERS[kind])[0]
    kind, count = _unpack(data, "IQ")
    return _unpack(data, f"{count}{_NUMBERS[kind]}") if kind in _NUMBERS else [_value(data, kind) for _ in range(count)]
