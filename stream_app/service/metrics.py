"""The service's own metrics. Those of the market come from `stream_app.web.metrics`."""

from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Info,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily

from stream_app.web.board import Board
from stream_app.web.metrics import MarketCollector

SECONDS_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)


class ServiceMetrics:
    """One process's registry."""

    def __init__(self, board: Board, *, role: str, engine: str, reasons: tuple[str, ...]) -> None:
        disable_created_metrics()
        self.registry = registry = CollectorRegistry()
        self.lag: dict[tuple[str, int], int] = {}
        """Replaced as a whole, so that the series of a partition that has moved away ends."""
        self.records = Counter("feedworth_records", "Input records read.", registry=registry)
        self.rejected = Counter(
            "feedworth_rejected_records",
            "Input records that were refused, wholly or in part.",
            ["reason"],
            registry=registry,
        )
        for reason in reasons:
            self.rejected.labels(reason)
        self.lost = Counter(
            "feedworth_lost_records", "Input records that expired before they were read.", registry=registry
        )
        self.fold_seconds = Histogram(
            "feedworth_fold_seconds",
            "Time to decode and fold one micro-batch.",
            buckets=SECONDS_BUCKETS,
            registry=registry,
        )
        self.valuation_seconds = Histogram(
            "feedworth_valuation_seconds",
            "Time to merge, value and judge the market once.",
            buckets=SECONDS_BUCKETS,
            registry=registry,
        )
        self.checkpoint_bytes = Counter(
            "feedworth_checkpoint_bytes", "Checkpoint bytes written.", registry=registry
        )
        self.checkpoint_time: float | None = None
        self.active = False
        """Only the process that publishes the results exports the market's metrics."""
        self._market = MarketCollector(board)
        Info("feedworth_build", "What this process runs.", registry=registry).info(
            {"version": version("feedworth"), "role": role, "engine": engine}
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        lag = GaugeMetricFamily(
            "feedworth_consumer_lag_records",
            "Committed records that this worker has yet to fold.",
            labels=["topic", "partition"],
        )
        for (topic, partition), records in self.lag.items():
            lag.add_metric([topic, str(partition)], records)
        yield lag
        yield GaugeMetricFamily(
            "feedworth_checkpoint_timestamp_seconds",
            "The latest time up to which all that this worker had folded is in checkpoints.",
            value=self.checkpoint_time,
        )
        yield GaugeMetricFamily(
            "feedworth_aggregator_active", "1 if this process publishes the results.", value=self.active
        )
        if self.active:
            yield from self._market.collect()
