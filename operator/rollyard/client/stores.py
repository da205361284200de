"""Opens a namespace's store from outside its pods, with the keys that its sidecars use."""

import base64
import contextlib
import os
from collections.abc import Iterator, Mapping

import obstore.store

from rollyard.api.settings import Tenant
from rollyard.client.forward import PortForward
from rollyard.kube.client import SECRETS, Kube, KubeError
from rollyard.storage.options import PREFIXES, VARIABLES
from rollyard.storage.store import Store, StoreError, StoreRefused
from rollyard.util.errors import RollyardError


class NoKeys(RollyardError):
    """Neither the store's Secret nor the environment gives this user a way in."""


class NamespaceStore(Store):
    """With the Secret's keys it ignores the user's own variables, which belong to another account."""

    def __init__(
        self, options: Mapping[str, str], keys: Mapping[str, str], forward: PortForward | None
    ) -> None:
        super().__init__(options, keys or None)
        self._own_keys, self._forward = bool(keys), forward

    def _connect(self, root: str) -> obstore.store.ObjectStore:
        # obstore reads the environment when a store is made, and has no switch against it. It would sign
        # the Secret's key with the user's session token, or send it to the user's endpoint.
        names = [name for name in os.environ if name.startswith(tuple(PREFIXES.values()))]
        hidden = {name: os.environ.pop(name) for name in names if self._own_keys}
        try:
            return super()._connect(root)
        finally:
            os.environ.update(hidden)

    @contextlib.contextmanager
    def _open(self, uri: str, *, writing: bool = False) -> Iterator[tuple[obstore.store.ObjectStore, str]]:
        try:
            with super()._open(uri, writing=writing) as opened:
                yield opened
        except StoreError:
            if self._forward and (fault := self._forward.fault):  # obstore saw only a closed connection
                refused = isinstance(fault, KubeError) and fault.status in (401, 403)
                raise (StoreRefused if refused else StoreError)(f"cannot reach {uri}: {fault}") from fault
            raise


async def open_tenant_store(kube: Kube, tenant: Tenant, stack: contextlib.AsyncExitStack) -> Store:
    """Costs one read of the Secret. Nothing is dialled until the store is used."""
    keys = await _read_keys(kube, tenant)
    options = tenant.store.options
    forward = None
    if tenant.store.service and not _is_inside(kube):
        forward = await stack.enter_async_context(PortForward(kube, tenant.store.service))
        options = {key: value for key, value in options.items() if "endpoint" not in key.lower()}
        options["endpoint"] = forward.url
    return NamespaceStore(options, keys, forward)


def environment_reaches(uri: str) -> bool:
    """Whether the user's own variables say anything about this kind of store."""
    prefix = PREFIXES.get(_scheme(uri))
    return prefix is None or any(name.startswith(prefix) for name in os.environ)


def variables_for(uri: str) -> str:
    return " and ".join(list(VARIABLES[_scheme(uri)])[:2])


async def _read_keys(kube: Kube, tenant: Tenant) -> dict[str, str]:
    name, url = tenant.store.secret_name, tenant.store.url
    if name is None:
        return {}
    try:
        secret = await kube.request("GET", SECRETS.path(tenant.name, name))
    except KubeError as error:
        if error.status not in (403, 404):
            raise
        if tenant.store.service is None and environment_reaches(url):
            return {}
        instead = "" if tenant.store.service else f", or set {variables_for(url)}"
        raise NoKeys(
            f"cannot read the store's keys ({error}): ask for get on Secret {name}{instead}"
        ) from error
    data = secret.get("data") or {}
    known = {variable for each in VARIABLES.values() for variable in each}
    return {name: base64.b64decode(value).decode() for name, value in data.items() if name in known}


def _is_inside(kube: Kube) -> bool:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    return bool(host) and kube.configuration.host.partition("://")[2].rpartition(":")[0].strip("[]") == host


def _scheme(uri: str) -> str:
    return uri.partition("://")[0]
