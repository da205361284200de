"""A container of the task's, as the sidecar drives it through its runner."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rollyard.formats.task import Environment
from rollyard.runner import protocol
from rollyard.runner.reading import Walk
from rollyard.sidecar.errors import BrokenByAgent, RunnerRefused
from rollyard.sidecar.runner_client import Job, RunnerClient


class Inspection(NamedTuple):
    """What has changed since `Container.mark`, and what the container has used since it started."""

    shell_changed: bool
    survivors: int
    names: list[str]
    sessions: list[int]
    written: int  # bytes
    oom_kills: int
    reached_limit: bool  # of memory


class Container:
    """Starts programs and moves files in one container."""

    def __init__(self, runner: RunnerClient, environment: Environment, *, forced_root: bool) -> None:
        self.runner, self.environment = runner, environment
        # Unless the pod overrode it, the runner already is the image's user.
        self.user = environment.user if forced_root else None
        self.workdir = self.shell = ""
        self.env: dict[str, str] = {}  # the image's and the task's
        self.entrypoint: Job | None = None

    async def configure(self, owner: str | None) -> None:
        """`owner` gets the working directory, if it has to be made."""
        reply = await self.runner.ask(
            "configure", workdir=self.environment.workdir, env=self.environment.env, owner=owner or self.user
        )
        self.workdir, self.shell, self.env = reply["workdir"], reply["shell"], reply["env"]

    async def mark(self, *users: str | None, excepted: Sequence[int] = ()) -> None:
        """Takes what runs now for the task's own, but for the `excepted` sessions."""
        names = [user for user in dict.fromkeys((self.user, *users)) if user]
        await self.runner.ask("mark", users=names, excepted=list(excepted))

    async def inspect(self) -> Inspection:
        """Raises BrokenByAgent if the runner's limits were changed, since the tests would inherit them."""
        changed = (await self.runner.ask("changes"))["changed"]
        if "limits" in changed:
            raise BrokenByAgent(
                "the runner's resource limits or priority were changed, and the tests would inherit them"
            )
        return Inspection(shell_changed="shell" in changed, **await self.runner.ask("inspect"))

    async def survey(
        self, env: dict[str, str], user: str | None, tests: str, logs: str, replaced: list[str]
    ) -> None:
        """Notes what decides how tests run. The `replaced` paths are about to be written anew."""
        places = {"tests": tests, "logs": logs, "replaced": replaced}
        await self.runner.ask(
            "survey", env=env, user=user or self.user, allow=protocol.WALK_SECONDS, **places
        )

    async def compare(self, named: list[str]) -> list[tuple[str, str]]:
        """Removes new links to the tests, and returns the signs since the survey: a kind and a path each."""
        return list((await self.runner.ask("compare", named=named, allow=protocol.WALK_SECONDS))["signs"])

    @contextlib.asynccontextmanager
    async def paused(self, spared_sessions: list[int]) -> AsyncIterator[None]:
        await self.runner.ask("pause", sessions=spared_sessions)
        try:
            yield
        finally:
            if not (task := asyncio.current_task()) or not task.cancelling():
                await self.runner.ask("resume")

    async def make_folders(self, shared: list[str], others: list[str]) -> list[str]:
        """Returns the folders that only a volume can provide."""
        return list((await self.runner.ask("folders", shared=shared, others=others))["volumes"])

    async def can_write(self, path: str) -> bool:
        return bool((await self.runner.ask("writable", path=path))["writable"])

    async def has_file(self, path: str) -> bool:
        return isinstance(await self.read(path, 0), bytes)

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
        await self.runner.send("put", Walk(str(source.resolve())), user=user, **arguments)

    async def write(self, path: str, content: bytes, user: str | None) -> None:
        entry = {"path": "", "kind": "file", "mode": 0o644, "modified": time.time_ns()}
        async with self.runner.sending(
            "put", destination=path, name="", user=user, chown=None, mode=None
        ) as send:
            await send((protocol.ENTRY, protocol.encode(entry)))
            for start in range(0, len(content), protocol.CHUNK):
                await send((protocol.DATA, content[start : start + protocol.CHUNK]))

    async def replace(self, source: Path, path: str) -> None:
        """Puts a file where an agent may have left anything, without writing through a link."""
        await self.remove(path)
        await self.runner.send("mirror", Walk(str(source)), destination=path)
        await self.runner.ask("link")

    async def read(self, path: str, limit: int) -> bytes | str | None:
        """A file's first bytes, or why it cannot be read, or None if there is nothing at the path."""
        reply = await self.runner.ask("read", path=path, limit=limit)
        return bytes.fromhex(reply["data"]) if "data" in reply else reply.get("problem")

    async def reset(self, folder: str, only: list[str] | None = None) -> list[str]:
        """Empties a folder, or rids it of `only` and of all but plain files. Returns those it found."""
        try:
            return list((await self.runner.ask("reset", folder=folder, only=only))["found"])
        except RunnerRefused as error:
            # It could be written before the agent started.
            raise BrokenByAgent(f"cannot prepare {folder}: {error}") from None

    async def remove(self, path: str) -> None:
        """Removes a file, a link or a folder, as far as the runner's user can."""
        await self.runner.ask("remove", path=path, allow=protocol.WALK_SECONDS)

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
        job = job or self.runner.new_job()
        await self.runner.ask(
            "start",
            job=job.number,
            command=command,
            env=env or {},
            withheld=withheld or [],
            user=user or self.user,
            stdin=stdin,
        )
        return job

    async def stop(self, job: Job, grace: float, *, spare_servers: bool = False) -> None:
        await self.runner.ask("stop", job=job.number, grace=grace, spare_servers=spare_servers, allow=grace)

    async def is_idling(self) -> bool:
        """Whether ENTRYPOINT has come to the command that it was given."""
        return bool((await self.runner.ask("idling"))["idling"])

    async def finishes(self, job: Job, seconds: float) -> bool:
        """Whether it ended in time. If not, it has been stopped."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await job.over.wait()
        self.runner.check()
        if job.exit_code is None:
            await self.stop(job, grace=0)
            return False
        return True

    async def kill(self, *, everything: bool) -> None:
        await self.runner.ask("kill", everything=everything)
