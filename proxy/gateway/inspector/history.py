"""Recent requests. Prompts and answers are kept only with `inspect`, and within bounds."""

import time
from collections import Counter, OrderedDict, deque
from typing import NamedTuple

from proxy.diagnosis.capture import RecordingExchange
from proxy.gateway.server.context import RequestContext

MOST_ROWS = 500
MOST_CAPTURES = 100
MOST_CAPTURED_BYTES = 64 << 20

_MOST_NAMES = 8


class Row(NamedTuple):
    """One request, with none of its text."""

    number: int
    at: float
    path: str
    model: str
    status: int  # 0 while it runs
    seconds: float
    first_token: float | None
    repairs: list[str]
    tools: list[str]  # that the model called
    finish: str | None
    tokens_in: int | None
    tokens_out: int | None
    error: tuple[str, str, str | None] | None  # the code, the culprit, and the message unless it may quote the prompt


def row_of(context: RequestContext, repairs: list[str], seconds: float) -> Row:
    record, tools = context.record, []
    finish = usage = error = None
    if record.exchange and (answer := record.exchange.answer):
        finish, usage, offered = answer.reasons.get(0), answer.usage, record.exchange.request.tools
        if offered and (turn := answer.turns.get(0)):
            tools = [call.name for call in turn.calls.delivered[:_MOST_NAMES] if call.name in offered]
    if failure := record.failure:
        error = failure.code[:64], failure.culprit, None if failure.quotes_engine else failure.message
    counts = (usage.input, usage.output) if usage else (None, None)
    began = time.time() - seconds
    return Row(
        context.number,
        began,
        context.path[:200],
        record.model,
        record.status,
        seconds,
        record.first_token,
        repairs,
        tools,
        finish,
        *counts,
        error,
    )


class History:
    def __init__(self) -> None:
        self.rows: deque[Row] = deque(maxlen=MOST_ROWS)
        self.total = 0
        self.repairs: Counter[str] = Counter()
        self.captures: OrderedDict[int, RecordingExchange] = OrderedDict()
        self._captured_bytes = 0

    def add(self, context: RequestContext, repairs: list[str], seconds: float) -> None:
        self.rows.append(row_of(context, repairs, seconds))
        self.total += 1
        if repairs:
            self.repairs.update(repairs)
        if isinstance(exchange := context.record.exchange, RecordingExchange):
            self.captures[context.number] = exchange
            self._captured_bytes += exchange.size
            while len(self.captures) > MOST_CAPTURES or self._captured_bytes > MOST_CAPTURED_BYTES:
                self._captured_bytes -= self.captures.popitem(last=False)[1].size

    def forget_text(self) -> None:
        self.captures.clear()
        self._captured_bytes = 0
