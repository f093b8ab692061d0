"""The last phase of every request: its log line, its metrics and its place in the inspector."""

import time
from typing import Any

from proxy.gateway.inspector.history import RecentRequests
from proxy.gateway.log import Log
from proxy.gateway.metrics import Metrics
from proxy.gateway.server.context import RequestContext


class Reporter:
    def __init__(self, log: Log, metrics: Metrics, history: RecentRequests) -> None:
        self._log = log
        self._metrics = metrics
        self._history = history

    def report(self, context: RequestContext) -> None:
        metrics = self._metrics
        request = context.request
        record = context.record
        repairs = record.repairs()
        seconds = time.monotonic() - context.began
        model = metrics.model_label(record.model, was_served=record.status < 400)
        fields: dict[str, Any] = {
            "method": request.method,
            "path": request.raw_path.partition("?")[0][:200],  # a query may hold a key
            "model": record.model,
            "status": record.status,
            "ms": round(seconds * 1000),
            "repairs": repairs,
        }
        metrics.requests(record.endpoint, model, record.status).inc()
        for repair in repairs:
            metrics.repairs(repair, model).inc()
        if record.first_token is not None:
            metrics.first_token(model).observe(record.first_token)
        prompt = record.prompt
        if prompt.tokens is not None and prompt.cached is not None:
            fields["read"] = max(0, prompt.tokens - prompt.cached)
            fields["cached"] = max(0, prompt.cached)
            metrics.prompt_tokens("read", model).inc(fields["read"])
            metrics.prompt_tokens("cached", model).inc(fields["cached"])
        if prompt.conversation:
            fields["conversation"] = prompt.conversation
        if prompt.cause:
            fields["cache_miss"] = prompt.cause
        if record.exchange and record.exchange.findings.stayed_useless:
            fields["second_tries"] = "failed"
            metrics.useless_turns.inc()
        if failure := record.failure:
            fields["error"] = failure.code[:64]
            fields["culprit"] = failure.culprit
            metrics.errors(failure.culprit).inc()
        self._log.request(fields)
        if record.endpoint != "other":
            self._history.add(context, repairs, seconds)
