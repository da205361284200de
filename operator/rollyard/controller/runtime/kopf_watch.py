"""kopf's watches, on a thread and a loop of their own, where kopf cannot take over our signals and tasks.

Only `on.event` is used. kopf's other handlers write to every object, and its index starts in quadratic time.
"""

import asyncio
import concurrent.futures
import contextlib
import itertools
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import kopf

from rollyard.controller.runtime.cache import trimmed
from rollyard.kube.client import Kind, Kube, Object

Deliver = Callable[[Kind, Object], None]

_STOP_SECONDS = 5


class _EndlessBackoffs:
    """Pauses that never run out. kopf stops when they do, and one deleted namespace would use them up."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain((1, 1, 2, 3, 5), itertools.repeat(10))


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """Skips the two copies of each object for a diff that `on.event` never gets: a fifth of our CPU."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


async def run_watches(namespaces: list[str], selectors: Mapping[Kind, str], deliver: Deliver) -> None:
    """Hands each event to `deliver`, on the caller's loop, until a watch fails or the call is cancelled."""
    loop, stop = asyncio.get_running_loop(), threading.Event()
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()
    ended.set_running_or_notify_cancel()

    def hand_over(kind: Kind, event: Object) -> None:
        if not stop.is_set():
            # Trimmed here, since events pile up while the reconcilers are busy.
            slim = {"type": event["type"], "object": trimmed(kind, event["object"])}
            loop.call_soon_threadsafe(deliver, kind, slim)

    async def operate() -> None:
        try:
            async with contextlib.AsyncExitStack() as sessions:
                try:
                    roots = await _spawn(sessions, namespaces, selectors, hand_over, stop)
                    done, _ = await asyncio.wait(roots, return_when=asyncio.FIRST_COMPLETED)
                    await asyncio.gather(*(task for task in done if not task.cancelled()))
                finally:
                    stop.set()  # kopf has a thread that waits for this, and its loop cannot close without it
                    await _cancel_all_others()
        except Exception as error:  # noqa: BLE001 - it is raised again in the caller's thread
            ended.set_exception(error)
        else:
            ended.set_result(None)

    # A daemon, so that a watch that will not stop cannot keep the process from exiting.
    thread = threading.Thread(target=lambda: asyncio.run(operate()), name="kopf", daemon=True)
    thread.start()
    try:
        await asyncio.wrap_future(ended)
    finally:
        stop.set()
        await asyncio.to_thread(thread.join, _STOP_SECONDS)


async def _cancel_all_others() -> None:
    """Ends every other task of this loop.

    kopf's own shutdown cancels each once, and waits for ever if a watch that was connecting ignores that.
    """
    while others := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in others:
            task.cancel()
        await asyncio.wait([asyncio.gather(*others, return_exceptions=True)], timeout=0.1)


async def _spawn(
    sessions: contextlib.AsyncExitStack,
    namespaces: list[str],
    selectors: Mapping[Kind, str],
    deliver: Deliver,
    stop: threading.Event,
) -> Collection[asyncio.Task[Any]]:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need the right to watch every namespace and CRD
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.queueing.idle_timeout = 1
    settings.networking.error_backoffs = _EndlessBackoffs()
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 660
    settings.watching.chunk_size = 500  # or a long first list would look like silence

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        kube = await sessions.enter_async_context(await Kube.connect())
        return kopf.AiohttpSession(server=kube.configuration.host, aiohttp_session=kube.session)

    def feed(kind: Kind) -> None:
        @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)
        async def changed(event: Any, **_: Any) -> None:
            deliver(kind, event)

    for kind, labels in selectors.items():
        feed(kind)
        if labels:
            settings.watching.label_selectors[kind.api_version, kind.plural] = labels
    return await kopf.spawn_tasks(
        registry=registry, settings=settings, standalone=True, namespaces=namespaces, stop_flag=stop
    )
