"""Everything that the sidecar needs of capture, from the proxy's start to the uploaded record."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from rollyard.capture.access import ModelSecrets
from rollyard.capture.state import CaptureState
from rollyard.capture.uploads import JournalUploads
from rollyard.formats.agent import AgentPlan
from rollyard.formats.capture import CaptureSummary
from rollyard.formats.pod import PROXY_PORT
from rollyard.record.atif import Heading, write_trajectory
from rollyard.record.samples import build_samples
from rollyard.record.stored import run_name
from rollyard.record.writer import JournalWriter
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor

if TYPE_CHECKING:
    from rollyard.capture.call import CallHandler
    from rollyard.capture.client import ModelClient
    from rollyard.capture.proxy import Proxy


class _Serving(NamedTuple):
    proxy: "Proxy"
    handler: "CallHandler"
    client: "ModelClient"


class Recording:
    """One attempt's proxy and record. `halted` is set when the agent must be stopped."""

    def __init__(
        self,
        agent: AgentPlan,
        store: Store,
        uri: str,
        *,
        affinity: str,
        redactor: Redactor,
        work_dir: Path,
        port: int = PROXY_PORT,
        keep_alive_seconds: float = 15,
    ) -> None:
        self.port = port  # after start(), the one that it listens on
        self._agent, self._affinity = agent, affinity
        self._store = store
        self._redactor = redactor
        self._keep_alive_seconds = keep_alive_seconds
        self._folder = work_dir / "capture"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._uri = uri
        writer = JournalWriter(self._folder / "journal.jsonl", redactor.data)
        self._state = CaptureState(agent.capture, writer)
        self._uploads = JournalUploads(writer, store, self._uri)
        self._serving: _Serving | None = None
        self._uploading: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._instructions: dict[str | None, str] = {}  # by step
        self._built = False
        self.held_before = 0.0  # of `held_seconds`, what earlier steps were given
        self.halted = self._state.halted

    @property
    def held_seconds(self) -> float:
        """How long the agent's clock has been stopped. It falls again if a hold proves to be provoked."""
        model = self._agent.model
        return self._state.holds.given_back(model.retry_seconds) if model else 0

    async def start(self, secrets: ModelSecrets | None = None) -> None:
        """Opens the proxy, if the agent has a model. The redactor learns that model's `secrets`."""
        secrets = secrets or ModelSecrets()
        for secret in secrets.hidden():
            self._redactor.add(secret)
        model, state = self._agent.model, self._state
        if model is None:
            return
        # Imported here because aiohttp is most of the start-up time of a rollout that needs no model.
        from rollyard.capture.call import CallHandler
        from rollyard.capture.client import ModelClient
        from rollyard.capture.engines import ENGINES
        from rollyard.capture.pauses import PauseWatch
        from rollyard.capture.proxy import Proxy
        from rollyard.capture.sampler import Sampler
        from rollyard.capture.upstream import Upstream

        engine = ENGINES[model.engine] if state.capture.mode == "Tokens" else None
        sampler = Sampler(engine, state.capture.continuation) if engine else None
        client = ModelClient(
            model, sampler, secrets=secrets, redactor=self._redactor, affinity=self._affinity
        )
        pauses = PauseWatch(client.is_paused, state.holds, model.pause_seconds)
        upstream = Upstream(model, state.capture, engine, client.send, state.holds, pauses)
        handler = CallHandler(self._agent.name, upstream, state, client.count_tokens)
        proxy = Proxy(model.name, handler, state, self._keep_alive_seconds)
        self._serving = _Serving(proxy, handler, client)
        self.port = await proxy.start(self.port)
        self._uploading = asyncio.create_task(self._uploads.keep_up())

    async def begin(self, step: str | None, instruction: str) -> None:
        """Call it before the agent starts. It opens the proxy again if an earlier step's end closed it."""
        if self._instructions:
            self._state.begin_step(step)
            self.held_before = self.held_seconds
        self._state.step, self._instructions[step] = step, instruction
        closed, self._stopping = self._stopping, None
        if closed and self._serving:
            await self._serving.proxy.start(self.port)

    async def stop(self) -> None:
        """Refuses further calls, and aborts and journals those in flight."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    async def conclude(self, *, timed_out: bool) -> None:
        """Call it once the agent has ended. If that left a call open, one last experiment tells why."""
        await self.stop()
        if self._serving:
            try:
                await self._serving.handler.conclude(timed_out=timed_out)
            finally:
                await self._serving.client.close()

    def summary(self) -> CaptureSummary:
        return self._state.summary(self.held_seconds)

    async def trajectory(self, agent_version: str | None) -> Path:
        """A file with the trajectory of the step that has just ended."""
        path, step = self._folder / "step.json", self._state.step
        draft = path.with_suffix(".new")
        await asyncio.to_thread(
            self._write_trajectory, draft, {step: self._instructions[step]}, agent_version
        )
        return draft.rename(path)

    async def upload(self, agent_version: str | None) -> None:
        """Raises StoreError, and may then be called again."""
        await self.stop()
        if self._uploading:
            self._uploading.cancel()
            await asyncio.wait([self._uploading])
        await self._uploads.flush()
        if not self._built:
            await asyncio.to_thread(self._build, agent_version)
            self._built = True
        await self._store.put(layout.join(self._uri, layout.TRAJECTORY), self._folder / layout.TRAJECTORY)
        if self._agent.capture.mode == "Tokens":
            await self._store.put(layout.join(self._uri, layout.SAMPLES), self._folder / layout.SAMPLES)

    async def _stop(self) -> None:
        if self._serving:
            await self._serving.proxy.stop()
            await self._serving.client.close()
            await asyncio.to_thread(self._state.link)

    def _write_trajectory(self, path: Path, instructions: dict[str | None, str], version: str | None) -> None:
        agent = self._agent
        heading = Heading(
            run_name(self._uri), agent.name, version, agent.model.name if agent.model else None, instructions
        )
        with path.open("wb") as out:
            write_trajectory(out, heading, self._state.graph)

    def _build(self, agent_version: str | None) -> None:
        whole, last_step = self._folder / layout.TRAJECTORY, self._folder / "step.json"
        if len(self._instructions) == 1 and last_step.exists():
            last_step.rename(whole)
        else:
            self._write_trajectory(whole, self._instructions, agent_version)
        with (self._folder / layout.SAMPLES).open("wb") as out:
            for sample in build_samples(self._state.graph):
                out.writelines((msgspec.json.encode(sample), b"\n"))
