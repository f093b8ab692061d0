"""The last phase of every request: its log line, its metrics and its place in the inspector."""

import time
from typing import Any

from proxy.gateway.inspector import Inspector
from proxy.gateway.log import Log
from proxy.gateway.metrics import Metrics
from proxy.gateway.visit import Visit


class Reporter:
    def __init__(self, log: Log, metrics: Metrics, inspector: Inspector) -> None:
        self._log = log
        self._metrics = metrics
        self._inspector = inspector

    def report(self, visit: Visit) -> None:
        metrics, request = self._metrics, visit.request
        repairs = visit.repairs()
        failure = visit.failure or (visit.mender.failure if visit.mender else None)
        model = metrics.model_label(visit.model, was_served=visit.status < 400)
        fields: dict[str, Any] = {
            "method": request.method,
            "path": request.raw_path.partition("?")[0][:200],  # a query may hold a key
            "model": visit.model,
            "status": visit.status,
            "ms": round((time.monotonic() - visit.began) * 1000),
            "repairs": repairs,
        }
        metrics.requests(visit.endpoint, model, visit.status).inc()
        for repair in repairs:
            metrics.repairs(repair, model).inc()
        if visit.first_token is not None:
            metrics.first_token(model).observe(visit.first_token)
        if failure:
            fields["error"], fields["culprit"] = failure.code[:64], failure.culprit
            metrics.errors(failure.culprit).inc()
        self._log.request(fields)
        if visit.endpoint != "other":
            self._inspector.record(visit, model, fields)
