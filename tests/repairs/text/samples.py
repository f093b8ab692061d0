"""One tool, and one call to it."""

from tests.support.markup import hermes

TOOLS = {"f": {"x": "string"}}
CALL = hermes("f", x="1")
ONE_LINE = CALL.replace("\n", "")
F = [("f", {"x": "1"})]  # as the client gets it
PREFILLED = "Qwen3.5-9B"  # its template opens the reasoning tag
