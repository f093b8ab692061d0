"""Recent requests. Prompts and answers are kept only with `inspect`, and within bounds."""

import time
from collections import Counter, OrderedDict, deque
from typing import NamedTuple

from proxy.diagnosis.capture import RecordingExchange
from proxy.exchange.exchange import Exchange
from proxy.gateway.server.context import PromptUse, RequestContext
from proxy.wire.failure import Failure

MOST_ROWS = 500
MOST_CAPTURES = 100
MOST_CAPTURED_BYTES = 64 << 20

_MOST_NAMES = 8


class ShownError(NamedTuple):
    code: str
    culprit: str
    status: int
    message: str | None  # unless it may quote the prompt


class Summary(NamedTuple):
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
    more_tools: int  # calls beyond those
    had_text: bool  # which newer requests may have pushed out
    finish: str | None  # in the client's protocol
    is_whole: bool  # the model has ended its turn itself, and that turn is of use
    stayed_useless: bool
    tokens_in: int | None
    tokens_out: int | None
    tokens_per_second: float | None
    prompt: PromptUse
    error: ShownError | None


def summary_of(context: RequestContext, repairs: list[str], seconds: float) -> Summary:
    record = context.record
    exchange = record.exchange
    answer = exchange.answer if exchange else None
    reason = answer.reasons.get(0) if answer else None
    usage = answer.usage if answer else None
    tools = _called_tools(exchange) if exchange else []
    stayed_useless = exchange is not None and exchange.findings.stayed_useless
    return Summary(
        number=context.number,
        at=time.time() - seconds,
        path=context.path[:200],
        model=record.model,
        status=record.status,
        seconds=seconds,
        first_token=record.first_token,
        repairs=repairs,
        tools=tools[:_MOST_NAMES],
        more_tools=max(0, len(tools) - _MOST_NAMES),
        had_text=isinstance(exchange, RecordingExchange),
        finish=exchange.reply.encoder.finish_words[reason] if exchange and reason else None,
        is_whole=reason in (None, "stop", "tool_calls") and not stayed_useless,
        stayed_useless=stayed_useless,
        tokens_in=usage.input if usage else None,
        tokens_out=usage.output if usage else None,
        tokens_per_second=record.tokens_per_second,
        prompt=record.prompt,
        error=_error(record.failure) if record.failure else None,
    )


def _called_tools(exchange: Exchange) -> list[str]:
    """A name that was not offered is the model's own text."""
    offered = exchange.request.tools
    turn = exchange.answer.turns.get(0) if offered and exchange.answer else None
    return [call.name for call in turn.whole_calls if call.name in offered] if turn else []


def _error(failure: Failure) -> ShownError:
    return ShownError(
        failure.code[:64], failure.culprit, failure.status, None if failure.quotes_engine else failure.message
    )


class RecentRequests:
    def __init__(self) -> None:
        self.rows: deque[Summary] = deque(maxlen=MOST_ROWS)
        self.total = 0
        self.repairs: Counter[str] = Counter()
        self.captures: OrderedDict[int, RecordingExchange] = OrderedDict()
        self._captured_bytes = 0

    def add(self, context: RequestContext, repairs: list[str], seconds: float) -> None:
        self.rows.append(summary_of(context, repairs, seconds))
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
