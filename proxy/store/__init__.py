"""Stored Responses and conversations. `Histories` and `ResponseStore` say what is kept; a `Shelf` keeps bytes."""
