"""Keeps the cache fresh: watches that are restarted when they end or fall silent, and relists behind them.

A watch is silent if it reports nothing for a while after a write of ours, or a relist, has shown a change.
"""

import asyncio
import functools
import logging
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NoReturn

from rollyard.api import names
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.kopf_watch import Deliver, run_watches
from rollyard.kube.client import AGENT_SPECS, BENCHMARKS, PODS, ROLLOUTS, Kind, KubeError, Object
from rollyard.util.concurrency import first_of
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry

log = logging.getLogger(__name__)

Watches = Callable[[list[str], Mapping[Kind, str], Deliver], Coroutine[Any, Any, None]]

_SELECTORS = {AGENT_SPECS: "", PODS: names.ROLE_LABEL, ROLLOUTS: "", BENCHMARKS: ""}
_FIRST_RELIST_SECONDS = 20  # soon, for what was deleted between our list and the start of a watch
_RELIST_SECONDS = 60, 300  # the longer, the more objects there are to list
_RELIST_SECONDS_PER_OBJECT = 0.05
_SILENCE_SECONDS = 60
_RESTART_SECONDS = 2


async def watch(context: Context, watches: Watches = run_watches) -> NoReturn:
    """Feeds the cache for as long as it runs."""

    def deliver(kind: Kind, event: Object) -> None:
        (context.cache.remove if event["type"] == "DELETED" else context.cache.put)(kind, event["object"])
        context.unwatched.pop((kind, event["object"]["metadata"]["namespace"]), None)

    while True:
        context.unwatched.clear()
        try:
            running = watches(list(context.tenants), _SELECTORS, deliver)
            await first_of(running, _fail_on_silence(context), _keep_relisting(context))
            log.warning("the watches ended, and will be restarted")
        except Exception as error:  # noqa: BLE001 - kopf passes on whatever ended a watch
            log.warning("the watches failed, and will be restarted: %s", error)
        context.metrics.watch_restarts.inc()
        await asyncio.sleep(_RESTART_SECONDS)
        await _try_relist(context)  # so that the work goes on even if no watch ever lasts


async def check_access(context: Context) -> None:
    """Fails unless the CRDs are installed. It retries briefly, since a chart's CRDs take effect late."""
    for kind in _SELECTORS:
        path = kind.path(next(iter(context.tenants)))
        ask = functools.partial(context.kube.request, "GET", path, params={"limit": "1"})
        try:
            await retry(
                ask, when=lambda error: isinstance(error, KubeError) and error.status == 404, seconds=5
            )
        except KubeError as error:
            if error.status == 404:
                raise RollyardError(
                    "the CRDs are not installed: run `rollyard crds | kubectl apply --server-side -f -`"
                ) from error
            if error.status != 403:  # `relist` says so for each namespace
                raise


async def relist(context: Context) -> None:
    """Brings the cache up to date by plain lists, deletions included."""
    for namespace in context.tenants:
        try:
            for kind, labels in _SELECTORS.items():
                uids, version = [], "0"
                async for page in context.kube.pages(kind, namespace, labels):
                    version = page["metadata"]["resourceVersion"]
                    for item in page["items"]:
                        uids.append(item["metadata"]["uid"])
                        context.cache.put(kind, item)
                context.cache.retain(kind, namespace, uids, version)
        except KubeError as error:
            if error.status != 403:
                raise
            # A deleted namespace takes our Role with it. That must not stop the work in the others.
            log.warning("cannot serve namespace %s: %s", namespace, error)


async def _try_relist(context: Context) -> None:
    try:
        await relist(context)
    except KubeError as error:
        log.warning("cannot relist: %s", error)


async def _keep_relisting(context: Context) -> NoReturn:
    await asyncio.sleep(_FIRST_RELIST_SECONDS)
    while True:
        await _try_relist(context)
        least, most = _RELIST_SECONDS
        await asyncio.sleep(min(max(len(context.cache) * _RELIST_SECONDS_PER_OBJECT, least), most))


async def _fail_on_silence(context: Context) -> NoReturn:
    while True:
        await asyncio.sleep(5)
        for (kind, namespace), since in context.unwatched.items():
            if context.now() - since > _SILENCE_SECONDS:
                raise RollyardError(f"the watch of {kind.plural} in {namespace} has missed a change")
