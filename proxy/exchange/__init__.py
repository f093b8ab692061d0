"""One client response, made from one or more requests to the engine. Nothing here does I/O.

An `Exchange` always names its next `step`, which its driver carries out. The steps come from one `Loop`: `prepare`
makes the engine's request from the client's and the `Adjustments` so far; an `Attempt` reads the response, and ends in
an `Outcome`; each of the `recoveries` may return new adjustments. The `Reply` writes what the client gets.
"""
