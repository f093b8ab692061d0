"""wiremend: a reverse proxy that mends what an LLM engine sends. `docs/architecture.md` is the map."""

__version__ = "0.3.0"
