"""Liveness, readiness and metrics."""

import contextlib
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from rollyard.controller.runtime.context import Context
from rollyard.kube.client import ROLLOUTS
from rollyard.util.errors import RollyardError


@contextlib.asynccontextmanager
async def serve(
    context: Context, host: str | None, port: int, ready: Callable[[], bool]
) -> AsyncIterator[None]:
    """Serves /healthz, /readyz and /metrics while the block runs."""

    async def healthz(_: web.Request) -> web.Response:
        # A part that ends is restarted or ends the process, so this need only show that the loop turns.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if ready() else web.Response(status=503, text="not ready\n")

    async def metrics(_: web.Request) -> web.Response:
        context.metrics.queue_depth.set(len(context.queue))
        for namespace in context.tenants:
            context.metrics.count(namespace, context.cache.all(ROLLOUTS, namespace))
        body = generate_latest(context.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise RollyardError(
                f"cannot listen on port {port} ({error.strerror}): choose another with --port"
            ) from error
        yield
    finally:
        await runner.cleanup()
