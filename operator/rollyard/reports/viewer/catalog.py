"""The runs that one viewer serves, and the little that its list says of each. It serves nothing else."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from rollyard.formats import codec
from rollyard.ledger.intervals import Interval
from rollyard.reports.summarize import summarize
from rollyard.reports.summary import ReportSummary
from rollyard.reports.viewer.run import RunPlace, ViewedRun
from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store, StoreError
from rollyard.util.concurrency import for_each
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted

_KINDS = ("benchmarks", "rollouts")
_OPEN_RUNS, _OPEN_TASKS = 40, 150_000  # whose plans stay in memory
_SETTLED_SECONDS = 60  # between looks at a run that has ended, which only a retry can change
_INDEXED_UNASKED = 5_000  # rollouts: a larger run is read only once it is opened
_HEADLINE, _HEADLINE_OF = "headline", "headline-of"  # the scores, and the revision that they are of


class Shelf(NamedTuple):
    """A folder of runs, which may gain more."""

    store: Store
    uri: str
    of_benchmarks: bool


class ListedAgent(msgspec.Struct):
    """An agent in the list of runs."""

    name: str
    model: str | None
    mean_reward: float | None = None
    interval: Interval | None = None


class ListedRun(msgspec.Struct):
    """A line in the list of runs."""

    key: str
    url: str
    name: str
    created: str = ""
    about: str = ""
    tags: dict[str, str] = {}
    agents: list[ListedAgent] = []
    total: int = 0
    done: int | None = None  # None until it is indexed
    problem: str | None = None

    @property
    def is_large(self) -> bool:
        return self.total > _INDEXED_UNASKED

    def holds(self, text: str) -> bool:
        names = [name or "" for agent in self.agents for name in (agent.name, agent.model)]
        tags = [f"{key}={value}" for key, value in self.tags.items()]
        return any(text.lower() in each.lower() for each in (self.key, *names, *tags))


def namespace_shelves(store: Store, root: str, namespace: str) -> list[Shelf]:
    """Where the operator stores a namespace's runs."""
    return [Shelf(store, layout.join(root, kind, namespace), kind == "benchmarks") for kind in _KINDS]


async def shelves_in(store: Store, uri: str) -> list[Shelf]:
    """Takes a store's root, any level of it, or any folder that Benchmarks' folders were copied into."""
    uri = uri.rstrip("/")
    *_, parent, name = uri.split("/")
    children = sorted(await store.folders(uri))
    if kinds := [kind for kind in _KINDS if kind in children]:
        return [shelf for kind in kinds for shelf in await shelves_in(store, layout.join(uri, kind))]
    if name in _KINDS:
        return [Shelf(store, layout.join(uri, child), name == "benchmarks") for child in children]
    return [Shelf(store, uri, parent != "rollouts")]


