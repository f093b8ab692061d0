"""Bytes to events and back: SSE, NDJSON, UTF-8 and JSON. No I/O."""
