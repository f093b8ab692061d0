"""All that is peculiar to an engine, one module each. Nothing here does I/O.

A `Backend` says how to tell its engine, which wire form that takes whole, and how it renders, counts, goes on and is
constrained. Where it needs the engine's word, it yields a `Question`. Its `Wordings` are read by `errors`, `overflow`,
`refusals` and `aborts`, for any engine, since an unknown server may stand in front of a known one.
"""
