"""The page that shows what the model said and what was changed."""
