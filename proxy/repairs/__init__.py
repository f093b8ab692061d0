"""The repairs, written once for every protocol and for streamed and whole responses. No I/O.

A protocol hands each choice's text, reasoning and call fragments to a `Turn`, and writes the pieces that come back.
"""
