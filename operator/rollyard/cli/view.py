"""rollyard view: the report, served from the store on loopback."""

import asyncio
import contextlib
import webbrowser
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import run_command
from rollyard.cli.progress import ProgressDisplay
from rollyard.client import targets
from rollyard.client.connection import connect, open_store
from rollyard.reports.viewer.catalog import Catalog, Shelf, namespace_shelves, shelves_in
from rollyard.reports.viewer.run import index_folder
from rollyard.reports.viewer.server import Viewer, serving
from rollyard.storage.store import Store
from rollyard.util.errors import RollyardError


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...",
            help="benchmark/NAME, rollout/NAME, or the URI of a run or of a folder of runs. "
            "The default is every run of the namespace.",
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The default is the first that is free, from 8470.")
    ] = None,
    browser: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Browse runs, their reports and every rollout, read from the store as you go. Ctrl-C ends it.

    It prints its address, and answers only this machine. A run that is still going updates by itself.
    """

    async def view() -> None:
        async with contextlib.AsyncExitStack() as stack:
            shelves, runs, place = await _open(names or [], namespace, context, stack)
            catalog = Catalog(shelves, index_folder())
            places = [catalog.add(run.store, run.uri, is_benchmark=run.kind == "benchmark") for run in runs]
            viewer = await stack.enter_async_context(serving(catalog, place, port))
            url = f"{viewer.url}/"
            if len(places) == 1 and not shelves:
                url = viewer.url + places[0].url + ("" if places[0].is_benchmark else "#t0-a0-n0")
            print(url, flush=True)
            printing.note(f"Serving {place}. Ctrl-C ends it.")
            if browser and not await asyncio.to_thread(webbrowser.open, url):
                printing.note("No browser was found: open the address yourself.")
            await _show_indexing(viewer)

    run_command(view())


async def _open(
    names: list[str], namespace: str | None, context: str | None, stack: contextlib.AsyncExitStack
) -> tuple[list[Shelf], list[targets.Target], str]:
    """The folders of runs and the single runs that are meant, and a few words for them all."""
    if not names:
        connection = await stack.enter_async_context(connect(namespace, context))
        shelves = namespace_shelves(connection.store, connection.tenant.store.url, connection.namespace)
        return shelves, [], f"the runs of namespace {connection.namespace}"
    shelves = []
    named = [name for name in names if "://" not in name]
    runs = await stack.enter_async_context(targets.open_targets(named, namespace, context))
    for uri in (name for name in names if "://" in name):
        store = await stack.enter_async_context(open_store(uri, namespace, context))
        try:
            runs.append(await targets.from_uri(store, uri))
        except targets.NotARun:
            shelves += await _shelves(store, uri)
    return shelves, runs, ", ".join(names)


async def _shelves(store: Store, uri: str) -> list[Shelf]:
    shelves = await shelves_in(store, uri)
    if not any([await store.folders(shelf.uri) for shelf in shelves]):
        raise RollyardError(f"{uri} holds no run: give a `status.artifacts` folder, or a folder above some")
    return shelves


async def _show_indexing(viewer: Viewer) -> None:
    def unread() -> list[tuple[str, int, int]]:
        runs = [(run.plan.name, *run.progress) for run in viewer.pages.indexing]
        return [(name, done, total) for name, done, total in runs if total - done > 100]

    while True:
        await asyncio.sleep(0.5)
        if unread():
            with ProgressDisplay() as display:
                while runs := unread():
                    name, done, total = runs[0]
                    display.show(f"indexing {name}: {done:,}/{total:,} results", done, total)
                    await asyncio.sleep(0.2)
