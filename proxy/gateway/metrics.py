"""Prometheus metrics. Label values that a client chooses are bounded in number and length."""

from collections.abc import Callable, Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

MOST_MODELS = 100
_LONGEST_LABEL = 100
_FIRST_TOKEN_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class _DroppedLines(Collector):
    def __init__(self, count: Callable[[], int]) -> None:
        self._count = count

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("wiremend_log_lines_dropped", "Log lines that nobody read in time.", self._count())


class Metrics:
    """The Prometheus series."""

    def __init__(self, dropped_lines: Callable[[], int]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_DroppedLines(dropped_lines))
        requests = Counter(
            "wiremend_requests", "Finished requests.", ["endpoint", "model", "status"], registry=registry
        )
        repairs = Counter("wiremend_repairs", "Responses that needed a repair.", ["repair", "model"], registry=registry)
        errors = Counter("wiremend_errors", "Requests that ended in an error.", ["culprit"], registry=registry)
        first_token = Histogram(
            "wiremend_time_to_first_token_seconds",
            "From a streaming request's arrival to the engine's first token.",
            ["model"],
            buckets=_FIRST_TOKEN_BUCKETS,
            registry=registry,
        )
        self.requests = cache(requests.labels)
        self.repairs = cache(repairs.labels)
        self.errors = cache(errors.labels)
        self.first_token = cache(first_token.labels)
        prompt_tokens = Counter(
            "wiremend_prompt_tokens",
            "Prompt tokens that were read or cached, where the engine tells them apart.",
            ["kind", "model"],
            registry=registry,
        )
        self.prompt_tokens = cache(prompt_tokens.labels)
        self.useless_turns = Counter("wiremend_useless_turns", "Turns that no second try mended.", registry=registry)
        self._remedies = Counter(
            "wiremend_cache_remedies", "Requests of our own for the prompt cache.", ["remedy"], registry=registry
        )
        self._read_ahead = Counter("wiremend_read_ahead_tokens", "Prompt tokens read ahead.", registry=registry)
        self.restarts = Counter(
            "wiremend_engine_restarts", "Restarts of launched engines.", ["engine"], registry=registry
        )
        self.requests_in_flight = Gauge("wiremend_requests_in_flight", "Requests being served.", registry=registry)
        self.streams_in_flight = Gauge("wiremend_streams_in_flight", "Streams being served.", registry=registry)
        self._models: dict[str, str] = {}

    def count_remedy(self, remedy: str, tokens: int) -> None:
        self._remedies.labels(remedy).inc()
        self._read_ahead.inc(tokens)

    def model_label(self, model: str, *, was_served: bool) -> str:
        """Only a model that an engine has answered for takes one of the places."""
        if model not in self._models and was_served and len(self._models) < MOST_MODELS:
            self._models[model] = "".join(filter(str.isprintable, model[:_LONGEST_LABEL]))
        return self._models.get(model, "other" if model else "")
