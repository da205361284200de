"""Prometheus metrics."""

from collections import Counter as Tally
from collections.abc import Iterable
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from rollyard.formats.outcomes import RULES, Retry
from rollyard.formats.result import Result
from rollyard.kube.client import Object

_PHASES = ("Pending", "Running", "Succeeded", "Failed", "Cancelled")
_KINDS = ("Rollout", "Benchmark")
_ERROR_REASONS = ("api", "store", "bug")
_BUCKETS = (0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200)


class Metrics:
    """The operator's series, in a registry of their own."""

    def __init__(self, namespaces: Iterable[str]) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"rollyard_{name}_total", text, labels, registry=registry)

        self._ended = counter("rollouts", "Rollouts that have ended.", "namespace", "outcome", "cause")
        self._tokens = counter("tokens", "Tokens of the attempts that counted.", "namespace", "direction")
        self.retried = counter("attempts_retried", "Attempts that were retried.", "namespace", "outcome")
        self.errors = counter("reconcile_errors", "Reconciles that failed.", "kind", "reason")
        self.watch_restarts = counter("watch_restarts", "Times that the watches ended or fell silent.")
        self._present = Gauge(
            "rollyard_rollouts_present", "Rollouts present.", ("namespace", "phase"), registry=registry
        )
        self.queue_depth = Gauge(
            "rollyard_queue_depth", "Objects waiting to be reconciled.", registry=registry
        )
        self.leader = Gauge("rollyard_leader", "1 while this replica holds the Lease.", registry=registry)
        self._phases = Histogram(
            "rollyard_phase_seconds",
            "Where a rollout's time went.",
            ("phase",),
            buckets=_BUCKETS,
            registry=registry,
        )
        self.reconciles = Histogram(
            "rollyard_reconcile_seconds", "Time in a reconcile.", ("kind",), registry=registry
        )
        # A series that first appears at 1 is invisible to rate(), so each starts at 0.
        for kind, reason in product(_KINDS, _ERROR_REASONS):
            self.errors.labels(kind, reason)
        for namespace in namespaces:
            for direction in ("input", "output"):
                self._tokens.labels(namespace, direction)
            for outcome, rule in RULES.items():
                self._ended.labels(namespace, outcome, rule.cause)
                if rule.retry != Retry.NO:
                    self.retried.labels(namespace, outcome)

    def ended(self, result: Result) -> None:
        self._ended.labels(result.namespace, result.outcome, result.cause).inc()
        self._tokens.labels(result.namespace, "input").inc(max(result.usage.input_tokens or 0, 0))
        self._tokens.labels(result.namespace, "output").inc(max(result.usage.output_tokens or 0, 0))
        for phase, seconds in result.timings.items():
            self._phases.labels(phase).observe(seconds)

    def count(self, namespace: str, rollouts: Iterable[Object]) -> None:
        tally = Tally(rollout["status"].get("phase", "Pending") for rollout in rollouts)
        for phase in _PHASES:
            self._present.labels(namespace, phase).set(tally[phase])
