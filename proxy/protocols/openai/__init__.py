"""The envelope that OpenAI's chat and completions share: `choices`, `usage` and `[DONE]`."""
