"""Fetches a recipe, serves the gateway while the builder's container works, and says how it went."""

import asyncio
import contextlib
import os
import ssl
import stat
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

from rollyard.formats import codec
from rollyard.formats.build import BuiltImage
from rollyard.helpers.build import buildah
from rollyard.helpers.build.gateway import Gateway
from rollyard.helpers.build.messages import BuildAnswer, BuildRequest
from rollyard.helpers.build.registries import (
    Registries,
    RegistryFault,
    Repository,
    check,
    may_pass,
    read_logins,
)
from rollyard.helpers.protocol import read_request, write_answer
from rollyard.storage.store import Store, StoreError, through_outage
from rollyard.tasks import recipes
from rollyard.util.durations import format_duration
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry
from rollyard.util.text import decode_text

_MAX_LOG_BYTES = 1 << 20
_MAX_ERROR = 900
_POLL_SECONDS = 0.2
_MANIFESTS = (
    "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json"
)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=120)


class BuildFailed(RollyardError):
    """The Dockerfile gave no image."""


class BuilderUnusable(RollyardError):
    """The cluster does not let buildah work."""


class BuildJob:
    """One build. The two folders are the volumes that it shares with the builder."""

    def __init__(
        self, request: BuildRequest, session: aiohttp.ClientSession, inputs: Path, outputs: Path
    ) -> None:
        self._request, self._inputs, self._outputs = request, inputs, outputs
        self._store, self._repository = Store(request.store_options), Repository.parse(request.repository)
        config = _secret(request, ".dockerconfigjson")
        logins = read_logins(config) if config else {}
        self._registries = Registries(session, logins, request.plain_http)
        self._sources = {host: host for host in (*logins, *request.plain_http)} | request.mirrors
        self._gateway = Gateway(self._registries, self._repository, request.tag, self._sources)
        self.has_log = False

    async def run(self) -> None:
        """Leaves the log in the store, and the image's record if there is an image."""
        request = self._request
        await retry(self._try_registry, when=may_pass, seconds=request.registry_seconds)
        await self._fetch()
        async with self._serving() as address:
            code = await self._build(address)
        log = buildah.with_real_names(_read(self._outputs / buildah.LOG) or "", address, self._sources)
        await self._put(request.log, log.encode())
        self.has_log = True
        if code != "0" or not self._gateway.digest:
            if code is None and self._gateway.fault:  # a registry that answers now is not why it hung
                await self._try_registry()
            raise self._failure(code, log)
        image = await retry(self._describe, when=may_pass, seconds=request.registry_seconds)
        await self._put(request.record, codec.encode(image))

    async def _try_registry(self) -> None:
        """Begins an upload, so that a registry that will take no image is known before the work is done."""
        url = self._registries.url(self._repository, "blobs/uploads/")
        async with await self._registries.request("POST", self._repository, url, push=True) as answer:
            check(answer.status, self._repository)

    async def _fetch(self) -> None:
        request = self._request
        with tempfile.TemporaryDirectory(dir=self._inputs) as scratch:
            archive = Path(scratch, "context.tar.gz")
            await through_outage(
                lambda: self._store.download(request.context, archive), request.store_seconds
            )
            recipes.unpack(archive, self._inputs / buildah.RECIPE, request.recipe, request.digest)

    @contextlib.asynccontextmanager
    async def _serving(self) -> AsyncIterator[str]:
        runner = web.ServerRunner(web.Server(self._gateway.handle), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def _build(self, address: str) -> str | None:
        """The builder's exit code, or None at the time limit. That begins once its container is up."""
        for name, text in buildah.files(address, self._gateway.login, self._sources).items():
            (self._inputs / "next").write_text(text)
            (self._inputs / "next").rename(self._inputs / name)
        while not os.path.lexists(self._outputs / buildah.LOG):
            await asyncio.sleep(_POLL_SECONDS)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._request.recipe.seconds):
                while (code := _read(self._outputs / buildah.EXIT_CODE)) is None:
                    await asyncio.sleep(_POLL_SECONDS)
                return code.strip()
        return None

    def _failure(self, code: str | None, log: str) -> RollyardError:
        step, said = buildah.last_step(log), buildah.tail(log)
        if code == buildah.CANNOT_RUN:
            return BuilderUnusable(
                f"buildah cannot work in its pod ({said}): if the nodes confine pods with seccomp or "
                "AppArmor, set the chart's builds.unconfined"
            )
        if self._gateway.fault and code is not None:
            return self._gateway.fault
        if code is None:
            limit = format_duration(self._request.recipe.seconds)
            return BuildFailed(
                f"it was stopped after {limit}, at `{step}`: mend that step, or raise build_timeout_sec in "
                f"task.toml{said and '. It had said: ' + said}"
            )
        if step.upper().startswith("FROM "):
            return BuildFailed(
                f"the base image of `{step}` cannot be pulled: correct its name, or give builds.secretName a "
                f"login for its registry. {said}"
            )
        return BuildFailed(f"`{step}` failed: {said}" if step else said)

    async def _describe(self) -> BuiltImage:
        digest = self._gateway.digest
        manifest = await self._get(f"manifests/{digest}")
        config = (await self._get(f"blobs/{manifest['config']['digest']}")).get("config") or {}
        return BuiltImage(
            image=f"{self._repository}:{self._request.tag}@{digest}",
            user=config.get("User") or None,
            entrypoint=config.get("Entrypoint") or [],
        )

    async def _get(self, rest: str) -> Any:
        url, headers = self._registries.url(self._repository, rest), {"Accept": _MANIFESTS}
        async with await self._registries.request("GET", self._repository, url, headers=headers) as answer:
            check(answer.status, self._repository)
            return await answer.json(content_type=None)

    async def _put(self, uri: str, data: bytes) -> None:
        await through_outage(lambda: self._store.put(uri, data), self._request.store_seconds)


async def run(request: BuildRequest, inputs: Path, outputs: Path) -> BuildAnswer:
    """Builds, and turns whatever goes wrong into an answer."""
    job = None
    try:
        tls = ssl.create_default_context()
        if authority := _secret(request, "ca.crt"):
            tls.load_verify_locations(cadata=authority)
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=_TIMEOUT,
            trust_env=True,
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        ) as session:
            job = BuildJob(request, session, inputs, outputs)
            await job.run()
    except (RollyardError, ssl.SSLError) as error:
        ours = isinstance(error, RegistryFault | BuilderUnusable | StoreError | ssl.SSLError)
        text = str(error).encode()[:_MAX_ERROR].decode(errors="ignore")
        return BuildAnswer(
            error=text, task_at_fault=not ours, may_pass=may_pass(error), has_log=bool(job and job.has_log)
        )
    return BuildAnswer()


def _secret(request: BuildRequest, key: str) -> str:
    path = Path(request.secret or os.devnull, key)
    return decode_text(path.read_bytes(), "replace") if path.is_file() else ""


def _read(path: Path) -> str | None:
    """The end of a file of the builder's, which could have made it a link to our keys, or a pipe."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:  # noqa: PTH123
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return None
            file.seek(max(status.st_size - _MAX_LOG_BYTES, 0))
            return file.read(_MAX_LOG_BYTES).decode(errors="replace")
    except OSError:
        return None


if __name__ == "__main__":
    write_answer(
        asyncio.run(run(read_request(BuildRequest), Path(buildah.INPUT_DIR), Path(buildah.OUTPUT_DIR)))
    )
