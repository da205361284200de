"""One namespace of one cluster, and the store that the cluster says belongs to it."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from pydantic import ValidationError

from rollyard.api.base import explain
from rollyard.api.names import TENANT_CONFIG_MAP, TENANT_KEY
from rollyard.api.settings import Tenant
from rollyard.client.stores import (
    NoKeys,
    environment_reaches,
    open_tenant_store,
    variables_for,
)
from rollyard.kube.client import CONFIG_MAPS, Kube, KubeError
from rollyard.storage import layout
from rollyard.storage.store import Store, is_outage
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry

T = TypeVar("T")

RETRY_FOR = 600  # seconds
# A caller who gathers the samples of a whole batch would otherwise open a connection for each.
_CALLS_AT_ONCE = 64

log = logging.getLogger("rollyard.client")


class Connection:
    """The API server and the store. A store that cannot be opened is an error only for those who use it."""

    def __init__(
        self, kube: Kube, tenant: Tenant, store: Store | NoKeys, retry_for: float = RETRY_FOR
    ) -> None:
        self.kube, self.tenant, self.namespace = kube, tenant, tenant.name
        self.retry_for = retry_for
        self.address: tuple[str, str | None, str | None] = self.namespace, None, None  # as `connect` takes it
        self.closed = False
        self._store = store
        self._turns = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def retried(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeats a call for `retry_for` seconds while the API server or the store is away.

        A refusal is raised at once. `call` must be safe to repeat, and must not itself call this.
        """

        async def once() -> T:
            async with self._turns:
                return await call()

        def announce(error: BaseException, count: int) -> None:
            if count == 1:
                log.warning("%s; trying again for up to %.0f s", error, self.retry_for)

        return await retry(once, when=may_pass, seconds=self.retry_for, announce=announce)

    @property
    def store(self) -> Store:
        if isinstance(self._store, NoKeys):
            raise self._store
        return self._store

    def dataset_uri(self, name: str) -> str:
        """Where a dataset of this name goes by default."""
        if not self.tenant.dataset_prefixes:
            raise RollyardError(
                f"namespace {self.namespace} may use no datasets: give it datasetPrefixes in the chart"
            )
        return layout.join(self.tenant.dataset_prefixes[0], name)

    def store_for(self, uri: str) -> Store:
        """The namespace's store, unless `uri` is in another bucket and the user has keys of their own."""
        ours = {_bucket(prefix) for prefix in (self.tenant.store.url, *self.tenant.dataset_prefixes)}
        return Store() if _bucket(uri) not in ours and environment_reaches(uri) else self.store


@contextlib.asynccontextmanager
async def connect(
    namespace: str | None = None,
    context: str | None = None,
    *,
    kubeconfig: str | None = None,
    retry_for: float = RETRY_FOR,
) -> AsyncIterator[Connection]:
    """Finds the cluster as kubectl would, and the namespace's store from its ConfigMap."""
    async with contextlib.AsyncExitStack() as stack:
        kube = await stack.enter_async_context(await Kube.connect(kubeconfig, context))
        tenant = await _read_tenant(kube, namespace or kube.namespace)
        store: Store | NoKeys
        try:
            store = await open_tenant_store(kube, tenant, stack)
        except NoKeys as error:
            store = error
        connection = Connection(kube, tenant, store, retry_for)
        connection.address = tenant.name, context, kubeconfig
        try:
            yield connection
        finally:
            connection.closed = True


@contextlib.asynccontextmanager
async def open_store(
    uri: str, namespace: str | None = None, context: str | None = None
) -> AsyncIterator[Store]:
    """The store that holds `uri`: the cluster's if there is a cluster, and otherwise the environment's."""
    async with contextlib.AsyncExitStack() as stack:
        store = Store()
        if not uri.startswith("file://"):
            try:
                store = (await stack.enter_async_context(connect(namespace, context))).store_for(uri)
            except RollyardError as error:
                if namespace or context:
                    raise
                if not environment_reaches(uri):
                    raise RollyardError(
                        f"{error}; to read {uri} without a cluster, set {variables_for(uri)}"
                    ) from error
                log.warning("%s; going by this environment's variables for %s", error, uri)
        yield store


async def _read_tenant(kube: Kube, namespace: str) -> Tenant:
    config_map = await kube.get(CONFIG_MAPS, namespace, TENANT_CONFIG_MAP)
    if config_map is None:
        raise RollyardError(
            f"Rollyard does not serve namespace {namespace}, which has no ConfigMap {TENANT_CONFIG_MAP}: "
            "choose another with -n, or add it to the chart's namespaces"
        )
    try:
        # A later chart may say more than this release knows.
        return Tenant.model_validate_json(config_map.get("data", {}).get(TENANT_KEY, ""), extra="ignore")
    except ValidationError as error:
        raise RollyardError(
            f"ConfigMap {TENANT_CONFIG_MAP} is damaged ({explain(error)}): run helm upgrade to restore it"
        ) from error


def may_pass(error: BaseException) -> bool:
    """Whether an error of the API server or the store is worth another try."""
    if isinstance(error, KubeError):
        return error.status in (0, 408, 429) or error.status >= 500
    return is_outage(error)


def _bucket(uri: str) -> str:
    return "/".join(uri.split("/")[:3])