class Catalog:
    """Knows the runs by key, and keeps the few that were last used open."""

    def __init__(self, shelves: Sequence[Shelf], index_folder: Path) -> None:
        self.shelves, self._folder = shelves, index_folder
        self.progress = 0, 0  # plans read, and plans to read
        self.is_read = False
        self._named: dict[str, RunPlace] = {}
        self._places: dict[str, RunPlace] = {}
        self._listed: dict[str, ListedRun] = {}
        self._open: OrderedDict[str, ViewedRun] = OrderedDict()
        self._settled: dict[str, float] = {}
        self._opening = asyncio.Lock()

    def add(self, store: Store, uri: str, *, is_benchmark: bool) -> RunPlace:
        """Serves one run, wherever it is."""
        return _add(self._named, store, uri, is_benchmark)

    async def find_runs(self) -> None:
        """Lists the shelves again."""
        places = dict(self._named)
        for store, uri, of_benchmarks in self.shelves:
            for name in sorted(await store.folders(uri)):
                _add(places, store, layout.join(uri, name), of_benchmarks)
        self._places = places

    async def read_plans(self) -> None:
        """Reads the plans of the Benchmarks that are new. Lone rollouts can be too many to read unseen."""
        await self.find_runs()
        new = [place for key, place in self._places.items() if place.is_benchmark and key not in self._listed]
        self.progress = 0, len(new)
        await for_each(self._list, new, 8)
        self.is_read = True

    def listed(self) -> list[ListedRun]:
        """Benchmarks, the newest first, and then lone rollouts by name."""
        places = self._places.values()
        known = [self._listed[each.key] for each in places if each.is_benchmark and each.key in self._listed]
        lone = [self._listed.get(each.key) or _unread(each) for each in places if not each.is_benchmark]
        return [*sorted(known, key=lambda run: (run.created, run.name), reverse=True), *lone]

    async def score(self, runs: Sequence[ListedRun]) -> None:
        """Brings the scores of these lines up to date, but for those of large runs."""
        for listed in runs:
            if listed.is_large or listed.problem or time.monotonic() < self._settled.get(listed.key, 0):
                continue
            run = self._open.get(listed.key) or await ViewedRun.open(self._places[listed.key], self._folder)
            await run.refresh()
            revision = run.index.revision
            if listed.done is None or run.index.note(_HEADLINE_OF) != revision.encode():
                self.remember(run, await asyncio.to_thread(_summary, run), revision)
            elif listed.done == listed.total:
                self._settled[listed.key] = time.monotonic() + _SETTLED_SECONDS

    def remember(self, run: ViewedRun, summary: ReportSummary, revision: str) -> None:
        """Puts a run's scores in the list, and in its index for the next viewer's list."""
        agents = [
            ListedAgent(each.agent, each.model, each.mean_reward, each.interval) for each in summary.scores
        ]
        run.index.put_note(_HEADLINE, codec.encode([summary.done, agents]))
        run.index.put_note(_HEADLINE_OF, revision.encode())
        self._listed[run.place.key] = _listing(run)

    async def run(self, key: str) -> ViewedRun:
        """Raises NotFound for a key that is not one of the catalog's."""
        if key not in self._open:
            async with self._opening:
                if key not in self._places and key not in self._named:
                    await self.find_runs()
                if not (place := self._named.get(key) or self._places.get(key)):
                    raise NotFound(f"this viewer serves no run {key!r}: name it to `rollyard view`")
                if key not in self._open:
                    self._open[key] = await ViewedRun.open(place, self._folder)
        self._open.move_to_end(key)
        while len(self._open) > 2 and (
            len(self._open) > _OPEN_RUNS
            or sum(len(run.plan.tasks) for run in self._open.values()) > _OPEN_TASKS
        ):
            self._open.popitem(last=False)
        return self._open[key]

    async def _list(self, place: RunPlace) -> None:
        try:
            self._listed[place.key] = _listing(await ViewedRun.open(place, self._folder))
        except NotFound:
            pass  # it has not started, or is not a run
        except StoreError:
            raise
        except RollyardError as error:
            self._listed[place.key] = ListedRun(place.key, place.url, place.key, problem=str(error))
        self.progress = self.progress[0] + 1, self.progress[1]


def _add(places: dict[str, RunPlace], store: Store, uri: str, is_benchmark: bool) -> RunPlace:
    key = ("" if is_benchmark else "rollout-") + uri.rpartition("/")[2]
    while key in places and places[key].uri != uri:
        key += "~"
    return places.setdefault(key, RunPlace(key, store, uri, is_benchmark))


def _unread(place: RunPlace) -> ListedRun:
    return ListedRun(place.key, f"{place.url}#t0-a0-n0", place.uri.rpartition("/")[2], about="one rollout")


def _listing(run: ViewedRun) -> ListedRun:
    plan, place = run.plan, run.place
    listed = ListedRun(place.key, place.url, plan.name) if place.is_benchmark else _unread(place)
    listed.created, listed.tags, listed.total = plan.created, plan.tags, plan.total
    listed.about = listed.about or f"{counted(len(plan.tasks), 'task')} \u00d7 {plan.rollouts_per_task:,}"
    listed.agents = [
        ListedAgent(each.name, (each.spec.get("model") or {}).get("name")) for each in plan.agents
    ]
    if run.path.exists() and (headline := run.index.note(_HEADLINE)):
        listed.done, listed.agents = msgspec.json.decode(headline, type=tuple[int, list[ListedAgent]])
    return listed


def _summary(run: ViewedRun) -> ReportSummary:
    with run.side() as side:
        return summarize(side.run)
