"""Hands each key to its reconciler. One object's failure, even a bug, never stops the others."""

import logging

from rollyard.controller.benchmark.reconciler import BenchmarkReconciler
from rollyard.controller.rollout.reconciler import RolloutReconciler
from rollyard.controller.runtime.context import Context, Key
from rollyard.controller.runtime.queue import Again
from rollyard.formats.codec import FormatError
from rollyard.kube.client import KubeError
from rollyard.storage.store import StoreError

log = logging.getLogger(__name__)


class Dispatcher:
    """The work queue's handler. It logs and counts a failure, and has the queue try again."""

    def __init__(self, context: Context) -> None:
        self._metrics = context.metrics
        self._reconcilers = {
            "Rollout": RolloutReconciler(context).reconcile,
            "Benchmark": BenchmarkReconciler(context).reconcile,
        }

    async def __call__(self, key: Key) -> float | None:
        subject = {"subject": key._asdict()}
        try:
            with self._metrics.reconciles.labels(key.kind).time():
                return await self._reconcilers[key.kind](key.namespace, key.name)
        except (KubeError, StoreError, FormatError) as error:
            # A conflict, or an object that has just gone, only means that the cache is a step behind.
            if not (isinstance(error, KubeError) and error.status in (404, 409)):
                self._metrics.errors.labels(
                    key.kind, "api" if isinstance(error, KubeError) else "store"
                ).inc()
                log.warning("%s", error, extra=subject)
            raise Again from error
        except Exception as error:
            self._metrics.errors.labels(key.kind, "bug").inc()
            log.exception("the reconciler failed", extra=subject)
            raise Again from error
