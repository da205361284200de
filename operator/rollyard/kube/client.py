"""Plain-JSON calls to the API server.

The `kubernetes` package finds the cluster and its credentials. Its typed calls are left alone: they reject
valid manifests (`cpu: 1`) and decode a pod ten times slower than plain JSON.
"""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiohttp
import msgspec

from rollyard.api.names import API_VERSION
from rollyard.util.errors import RollyardError

Object = dict[str, Any]

_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PAGE = 500


class Kind(NamedTuple):
    """A kind of resource, as its URLs name it."""

    api_version: str
    plural: str

    def path(self, namespace: str | None, name: str | None = None) -> str:
        root = "api" if self.api_version == "v1" else "apis"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")


PODS = Kind("v1", "pods")
EVENTS = Kind("v1", "events")
SECRETS = Kind("v1", "secrets")
SERVICES = Kind("v1", "services")
CONFIG_MAPS = Kind("v1", "configmaps")
NAMESPACES = Kind("v1", "namespaces")
DEPLOYMENTS = Kind("apps/v1", "deployments")
LEASES = Kind("coordination.k8s.io/v1", "leases")
AGENT_SPECS = Kind(API_VERSION, "agentspecs")
ROLLOUTS = Kind(API_VERSION, "rollouts")
BENCHMARKS = Kind(API_VERSION, "benchmarks")


class KubeError(RollyardError):
    """A call failed. `status` is the HTTP status, or 0 if the API server did not answer."""

    def __init__(self, status: int, message: str, reason: str = "", causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status, self.reason, self.causes = status, reason, causes


class Kube:
    """A session with one API server."""

    def __init__(self, configuration: Any, namespace: str, loader: Any = None) -> None:
        self.configuration = configuration
        self.namespace = namespace  # the context's default
        self._loader = loader
        self._renewal: asyncio.Task[None] | None = None
        self._tls = _tls(configuration)
        self.session = aiohttp.ClientSession(
            base_url=configuration.host.rstrip("/") + "/",
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=0),
            timeout=aiohttp.ClientTimeout(total=30),
            headers={"User-Agent": "rollyard"},
            middlewares=[self._authorize],
            proxy=configuration.proxy,
        )

    @classmethod
    async def connect(cls, kubeconfig: str | None = None, context: str | None = None) -> Self:
        """Uses a kubeconfig as kubectl would, and otherwise the pod's service account."""
        from kubernetes.aio import client, config  # slow to import, and many commands need no cluster

        from rollyard.kube.kubeconfig import Kubeconfig

        configuration = client.Configuration()
        files = kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
        try:
            if not any(Path(file).is_file() for file in files.split(os.pathsep)):
                config.load_incluster_config(configuration)
                return cls(configuration, _ACCOUNT_NAMESPACE.read_text().strip())
            loader = Kubeconfig(files, context)
            await loader.load_and_set(configuration)
        except config.ConfigException as error:
            raise RollyardError(f"found no cluster in {files} ({error}): set KUBECONFIG") from error
        return cls(configuration, loader.current_context["context"].get("namespace") or "default", loader)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Object | None:
        try:
            return await self.request("GET", kind.path(namespace, name))
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def list(self, kind: Kind, namespace: str | None, labels: str = "") -> AsyncIterator[Object]:
        async for page in self.pages(kind, namespace, labels):
            for item in page["items"]:
                yield item

    async def pages(self, kind: Kind, namespace: str | None, labels: str = "") -> AsyncIterator[Object]:
        params = {"limit": str(_PAGE), "labelSelector": labels}
        while True:
            page = await self.request("GET", kind.path(namespace), params=params)
            yield page
            params["continue"] = page["metadata"].get("continue", "")
            if not params["continue"]:
                return

    async def create(self, kind: Kind, namespace: str, body: Object) -> Object:
        return await self.request("POST", kind.path(namespace), body, params={"fieldValidation": "Strict"})

    async def patch(
        self, kind: Kind, namespace: str, name: str, body: Object, subresource: str = ""
    ) -> Object:
        """A merge patch. A `metadata.resourceVersion` in it makes the write conditional (409 if stale)."""
        path = kind.path(namespace, name) + (f"/{subresource}" if subresource else "")
        return await self.request("PATCH", path, body, content_type="application/merge-patch+json")

    async def delete(
        self, kind: Kind, namespace: str, name: str, options: Object | None = None
    ) -> Object | None:
        """Returns the object as the deletion left it, or None if it was already gone."""
        try:
            return await self.request("DELETE", kind.path(namespace, name), options)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> Object:
        """One call whose answer is an object."""
        return msgspec.json.decode(
            await self.send(method, path, body, params=params, content_type=content_type), type=Object
        )

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        """One call, whatever its answer holds."""
        data = None if body is None else msgspec.json.encode(body)
        headers = {"Content-Type": content_type, "Accept": "application/json"}
        try:
            async with self.session.request(
                method, path.lstrip("/"), data=data, params=params, headers=headers
            ) as response:
                payload = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            reason = str(error) or "timed out"
            raise KubeError(
                0, f"cannot reach the API server at {self.configuration.host}: {reason}"
            ) from error
        if response.status >= 400:
            raise _refusal(response.status, payload)
        return payload

    async def _authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Renews the credentials when they are due, and once more if the server has stopped taking them."""
        if self._loader and time.time() >= self._loader.expires:
            await self._renew(self._renewal)
        renewal, response = self._renewal, await send(await self._signed(request))
        if response.status != 401 or not self._loader:
            return response
        response.close()
        await self._renew(renewal)
        return await send(await self._signed(request))

    async def _renew(self, known: object) -> None:
        """All calls share one renewal, which outlasts their time limits, since a person may be logging in.

        `known` is the last one that the caller knew of: a later one has done the work already.
        """

        async def renew() -> None:
            await self._loader.load_and_set(self.configuration)
            if self.configuration.cert_file:
                self._tls.load_cert_chain(self.configuration.cert_file, self.configuration.key_file)

        if not self._renewal or (self._renewal.done() and self._renewal is known):
            self._renewal = asyncio.create_task(renew())
        await asyncio.shield(self._renewal)

    async def _signed(self, request: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        if token := await self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization"):
            request.headers["Authorization"] = token
        request.server_hostname = self.configuration.tls_server_name
        return request


def _tls(configuration: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' own authorities fail it
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _refusal(status: int, payload: bytes) -> KubeError:
    try:
        body = msgspec.json.decode(payload, type=Object)
    except msgspec.DecodeError:
        return KubeError(
            status, f"the API server answered {status}: {payload[:200].decode(errors='replace')}"
        )
    causes = tuple(cause.get("reason", "") for cause in (body.get("details") or {}).get("causes") or [])
    return KubeError(status, body.get("message", f"HTTP {status}"), body.get("reason", ""), causes)
