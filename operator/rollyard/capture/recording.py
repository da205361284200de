"""Everything that the sidecar needs of capture, from the proxy's start to the uploaded record."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from rollyard.capture.state import CaptureState
from rollyard.capture.uploads import JournalUploads
from rollyard.formats.agent import AgentPlan
from rollyard.formats.capture import CaptureSummary
from rollyard.formats.pod import PROXY_PORT
from rollyard.record.atif import Heading, write_trajectory
from rollyard.record.calls import OVERFLOW
from rollyard.record.graph import CallGraph, Chain
from rollyard.record.samples import build_samples
from rollyard.record.sessions import Session
from rollyard.record.stored import run_name
from rollyard.record.writer import JournalWriter
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor

if TYPE_CHECKING:
    from rollyard.capture.proxy import Proxy


class Recording:
    def __init__(
        self,
        agent: AgentPlan,
        store: Store,
        uri: str,
        *,
        affinity: str,
        api_key: str | None,
        work_dir: Path,
        port: int = PROXY_PORT,
        keep_alive_seconds: float = 15,
    ) -> None:
        self.port = port  # after start(), the one that it listens on
        self._agent, self._affinity = agent, affinity
        self._store = store
        self._key = api_key
        self._keep_alive_seconds = keep_alive_seconds
        self._folder = work_dir / "capture"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._uri = uri
        self._writer = JournalWriter(self._folder / "journal.jsonl", Redactor([api_key]).data)
        self._graph = CallGraph(self._writer)
        self._account = CaptureState(agent.capture, self._writer, self._graph)
        self._uploads = JournalUploads(self._writer, store, self._uri)
        self._proxy: Proxy | None = None
        self._uploading: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._sessions: list[Session] = []
        self._chains: list[Chain] = []
        self._built = False
        self.halted = self._account.halted

    @property
    def held_seconds(self) -> float:
        """How long the agent's clock has been stopped. It falls again if a hold proves to be provoked."""
        model = self._agent.model
        return min(self._account.holds.seconds, model.retry_seconds) if model else 0

    async def start(self) -> None:
        agent = self._agent
        if agent.model is None:
            return
        # Imported here because aiohttp is most of the start-up time of a rollout that needs no model.
        from rollyard.capture.client import ModelClient
        from rollyard.capture.proxy import Proxy

        tokens = agent.capture.mode == "Tokens"
        server = ModelClient(agent.model, tokens=tokens, key=self._key, affinity=self._affinity)
        self._proxy = Proxy(agent.name, server, self._account, self._keep_alive_seconds)
        self.port = await self._proxy.start(self.port)
        self._uploading = asyncio.create_task(self._uploads.keep_up())

    async def stop(self) -> None:
        """Refuses further calls, and aborts and journals those in flight."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    def summary(self) -> CaptureSummary:
        account = self._account
        main = [turn.facts for turn in self._sessions[0].turns] if self._sessions else []
        limited = bool(main) and (main[-1].ending == OVERFLOW or main[-1].stop_reason == "length")
        answered = bool(main) and main[-1].delivered and main[-1].stop_reason == "stop"
        return CaptureSummary(
            usage=msgspec.structs.replace(account.usage, throttled_seconds=round(self.held_seconds, 1)),
            failure=account.final_failure(),
            budget_exceeded=account.budget_exceeded,
            context_limited=limited or account.looped,
            recovered_from_overflow=answered and any(call.ending == OVERFLOW for call in main),
            served_model=account.served_model,
            weight_versions=list(account.weight_versions),
            samples=len(self._chains),
            masked_tokens=sum(chain.masked_tokens for chain in self._chains),
        )

    async def upload(self, instruction: str, agent_version: str | None) -> None:
        """Raises StoreError, and may then be called again."""
        await self.stop()
        if self._uploading:
            self._uploading.cancel()
            await asyncio.wait([self._uploading])
        await self._uploads.flush()
        if not self._built:
            await asyncio.to_thread(self._build, instruction, agent_version)
            self._built = True
        await self._store.put(layout.join(self._uri, layout.TRAJECTORY), self._folder / layout.TRAJECTORY)
        if self._agent.capture.mode == "Tokens":
            await self._store.put(layout.join(self._uri, layout.SAMPLES), self._folder / layout.SAMPLES)

    async def _stop(self) -> None:
        if self._proxy:
            await self._proxy.stop()
            await asyncio.to_thread(self._link)

    def _link(self) -> None:
        self._sessions, self._chains = self._graph.sessions(), self._graph.chains()

    def _build(self, instruction: str, agent_version: str | None) -> None:
        agent = self._agent
        model = agent.model.name if agent.model else None
        heading = Heading(run_name(self._uri), agent.name, agent_version, model, instruction)
        with (self._folder / layout.TRAJECTORY).open("wb") as out:
            write_trajectory(out, heading, self._graph)
        with (self._folder / layout.SAMPLES).open("wb") as out:
            for sample in build_samples(self._graph):
                out.writelines((msgspec.json.encode(sample), b"\n"))
