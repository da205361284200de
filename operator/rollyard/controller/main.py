"""The operator's life: stand by, lead, and hand over."""

import asyncio
import gc
import logging
import os
import signal
import socket
from collections.abc import Mapping

from rollyard import __version__
from rollyard.api.settings import Settings
from rollyard.controller import uninstall
from rollyard.controller.dispatch import Dispatcher
from rollyard.controller.pods import builds, image_check, network_check
from rollyard.controller.runtime import health, watching
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.kopf_watch import run_watches
from rollyard.controller.runtime.leader import Lease
from rollyard.kube.client import Kube
from rollyard.util.concurrency import first_of
from rollyard.util.errors import RollyardError

log = logging.getLogger(__name__)

WORKERS = 32

_ALLOCATIONS_PER_COLLECTION = 20_000  # Python 3.11 has 700
_STUCK_SECONDS = 600
_UNINSTALL_TIMEOUT = 75
_HOME_GONE_TIMEOUT = 10  # well within the pod's grace period


class Operator:
    """One replica. If any of its parts ends, so does the process, and the kubelet starts it again."""

    def __init__(self, context: Context, identity: str, watches: watching.Watches = run_watches) -> None:
        self._context, self._watches = context, watches
        settings = context.settings
        self._lease = Lease(context.kube, settings.operator_namespace, settings.operator_name, identity)
        self._stopping = asyncio.Event()
        self.ready = False

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> None:
        context = self._context
        log.info("rollyard %s serves %s", __version__, ", ".join(context.tenants))
        if context.uninstalling:
            await uninstall.stop_operator(context)
        await watching.check_access(context)
        self.ready = True  # a standby is ready too, or a rolling upgrade would wait for ever
        try:
            await first_of(self._lease.acquire(), self._stopping.wait())
            if not self._stopping.is_set():
                context.metrics.leader.set(1)
                watch = watching.watch(context, self._watches)
                await first_of(self._lease.hold(), watch, context.events.send(), self._lead())
        finally:
            await self._lease.release()
        log.info("stopped")

    async def _lead(self) -> None:
        context = self._context
        await watching.relist(context)
        await network_check.delete_old_probes(context)
        await image_check.delete_old_probes(context)
        dispatch = Dispatcher(context)
        workers = (context.queue.work(dispatch) for _ in range(WORKERS))
        await first_of(
            self._until_done(), self._fail_when_stuck(), builds.delete_abandoned(context), *workers
        )
        if context.uninstalling:
            await uninstall.release_all(context)

    async def _fail_when_stuck(self) -> None:
        await self._context.queue.until_stuck(_STUCK_SECONDS)
        raise RollyardError(f"no reconcile could begin for {_STUCK_SECONDS}s, so the operator starts afresh")

    async def _until_done(self) -> None:
        if self._context.uninstalling:
            await uninstall.drain(self._context, _UNINSTALL_TIMEOUT)
            return
        await self._stopping.wait()
        if await uninstall.home_is_going(self._context):
            await uninstall.drain(self._context, _HOME_GONE_TIMEOUT)


def collect_rarely() -> None:
    """Has the garbage collector run less often. The cache is many long-lived objects with no cycles."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


async def run(
    settings: Settings, store_options: Mapping[str, str], *, host: str | None, port: int, uninstalling: bool
) -> None:
    """Runs the operator until it is told to stop, or has finished an uninstall."""
    collect_rarely()
    async with await Kube.connect() as kube:
        context = Context(kube, settings, store_options)
        if pod_ip := os.environ.get("POD_IP"):
            context.address = pod_ip, port
        context.uninstalling = uninstalling
        # A restarted container keeps its pod's name, and so takes its own Lease back at once.
        operator = Operator(context, os.environ.get("POD_NAME") or f"{socket.gethostname()}-{os.getpid()}")
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, operator.stop)
        async with health.serve(context, host, port, lambda: operator.ready):
            await operator.run()
