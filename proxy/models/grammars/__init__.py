"""Incremental readers of tool markup.

Each is a generator over a `Cursor` that yields when it needs more text, so it reads like a plain recursive
parser and cannot tell how its input was cut. Values come out as JSON text, which keeps every digit.
"""
