"""Ollama. Only its own endpoints can be told not to cut a prompt, and how large a context to use."""
