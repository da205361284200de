"""One run as the viewer holds it: its plan, and an index of its results that outlasts the viewer."""

import asyncio
import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from rollyard import __version__
from rollyard.formats import codec
from rollyard.formats.benchmark import BenchmarkPlan, PlannedAgent, PlannedTask, Slot
from rollyard.formats.result import Result
from rollyard.ledger.slots import Ledger, read_result
from rollyard.reports.index import ResultIndex
from rollyard.reports.page.data import Side
from rollyard.reports.results import RunResults, history_of_one, plan_of_one, update_index
from rollyard.storage import layout
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store
from rollyard.util.errors import RollyardError

_UNUSED_SECONDS = 30 * 86400  # after which an index is removed
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1, 60


class RunPlace(NamedTuple):
    """Where a run is stored. `key` names it in the viewer's addresses."""

    key: str
    store: Store
    uri: str
    is_benchmark: bool

    @property
    def url(self) -> str:
        return f"/run/{quote(self.key, safe='')}"


def index_folder() -> Path:
    """The folder of the indexes, which only this user can read, cleared of those that are no longer used."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rollyard", "view")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for index in folder.glob("*.sqlite"):
            if time.time() - index.stat().st_mtime > _UNUSED_SECONDS:
                for file in folder.glob(f"{index.name}*"):
                    file.unlink(missing_ok=True)
    except OSError as error:
        raise RollyardError(f"cannot keep an index in {folder} ({error}): set XDG_CACHE_HOME") from error
    return folder


def next_due(began: float) -> float:
    """When to repeat some work that has just ended, so that it takes a small share of the time."""
    now = time.monotonic()
    return now + min(max(4 * (now - began), _SHORTEST_PAUSE), _LONGEST_PAUSE)


class ViewedRun:
    """A Benchmark, or a lone rollout as a run of one slot."""

    def __init__(self, place: RunPlace, folder: Path, plan: BenchmarkPlan, ledger: Ledger | None) -> None:
        self.place, self.plan, self._folder, self._ledger = place, plan, folder, ledger
        self.running: list[Slot] = []
        self.progress = 0, 0  # results read, and results to read
        self._indexes: dict[Path, ResultIndex] = {}
        self._reading = asyncio.Lock()
        self._due = 0.0

    @classmethod
    async def open(cls, place: RunPlace, folder: Path) -> Self:
        if place.is_benchmark:
            ledger = await Ledger.salvage(place.store, place.uri)
            return cls(place, folder, ledger.plan, ledger)
        result = await read_result(place.store, Artifacts(place.uri))
        return cls(place, folder, plan_of_one(result) if result else _unended_plan(place.uri), None)

    @property
    def path(self) -> Path:
        plan = self.plan
        shape = [plan.uid, plan.created, len(plan.tasks), len(plan.agents), plan.rollouts_per_task]
        identity = codec.encode([__version__, Result.__struct_fields__, self.place.uri, shape])
        return self._folder / f"{hashlib.sha256(identity).hexdigest()[:32]}.sqlite"

    @property
    def index(self) -> ResultIndex:
        """It is made when first needed. A lone rollout gets another once its result gives it a plan."""
        if (path := self.path) not in self._indexes:
            self._indexes = {path: ResultIndex(self.plan, path)}
            path.touch()
        return self._indexes[path]

    def artifacts(self, slot: Slot) -> Artifacts:
        return Artifacts(layout.slot_folder(self.place.uri, slot.name) if self._ledger else self.place.uri)

    async def refresh(self) -> None:
        """Reads what has ended since the last time, unless that was a moment ago."""
        async with self._reading:
            if (began := time.monotonic()) < self._due:
                return
            if self._ledger:
                self.running = await update_index(self._ledger, self.index, self._note_progress)
            elif result := await read_result(self.place.store, Artifacts(self.place.uri)):
                self.plan, self.running = plan_of_one(result), []
                self.index.put([history_of_one(self.plan, result)])
            else:
                self.running = [Slot(0, 0, 0)]
            self._due = next_due(began)

    @contextlib.contextmanager
    def side(self) -> Iterator[Side]:
        """The run as it is now, for another thread to read while this one goes on indexing."""
        index = ResultIndex(self.plan, self.path)
        with index.frozen():
            damage = self._ledger.damage if self._ledger else None
            yield Side(RunResults(self.place.uri, index, damage), self.place.url, self.running)

    def _note_progress(self, done: int, total: int) -> None:
        self.progress = done, total


def _unended_plan(uri: str) -> BenchmarkPlan:
    """Until a lone rollout has ended, the store does not say what its task and its agent are."""
    name = uri.rpartition("/")[2]
    agents, tasks = [PlannedAgent(name="agent", spec={})], [PlannedTask(name=name, digest="")]
    return BenchmarkPlan(namespace="", name=name, uid="", created="", dataset="", agents=agents, tasks=tasks)
