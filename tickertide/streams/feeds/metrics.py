"""What a feed tells Prometheus. No label takes its value from a vendor's data."""

from contextlib import AbstractAsyncContextManager

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from tickertide.streams.web_port import WebPort, metrics_handler


class FeedMetrics:
    def __init__(self, feed: str) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._feed = feed
        self.connected = self.gauge("connected", "1 while all of the feed's connections work.")
        self.last_record = self.gauge("last_record_timestamp_seconds", "When a record was last delivered.")
        self.reconnects = self.counter("reconnects", "Attempts that followed a failure.")
        self._records = self._counter("records", "Records delivered.", "topic")
        self._skipped = self._counter("skipped", "Items left out as repeats or as unusable.", "reason")

    def gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"tickertide_feed_{name}", meaning, ["feed"], registry=self.registry).labels(self._feed)

    def counter(self, name: str, meaning: str) -> Counter:
        return self._counter(name, meaning).labels(self._feed)

    def records(self, topic: str) -> Counter:
        return self._records.labels(self._feed, topic)

    def skipped(self, reason: str) -> Counter:
        return self._skipped.labels(self._feed, reason)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"tickertide_feed_{name}", meaning, ["feed", *labels], registry=self.registry)

    def served(self, host: str, port: int) -> AbstractAsyncContextManager[None]:
        return WebPort().listening({"/metrics": metrics_handler(self.registry)}, host, port, "--metrics-port")
