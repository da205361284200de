"""Gets one rollout of the oracle, or of nop, for each task, and runs none that an earlier check has run.

A check keeps no state of its own. Its Benchmarks carry a label, and their results are matched to tasks by
digest. So a check that was killed goes on, and after one task is edited only that task runs again.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from rollyard.api.names import GROUP
from rollyard.client import sources, specs
from rollyard.client.batch import Batch, BatchFailed
from rollyard.client.client import Client
from rollyard.client.follower import Follower
from rollyard.client.result import RolloutResult
from rollyard.client.tracker import has_ended
from rollyard.curate.check.verdicts import depends_on_solution
from rollyard.kube.client import BENCHMARKS, Object
from rollyard.tasks.task import Task

CHECK_LABEL = f"{GROUP}/check"

Preset = Literal["oracle", "nop"]
OnProgress = Callable[[str, Follower, Iterable[int]], None]


@dataclass
class CheckRollouts:
    client: Client
    source: str  # keeps the checks of different folders apart
    parallelism: int
    fresh: bool
    on_progress: OnProgress
    started: int = 0
    reused: int = 0

    async def run(
        self, title: str, preset: Preset, options: Object, tasks: Sequence[Task]
    ) -> dict[str, RolloutResult]:
        """Returns a result for each task's name."""
        scope = hashlib.sha256(
            json.dumps([self.source, preset, options], sort_keys=True).encode()
        ).hexdigest()[:32]
        missing = {task.manifest.digest: task for task in tasks}
        results: dict[str, RolloutResult] = {}
        for benchmark in await self._earlier(scope) if missing and not self.fresh else []:
            batch = Batch(self.client.connection, benchmark, reattached=True)
            for digest, result in (await self._follow(title, batch, set(missing))).items():
                # What the cluster or a cancellation did to an earlier rollout says nothing about the task.
                if depends_on_solution(result.record) or (
                    not has_ended(benchmark) and result.phase != "Cancelled"
                ):
                    results[missing.pop(digest).manifest.name] = result
        self.reused += len(results)
        if missing:
            batch = await self._start(preset, options, list(missing.values()), scope)
            self.started += len(missing)
            for digest, result in (await self._follow(title, batch, set(missing))).items():
                results[missing.pop(digest).manifest.name] = result
            if missing:
                message = (await batch.status()).message
                raise BatchFailed(f"benchmark/{batch.name} left {len(missing):,} tasks unchecked: {message}")
        return results

    async def _earlier(self, scope: str) -> list[Object]:
        kube, namespace = self.client.connection.kube, self.client.connection.namespace

        async def list_them() -> list[Object]:
            return [item async for item in kube.list(BENCHMARKS, namespace, f"{CHECK_LABEL}={scope}")]

        usable = [
            item
            for item in await self.client.connection.retried(list_them)
            if not item["spec"].get("suspend")
        ]
        return sorted(usable, key=lambda item: item["metadata"]["creationTimestamp"], reverse=True)

    async def _start(self, preset: Preset, options: Object, tasks: list[Task], scope: str) -> Batch:
        uri = await sources.push(
            self.client.connection, sources.TaskSet(tasks), self.client.connection.retry_for
        )
        spec = {
            "dataset": {"uri": uri},
            "agents": [{"name": preset, "spec": {"preset": preset}}],
            "template": {"spec": options},
            "parallelism": self.parallelism,
            "haltAfter": 0,  # many tasks in a row with one fault are a finding, not an accident
        }
        return await self.client.start(spec, specs.generated_name(f"check-{preset}"), {CHECK_LABEL: scope})

    async def _follow(self, title: str, batch: Batch, digests: set[str]) -> dict[str, RolloutResult]:
        """The batch's results for these digests. With one agent and one replicate, a position is a task."""
        if not digests:
            return {}
        async with batch.follower().running() as follower:
            wanted: dict[int, str] | None = None
            async for changed in follower.changes():
                if follower.ledger and wanted is None:
                    planned = enumerate(follower.ledger.plan.tasks)
                    wanted = {position: task.digest for position, task in planned if task.digest in digests}
                if not follower.ended:
                    self.on_progress(f"{title}, benchmark/{batch.name}", follower, changed)
                if wanted is not None and wanted.keys() <= follower.results.keys():
                    break
        found = (wanted or {}).items()
        return {
            digest: follower.results[position] for position, digest in found if position in follower.results
        }
