"""Gets rollouts of the oracle, or of nop, for each task, and runs only those that earlier checks lack.

A check keeps no state of its own. Its Benchmarks carry a label, and their results are matched to tasks by
digest. So a check that was killed goes on, and after one task is edited only that task runs again. Every
earlier result counts, as one run: checking again cannot draw a failure away.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rollyard.api.names import GROUP
from rollyard.client import sources, specs
from rollyard.client.batch import Batch, BatchFailed
from rollyard.client.client import Client
from rollyard.client.follower import Follower
from rollyard.client.result import RolloutResult
from rollyard.client.tracker import has_ended
from rollyard.kube.client import BENCHMARKS, Object
from rollyard.ledger.entries import is_lost
from rollyard.tasks.task import Task

CHECK_LABEL = f"{GROUP}/check"
_FRESH_LABEL = f"{GROUP}/check-fresh"  # older results of this Benchmark's tasks no longer count

Preset = Literal["oracle", "nop"]
ByDigest = dict[str, list[RolloutResult]]
OnProgress = Callable[[str, Follower, Iterable[int]], None]


@dataclass
class CheckRollouts:
    """The rollouts of one check, and how many of them it started."""

    client: Client
    source: str  # keeps the checks of different folders apart
    parallelism: int
    fresh: bool
    on_progress: OnProgress
    started: int = 0
    reused: int = 0
    _results: dict[str, ByDigest] = field(default_factory=dict)  # by scope

    async def run(
        self, title: str, preset: Preset, options: Object, tasks: Sequence[Task], count: int
    ) -> dict[str, list[RolloutResult]]:
        """At least `count` results for each task's name, those of earlier calls among them."""
        scope = hashlib.sha256(
            json.dumps([self.source, preset, options], sort_keys=True).encode()
        ).hexdigest()[:32]
        known = self._results.setdefault(scope, {})
        if unseen := {task.manifest.digest for task in tasks} - known.keys():
            known |= (
                {digest: [] for digest in unseen} if self.fresh else await self._reuse(title, scope, unseen)
            )
        lacking: dict[int, list[Task]] = {}
        for task in tasks:
            if (needed := count - len(known[task.manifest.digest])) > 0:
                lacking.setdefault(needed, []).append(task)
        for needed, group in lacking.items():
            labels = {CHECK_LABEL: scope} | ({_FRESH_LABEL: "true"} if self.fresh and needed == count else {})
            batch = await self._start(preset, options, group, needed, labels)
            self.started += needed * len(group)
            for digest, results in (
                await self._follow(title, batch, {t.manifest.digest for t in group})
            ).items():
                known[digest] += results
            if unchecked := sum(len(known[task.manifest.digest]) < count for task in group):
                message = (await batch.status()).message
                raise BatchFailed(f"benchmark/{batch.name} left {unchecked:,} tasks unchecked: {message}")
        return {task.manifest.name: list(known[task.manifest.digest]) for task in tasks}

    async def _reuse(self, title: str, scope: str, digests: set[str]) -> ByDigest:
        found: ByDigest = {digest: [] for digest in digests}
        for benchmark in await self._earlier(scope):
            batch = Batch(self.client.connection, benchmark, reattached=True)
            results = await self._follow(title, batch, digests)
            for digest, each in results.items():
                found[digest] += [result for result in each if _still_counts(result, benchmark)]
            if _FRESH_LABEL in benchmark["metadata"]["labels"]:
                digests = digests - results.keys()
        self.reused += sum(map(len, found.values()))
        return found

    async def _earlier(self, scope: str) -> list[Object]:
        """Newest first."""
        kube, namespace = self.client.connection.kube, self.client.connection.namespace

        async def list_them() -> list[Object]:
            return [item async for item in kube.list(BENCHMARKS, namespace, f"{CHECK_LABEL}={scope}")]

        usable = [
            item
            for item in await self.client.connection.retried(list_them)
            if not item["spec"].get("suspend")
        ]
        return sorted(usable, key=lambda item: item["metadata"]["creationTimestamp"], reverse=True)

    async def _start(
        self, preset: Preset, options: Object, tasks: list[Task], count: int, labels: dict[str, str]
    ) -> Batch:
        uri = await sources.push(
            self.client.connection, sources.TaskSet(tasks), self.client.connection.retry_for
        )
        spec = {
            "dataset": {"uri": uri},
            "agents": [{"name": preset, "spec": {"preset": preset}}],
            "rolloutsPerTask": count,
            "template": {"spec": options},
            "parallelism": self.parallelism,
            "haltAfter": 0,  # many tasks in a row with one fault are a finding, not an accident
        }
        return await self.client.start(spec, specs.generated_name(f"check-{preset}"), labels)

    async def _follow(self, title: str, batch: Batch, digests: set[str]) -> ByDigest:
        """The results of each of these digests that the batch has."""
        if not digests:
            return {}
        async with batch.follower().running() as follower:
            wanted: dict[int, str] | None = None  # by position
            async for changed in follower.changes():
                if follower.ledger and wanted is None:
                    plan = follower.ledger.plan
                    planned = enumerate(plan.tasks[slot.task].digest for slot in plan.slots())
                    wanted = {position: digest for position, digest in planned if digest in digests}
                if not follower.ended:
                    self.on_progress(f"{title}, benchmark/{batch.name}", follower, changed)
                if wanted is not None and wanted.keys() <= follower.results.keys():
                    break
        found: ByDigest = {}
        for position, digest in (wanted or {}).items():
            found.setdefault(digest, []).extend(filter(None, [follower.results.get(position)]))
        return found


def _still_counts(result: RolloutResult, benchmark: Object) -> bool:
    """What the cluster did to an earlier rollout is tried again, unless this check has just waited for it."""
    return not is_lost(result.record) or (not has_ended(benchmark) and result.phase != "Cancelled")
