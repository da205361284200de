"""What a command is pointed at: `rollout/NAME`, `benchmark/NAME`, or a folder of artifacts in a store."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rollyard.client.connection import Connection, connect, open_store
from rollyard.formats.benchmark import PLAN
from rollyard.kube.client import BENCHMARKS, ROLLOUTS, Object
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.errors import RollyardError

KindName = Literal["rollout", "benchmark"]

KINDS = {"rollout": ROLLOUTS, "benchmark": BENCHMARKS}
_SPELLINGS: dict[str, KindName] = {
    **dict.fromkeys(("rollout", "rollouts", "rly"), "rollout"),
    **dict.fromkeys(("benchmark", "benchmarks", "ryb"), "benchmark"),
}
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


class NotStarted(RollyardError):
    """The operator has not given a resource its folder yet."""


class NotARun(RollyardError):
    """A URI names no Benchmark's folder and no rollout's."""


@dataclass(frozen=True)
class Target:
    kind: KindName
    uri: str  # its `status.artifacts`
    store: Store
    resource: Object | None = None  # None if it was given as a URI, or has been deleted


def parse(text: str, default: KindName | None = None) -> tuple[KindName, str]:
    """Reads KIND/NAME in any of kubectl's spellings. A bare NAME is of the `default` kind."""
    spelling, slash, name = text.rpartition("/")
    kind = _SPELLINGS.get(spelling.lower().partition(".")[0]) if slash else default
    if kind is None or not _NAME.fullmatch(name):
        raise RollyardError(f"cannot tell what {text!r} names: write rollout/NAME or benchmark/NAME")
    return kind, name


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise RollyardError(
            f"{name!r} cannot name a resource: use up to 253 lowercase letters, digits, dashes and dots"
        )


async def fetch(connection: Connection, kind: KindName, name: str) -> Object:
    check_name(name)
    resource = await connection.kube.get(KINDS[kind], connection.namespace, name)
    if resource is None:
        raise RollyardError(
            f"there is no {kind}/{name} in namespace {connection.namespace}: `rollyard status` lists them"
        )
    return resource


async def resolve(connection: Connection, text: str, default: KindName | None = None) -> Target:
    if "://" in text:
        return await from_uri(connection.store_for(text), text)
    kind, name = parse(text, default)
    resource = await connection.kube.get(KINDS[kind], connection.namespace, name)
    if resource is None:
        return await _deleted(connection, kind, name)
    status = resource.get("status") or {}
    if not status.get("artifacts"):
        reason = status.get("message") or "the operator has not seen it"
        raise NotStarted(f"{kind}/{name} has no artifacts yet: {reason}")
    return Target(kind, status["artifacts"], connection.store, resource)


@contextlib.asynccontextmanager
async def open_target(
    text: str, namespace: str | None = None, context: str | None = None, default: KindName | None = None
) -> AsyncIterator[Target]:
    """Connects to what the target needs. A URI needs no cluster."""
    if "://" in text:
        async with open_store(text, namespace, context) as store:
            yield await from_uri(store, text)
    else:
        parse(text, default)  # a typing error should not wait for the cluster
        async with connect(namespace, context) as connection:
            yield await resolve(connection, text, default)


@contextlib.asynccontextmanager
async def open_targets(
    texts: Sequence[str], namespace: str | None = None, context: str | None = None
) -> AsyncIterator[list[Target]]:
    """As `open_target`, for Benchmarks by default. Targets share their connection and stores."""
    async with contextlib.AsyncExitStack() as stack:
        connection: Connection | None = None
        stores: dict[str, Store] = {}
        found = []
        for text in texts:
            if "://" in text:
                if (bucket := "/".join(text.split("/")[:3])) not in stores:
                    stores[bucket] = await stack.enter_async_context(open_store(text, namespace, context))
                found.append(await from_uri(stores[bucket], text))
            else:
                parse(text, "benchmark")
                connection = connection or await stack.enter_async_context(connect(namespace, context))
                found.append(await resolve(connection, text, "benchmark"))
        yield found


async def from_uri(store: Store, text: str) -> Target:
    uri = text.rstrip("/").removesuffix(f"/{layout.RESULT}").removesuffix(f"/{PLAN}")
    if await store.exists(layout.join(uri, PLAN)):
        return Target("benchmark", uri, store)
    if await store.exists(layout.Artifacts(uri).result) or "attempt-1" in await store.folders(uri):
        return Target("rollout", uri, store)
    raise NotARun(f"{uri} holds no {layout.RESULT} and no {PLAN}: give a `status.artifacts` folder")


async def _deleted(connection: Connection, kind: KindName, name: str) -> Target:
    """Artifacts outlive their resource, in a folder named after it."""
    parent = layout.join(connection.tenant.store.url, f"{kind}s", connection.namespace)
    folders = await connection.store.folders(parent)
    uris = sorted(layout.join(parent, folder) for folder in folders if folder.rpartition("-")[0] == name)
    if len(uris) == 1:
        return Target(kind, uris[0], connection.store)
    advice = (
        f"give one of its earlier runs: {', '.join(uris[:10])}" if uris else "`rollyard status` lists them"
    )
    raise RollyardError(f"there is no {kind}/{name} in namespace {connection.namespace}: {advice}")
