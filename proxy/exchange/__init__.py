"""One client response, made from one or more requests to the engine. Nothing here does I/O.

An `Exchange` always names its next `step`: an `Attempt`, which is a request to send and the reader of its response,
or a `Question` for the engine, such as a token count. Its driver carries the step out and feeds it what came back.
The `Plan` chooses the steps, and the `Reply` writes what the client gets.
"""
