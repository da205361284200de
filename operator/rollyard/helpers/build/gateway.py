"""The registry that buildah sees, on the pod's loopback.

A Dockerfile runs anybody's commands, so its container gets no login. The gateway adds one to the few requests
that a build needs: reading base images, and writing blobs, cache entries and one tag of one repository. Even
a login that may write everywhere therefore cannot be used for more.
"""

import base64
import hashlib
import re
import secrets
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from rollyard.helpers.build.registries import Registries, RegistryFault, Repository, check

OUTPUT = "out"  # the repository that buildah writes
TAG = "image"

_DIGEST = "sha256:[0-9a-f]{64}"
_READ = re.compile(rf"(manifests/(\w[\w.-]*|{_DIGEST})|blobs/{_DIGEST})", re.ASCII)
_BASE = re.compile(r"in/(?P<source>[^/]+)/(?P<name>[a-z0-9][-\w.]*(/[a-z0-9][-\w.]*)*)/(?P<rest>[^/]+/[^/]+)")
_CACHE_KEY = re.compile("manifests/([0-9a-f]{64})")
_UPLOADS = "blobs/uploads/"
_SENT = ("Accept", "Content-Type", "Content-Length", "Content-Range", "Range")
_RETURNED = ("Content-Type", "Content-Length", "Content-Range", "Range", "Docker-Content-Digest")


def source_path(host: str) -> str:
    """Where the gateway serves the images of a registry."""
    return f"in/{host.lower().replace(':', '_')}"


class Gateway:
    """`sources` maps each registry that a FROM may name to the HOST[/PATH] that serves it."""

    def __init__(
        self, registries: Registries, output: Repository, tag: str, sources: Mapping[str, str]
    ) -> None:
        self._registries, self._output, self._tag = registries, output, tag
        self._sources = {source_path(host): place for host, place in sources.items()}
        self._uploads: dict[str, URL] = {}
        # buildah has it in a file that no RUN is shown, so that a task cannot write cache entries for others.
        self.login = base64.b64encode(f"build:{secrets.token_hex(16)}".encode()).decode()
        self.digest: str | None = None  # of the manifest that was pushed
        self.fault: RegistryFault | None = None  # unless a later request has proved it over

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.headers.get("Authorization") != f"Basic {self.login}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="build"'})
        path, reads = request.path.removeprefix("/v2/"), request.method in ("GET", "HEAD")
        base = _BASE.fullmatch(path)
        try:
            if not path:
                return web.json_response({})
            if path.startswith(f"{OUTPUT}/"):
                rest = path.removeprefix(f"{OUTPUT}/")
                if not reads:
                    return await self._write(request, rest)
                if _READ.fullmatch(rest):
                    return await self._read(request, self._output, _cache_entry(rest) or rest)
            elif reads and base and _READ.fullmatch(base["rest"]) and f"in/{base['source']}" in self._sources:
                place = self._sources[f"in/{base['source']}"]
                return await self._read(request, Repository.parse(f"{place}/{base['name']}"), base["rest"])
        except RegistryFault as fault:
            self.fault = fault if fault.passing or not reads else self.fault
            return _error(502 if fault.passing else 403, str(fault))
        return _refusal()

    async def _read(self, request: web.BaseRequest, repository: Repository, rest: str) -> web.StreamResponse:
        url = self._registries.url(repository, rest)
        headers = _pick(request.headers, _SENT)
        async with await self._registries.request(request.method, repository, url, headers=headers) as answer:
            if self.fault and self.fault.passing and answer.status < 500:
                self.fault = None
            return await _relay(request, answer)

    async def _write(self, request: web.BaseRequest, rest: str) -> web.StreamResponse:
        method, body = request.method, request.content if request.body_exists else None
        if (method, rest) == ("POST", _UPLOADS):  # without its query, which could mount another's blob
            url = self._registries.url(self._output, rest)
        elif method in ("PATCH", "PUT", "DELETE") and rest in self._uploads:
            url = self._uploads[rest]
            url = url.extend_query(digest=request.query["digest"]) if "digest" in request.query else url
        elif method == "PUT" and (entry := _cache_entry(rest)):
            url = self._registries.url(self._output, entry)
            return await self._send(request, url, await request.read())
        elif (method, rest) == ("PUT", f"manifests/{TAG}"):
            manifest = await request.read()
            url = self._registries.url(self._output, f"manifests/{self._tag}")
            response = await self._send(request, url, manifest)
            self.digest = f"sha256:{hashlib.sha256(manifest).hexdigest()}"
            return response
        else:
            return _refusal()
        return await self._send(request, url, body)

    async def _send(self, request: web.BaseRequest, url: URL, body: object) -> web.StreamResponse:
        headers = _pick(request.headers, _SENT)
        async with await self._registries.request(
            request.method, self._output, url, push=True, headers=headers, data=body
        ) as answer:
            if (
                answer.status != 400 and request.method != "DELETE"
            ):  # buildah then tries another manifest type
                check(answer.status, self._output)
                self.fault = None
            location = {}
            if answer.status == 202 and "Location" in answer.headers:
                name = _UPLOADS + secrets.token_hex(8)
                self._uploads[name] = url.join(URL(answer.headers["Location"], encoded=True))
                location = {"Location": f"/v2/{OUTPUT}/{name}"}
            return await _relay(request, answer, location)


def _cache_entry(rest: str) -> str | None:
    found = _CACHE_KEY.fullmatch(rest)
    return found and f"manifests/cache-{found[1]}"


def _pick(headers: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    """Repeated ones are joined: buildah sends an Accept for each type."""
    found = {name: [value for key, value in headers.items() if key.lower() == name.lower()] for name in names}
    return {name: ", ".join(values) for name, values in found.items() if values}


async def _relay(
    request: web.BaseRequest, answer: aiohttp.ClientResponse, extra: Mapping[str, str] | None = None
) -> web.StreamResponse:
    response = web.StreamResponse(
        status=answer.status, headers={**_pick(answer.headers, _RETURNED), **(extra or {})}
    )
    await response.prepare(request)
    async for chunk in answer.content.iter_any():
        await response.write(chunk)
    await response.write_eof()
    return response


def _refusal() -> web.Response:
    return _error(403, "a build may write its own image, and read others")


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"errors": [{"code": "UNKNOWN", "message": message}]}, status=status)
