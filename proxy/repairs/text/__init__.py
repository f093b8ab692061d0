"""Repairs of the text itself: special tokens, reasoning tags and tool markup."""
