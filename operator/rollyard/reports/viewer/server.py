"""The viewer's addresses, and its life on loopback."""

import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from aiohttp import web

from rollyard.reports.viewer.catalog import Catalog
from rollyard.reports.viewer.guard import Handler, add_headers, guard
from rollyard.reports.viewer.pages import Pages, html, is_update, notice
from rollyard.reports.viewer.records import Records
from rollyard.storage.store import NotFound, StoreError
from rollyard.util.errors import RollyardError

HOST = "127.0.0.1"
_PORTS = range(8470, 8490)  # the same one each time if it is free, so that a bookmark keeps working


class Viewer(NamedTuple):
    """A viewer that is listening."""

    url: str
    pages: Pages


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """An error that is meant for a person becomes a page, or a line for the script that asked."""
    try:
        return await handler(request)
    except RollyardError as error:
        status = 404 if isinstance(error, NotFound) else 502 if isinstance(error, StoreError) else 400
        if is_update(request) or "text/html" not in request.headers.get("Accept", ""):
            return web.Response(text=str(error), status=status)
        return html(request, notice("This cannot be shown", str(error)), status)


def _application(pages: Pages, records: Records) -> web.Application:
    app = web.Application(middlewares=[guard, _errors])
    app.on_response_prepare.append(add_headers)
    attempt = "/run/{run}/slots/{slot}/{attempt:[0-9]{1,9}}"
    routes: dict[str, Handler] = {
        "/": pages.runs,
        "/several": pages.several,
        "/pair": pages.pair,
        "/run/{run}": pages.report,
        "/run/{run}/search": records.search,
        "/run/{run}/slots/{slot}": records.slot,
        f"{attempt}/transcript": records.transcript,
        f"{attempt}/evidence": records.evidence,
        f"{attempt}/files": records.files,
        f"{attempt}/preview": records.preview,
        f"{attempt}/file": records.file,
    }
    app.add_routes(web.get(path, handler, allow_head=False) for path, handler in routes.items())
    return app


@contextlib.asynccontextmanager
async def serving(catalog: Catalog, place: str, port: int | None = None) -> AsyncIterator[Viewer]:
    """Listens until the block ends. `place` says, above the list, where the runs are."""
    pages = Pages(catalog, place)
    runner = web.AppRunner(_application(pages, Records(catalog)), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await _listen(runner, [*_PORTS, 0] if port is None else [port])
        yield Viewer(f"http://{HOST}:{runner.addresses[0][1]}", pages)
    finally:
        await runner.cleanup()
        await pages.jobs.stop()


async def _listen(runner: web.AppRunner, ports: list[int]) -> None:
    for port in ports:
        site = web.TCPSite(runner, HOST, port)
        try:
            await site.start()
            return
        except OSError as error:
            await site.stop()
            if port == ports[-1]:
                raise RollyardError(
                    f"cannot listen on port {port} ({error.strerror}): choose another --port"
                ) from error
