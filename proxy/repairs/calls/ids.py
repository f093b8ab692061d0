"""Call ids: unique in the response, and in the form that the model's template needs."""

import re
import string
from hashlib import blake2b

from proxy.models.schema import IdStyle
from proxy.repairs.request_info import RequestInfo

_ALPHABET = string.ascii_letters + string.digits
NINE_CHARACTERS = re.compile(r"[A-Za-z0-9]{9}")
_COUNTED_ID = re.compile(rb'"functions\.[\w.\-]{1,128}:(\d{1,9})"')


def token(seed: str, length: int) -> str:
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in blake2b(seed.encode(), digest_size=length).digest())


class CallIds:
    def __init__(self, request: RequestInfo) -> None:
        self._request = request
        self._used: set[str] = set()
        self._next_count: int | None = None

    def claim(self, call_id: str) -> bool:
        if not call_id or call_id in self._used:
            return False
        self._used.add(call_id)
        return True

    def for_markup(self, written: str | None, name: str, style: IdStyle) -> str:
        """Keep the model's own id only where its template shows it again."""
        if written and _has_form(written, style) and self.claim(written):
            return written
        return self.new(name, style)

    def new(self, name: str, style: IdStyle) -> str:
        while True:
            call_id = self._candidate(name, style)
            if self.claim(call_id):
                return call_id

    def _candidate(self, name: str, style: IdStyle) -> str:
        if self._next_count is None:
            earlier = _COUNTED_ID.findall(self._request.body) if style == "name_and_count" else []
            self._next_count = max(map(int, earlier), default=-1) + 1
        count = self._next_count
        self._next_count += 1
        if style == "name_and_count":
            return f"functions.{name}:{count}"
        seed = f"{self._request.seed}:{count}"
        return token(seed, 9) if style == "nine_characters" else f"call_{token(seed, 24)}"


def _has_form(call_id: str, style: IdStyle) -> bool:
    if style == "name_and_count":
        return ":" in call_id
    return style == "nine_characters" and NINE_CHARACTERS.fullmatch(call_id) is not None
