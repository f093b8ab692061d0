"""Ollama's `/api/chat` and `/api/generate`. They differ in where the text stands: `message.content` or `response`."""
