"""OpenAI's `/v1/responses`: a response holds items, and an item holds parts."""
