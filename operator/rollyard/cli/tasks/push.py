"""rollyard tasks push"""

import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.options import Format
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.tasks import shared
from rollyard.formats.codec import Message
from rollyard.storage.layout import is_under
from rollyard.storage.store import Store
from rollyard.tasks import datasets, folders, listing
from rollyard.tasks.listing import ListedTask, Readiness
from rollyard.util.disk_map import DiskMap
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted, listed


class PushSummary(Message, kw_only=True):
    """What `-o json` prints, beside `tasks`."""

    uri: str
    uploaded: int = 0
    removed: list[str] = []
    replaced: list[str] = []
    earlier_digests: dict[str, str] = {}  # of both, which still resolve


@dataclass(frozen=True)
class PushDestination:
    """Where the options say that the dataset goes."""

    uri: str | None
    store_options: dict[str, str] | None  # not None: there is no cluster to ask
    namespace: str | None
    context: str | None

    @contextlib.asynccontextmanager
    async def open(self, folder: Path) -> AsyncIterator[tuple[Store, str]]:
        if self.uri and (self.store_options is not None or self.uri.startswith("file://")):
            yield Store(self.store_options), self.uri
            return
        from rollyard.client import connection  # the Kubernetes client is slow to import

        if self.uri:
            async with connection.open_store(self.uri, self.namespace, self.context) as store:
                yield store, self.uri
        else:
            async with connection.connect(self.namespace, self.context) as cluster:
                name = re.sub(r"[^\w.-]+", "-", folder.resolve().name, flags=re.ASCII).strip(".-")
                yield cluster.store, cluster.dataset_uri(name or "tasks")


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A task, or a folder with tasks at any depth.")
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="URI", help="The default is the namespace's first dataset prefix and DIR's name."
        ),
    ] = None,
    merge: Annotated[bool, typer.Option("--merge", help="Keep the dataset's tasks that DIR lacks.")] = False,
    overwrite: shared.OverwriteDataset = False,
    direct: Annotated[
        bool, typer.Option("--direct", help="Use no cluster: the store's keys are in this environment.")
    ] = False,
    store_option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Such as endpoint or region. It implies --direct."),
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Uploads at a time.")] = 16,
    env: shared.Env = None,
    no_host_env: shared.NoHostEnv = False,
    strict: shared.Strict = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    output: options.Output = Format.TEXT,
) -> None:
    """Write tasks to object storage as a dataset. Earlier versions stay available by their digests."""
    if (direct or store_option) and not to:
        raise RollyardError("without a cluster there is no default dataset: pass --to URI")
    if to and not is_under(to, to):
        raise RollyardError(
            f"--to {to}: write s3://BUCKET/PATH, gs://, az:// or file:///, without . .. % ? #"
        )
    if not all("=" in each for each in store_option or []):
        raise RollyardError("--store-option takes KEY=VALUE, such as endpoint=http://127.0.0.1:8333")
    store_options = dict(each.split("=", 1) for each in store_option or [])
    destination = PushDestination(to, store_options if direct or store_options else None, namespace, context)
    total, variables = sum(1 for _ in folders.find(folder)), shared.variables(env, no_host_env)
    pushed: DiskMap[ListedTask] = DiskMap()
    locator, numbers = folders.locator(folder, itertools.islice(folders.find(folder), 1)), itertools.count(1)
    policy = datasets.PushPolicy(locator, merge=merge, overwrite=overwrite)

    async def push(progress: ProgressDisplay) -> PushSummary:
        async with destination.open(folder) as (store, uri):
            summary = PushSummary(uri=uri.rstrip("/"))

            def on_task(done: datasets.Pushed) -> None:
                pushed[done.row.name] = listing.listed(done.row, done.warnings)
                summary.uploaded += done.uploaded
                progress.show(f"pushed {next(numbers):,} of {total:,} tasks")

            change = await datasets.push(
                store,
                uri,
                folder,
                variables=variables,
                policy=policy,
                concurrency=concurrency,
                on_task=on_task,
            )
        summary.removed, summary.replaced = list(change.removed), list(change.replaced)
        summary.earlier_digests = change.removed | change.replaced
        return summary

    with ProgressDisplay() as progress:
        summary = run_command(push(progress))
    _report(summary, pushed.values(), folder, output)
    if all(task.reason for task in pushed.values()):
        raise RollyardError(f"no task of {folder} can run")
    if strict and any(task.status != Readiness.READY for task in pushed.values()):
        raise typer.Exit(Exit.ERROR)


def _report(summary: PushSummary, tasks: Collection[ListedTask], folder: Path, output: Format) -> None:
    warnings = shared.grouped("warning", ((task.name, each) for task in tasks for each in task.warnings))
    refused = [(task.name, task.reason) for task in tasks if task.reason]
    for line in (*warnings, *shared.grouped("not pushed", refused)):
        printing.note(line)
    if summary.removed:
        printing.note(
            f"no longer in the dataset (--merge keeps such tasks): {listed(summary.removed, shared.NAMED)}"
        )
    if summary.replaced:
        printing.note(f"replaced by a new version: {listed(summary.replaced, shared.NAMED)}")
    if lacking := [task.name for task in tasks if task.status == Readiness.NEEDS_IMAGE]:
        printing.note(shared.lacking_images(lacking, folder))
    if output == Format.JSON:
        printing.print_json_with("tasks", tasks, summary)
        return
    good = len(tasks) - len(refused)
    parts = (
        f"{summary.uploaded:,} uploaded, {good - summary.uploaded:,} already there, {len(refused):,} refused"
    )
    print(printing.plain(f"Pushed {counted(good, 'task')} to {summary.uri} ({parts})"))
