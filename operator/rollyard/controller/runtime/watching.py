"""Keeps the cache fresh: kopf's watches, and a relist for what they miss.

Only `on.event` is used. kopf's other handlers write to every object, and its index starts in quadratic time.
"""

import asyncio
import itertools
import logging
import threading
from collections.abc import Callable, Iterator
from typing import Any

import kopf

from rollyard.api import names
from rollyard.controller.runtime.context import Context
from rollyard.kube.client import AGENT_SPECS, BENCHMARKS, PODS, ROLLOUTS, Kind, Kube, KubeError
from rollyard.util.errors import RollyardError

log = logging.getLogger(__name__)

_SELECTORS = {AGENT_SPECS: "", PODS: names.ROLE_LABEL, ROLLOUTS: "", BENCHMARKS: ""}
_FIRST_RELIST = 20  # soon, for what was deleted between our list and the start of kopf's watch
_RELIST_EVERY = 300


class _Patience:
    """kopf stops when its backoffs run out, and one deleted namespace would use them up."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain((1, 1, 2, 3, 5), itertools.repeat(10))


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf copies each object twice for a diff that `on.event` never gets: a fifth of the operator's CPU."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


async def watch(context: Context) -> None:
    """kopf gets a thread and a loop of its own, or it would take over the signals and every task."""
    loop, stop = asyncio.get_running_loop(), threading.Event()

    def deliver(kind: Kind, event: Any) -> None:
        apply = context.cache.remove if event["type"] == "DELETED" else context.cache.put
        loop.call_soon_threadsafe(apply, kind, event["object"])

    try:
        await asyncio.to_thread(lambda: asyncio.run(_run_kopf(list(context.tenants), deliver, stop)))
    finally:
        stop.set()
    raise RollyardError("the watches stopped")


async def _run_kopf(
    namespaces: list[str], deliver: Callable[[Kind, Any], None], stop: threading.Event
) -> None:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need the right to watch every namespace and CRD
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.queueing.idle_timeout = 1
    settings.networking.error_backoffs = _Patience()
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 660

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        kube = await Kube.connect()
        return kopf.AiohttpSession(server=kube.configuration.host, aiohttp_session=kube.session)

    def feed(kind: Kind) -> None:
        @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)
        async def changed(event: Any, **_: Any) -> None:
            deliver(kind, event)

    for kind, labels in _SELECTORS.items():
        feed(kind)
        if labels:
            settings.watching.label_selectors[kind.api_version, kind.plural] = labels
    await kopf.operator(
        registry=registry, settings=settings, standalone=True, namespaces=namespaces, stop_flag=stop
    )


async def check_access(context: Context) -> None:
    """Waits a little, since a chart's CRDs take effect a moment after its pods may start."""
    for kind in _SELECTORS:
        for tries_left in reversed(range(10)):
            try:
                await context.kube.request(
                    "GET", kind.path(next(iter(context.tenants))), params={"limit": "1"}
                )
                break
            except KubeError as error:
                if error.status == 403:
                    break  # `relist` says so for each namespace
                if error.status != 404:
                    raise
                if not tries_left:
                    raise RollyardError(
                        "the CRDs are not installed: run `rollyard crds | kubectl apply --server-side -f -`"
                    ) from error
                await asyncio.sleep(0.5)


async def relist(context: Context) -> None:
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


async def keep_relisting(context: Context) -> None:
    await asyncio.sleep(_FIRST_RELIST)
    while True:
        try:
            await relist(context)
        except KubeError as error:
            log.warning("cannot relist: %s", error)
        await asyncio.sleep(_RELIST_EVERY)
