"""A container of the task's, as the sidecar drives it through its runner."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rollyard.formats.task import Environment
from rollyard.runner import protocol
from rollyard.runner.reading import Walk
from rollyard.sidecar.errors import Refused
from rollyard.sidecar.link import Job, Link


class Inspection(NamedTuple):
    """What has changed since `Container.mark`."""

    changed: list[str]  # "limits" of the runner, or the "shell"
    survivors: int
    names: list[str]
    oom_kills: int  # since the container started


class Container:
    def __init__(self, link: Link, environment: Environment, *, forced_root: bool) -> None:
        self.link, self.environment = link, environment
        # Unless the pod overrode it, the runner already is the image's user.
        self.user = environment.user if forced_root else None
        self.workdir = self.shell = self.path = ""
        self.entrypoint: Job | None = None

    async def configure(self, owner: str | None) -> None:
        """`owner` gets the working directory, if it has to be made."""
        reply = await self.link.ask(
            "configure", workdir=self.environment.workdir, env=self.environment.env, owner=owner or self.user
        )
        self.workdir, self.shell, self.path = reply["workdir"], reply["shell"], reply["path"]

    async def mark(self, *users: str | None) -> None:
        await self.link.ask("mark", users=[user for user in (self.user, *users) if user])

    async def inspect(self) -> Inspection:
        return Inspection(**await self.link.ask("inspect"))

    async def put(
        self,
        source: Path,
        destination: str,
        *,
        user: str | None = None,
        chown: str | None = None,
        mode: int | None = None,
    ) -> None:
        arguments = {"destination": destination, "name": source.name, "chown": chown, "mode": mode}
        async with self.link.sending("put", user=user, **arguments) as send:
            for frame in Walk(str(source.resolve())):
                await send(frame)

    async def write(self, path: str, content: bytes, user: str | None) -> None:
        entry = {"path": "", "kind": "file", "mode": 0o644, "modified": time.time_ns()}
        async with self.link.sending(
            "put", destination=path, name="", user=user, chown=None, mode=None
        ) as send:
            await send((protocol.ENTRY, protocol.encode(entry)))
            for start in range(0, len(content), protocol.CHUNK):
                await send((protocol.DATA, content[start : start + protocol.CHUNK]))

    async def read(self, path: str, limit: int) -> bytes | str | None:
        """A file's first bytes, or why it cannot be read, or None if there is nothing at the path."""
        reply = await self.link.ask("read", path=path, limit=limit)
        return bytes.fromhex(reply["data"]) if "data" in reply else reply.get("problem")

    async def reset(self, folder: str, only: list[str] | None = None) -> list[str]:
        """Empties a folder, or rids it of `only` and of all but plain files. Returns those it found."""
        try:
            return list((await self.link.ask("reset", folder=folder, only=only))["found"])
        except Refused as error:
            raise Refused(f"cannot prepare {folder}: {error}") from None

    async def start(
        self,
        command: list[str],
        *,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        withheld: list[str] | None = None,
        stdin: str | None = None,
        job: Job | None = None,
    ) -> Job:
        job = job or self.link.new_job()
        await self.link.ask(
            "start",
            job=job.number,
            command=command,
            env=env or {},
            withheld=withheld or [],
            user=user or self.user,
            stdin=stdin,
        )
        return job

    async def stop(self, job: Job, grace: float) -> None:
        await self.link.ask("stop", job=job.number, grace=grace, allow=grace)

    async def finishes(self, job: Job, seconds: float) -> bool:
        """Whether it ended in time. If not, it has been stopped."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await job.over.wait()
        self.link.check()
        if job.exit_code is None:
            await self.stop(job, grace=0)
            return False
        return True

    async def kill(self, *, everything: bool) -> None:
        await self.link.ask("kill", everything=everything)
