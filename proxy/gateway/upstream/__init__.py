"""The side that faces engines."""
