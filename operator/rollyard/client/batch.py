"""A submitted Benchmark. It holds no state of its own, so any number of clients can follow one."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping

from rollyard.api.benchmark import BenchmarkStatus, rollout_name
from rollyard.api.names import ROLLOUT_LABEL
from rollyard.client.connection import Connection, log
from rollyard.client.follower import Follower
from rollyard.client.groups import Group, GroupSchedule
from rollyard.client.result import RolloutResult
from rollyard.client.retries import ANY_AGENT, RetryPlan, plan_retry
from rollyard.client.tracker import Deleted, Tracker, has_ended, until
from rollyard.formats.benchmark import BenchmarkPlan, Slot
from rollyard.kube.client import BENCHMARKS, PODS, KubeError, Object
from rollyard.ledger.slots import UNREADABLE, Ledger
from rollyard.reports.text import tallied
from rollyard.util.errors import RollyardError

_QUIET_SECONDS = 30


class BatchFailed(RollyardError):
    """The Benchmark stopped with slots that never ran: it could not be planned, or it halted."""


class Batch:
    """One Benchmark, as `Client.submit` and `Client.attach` return it."""

    def __init__(self, connection: Connection, resource: Object, *, reattached: bool) -> None:
        self._connection, self._resource = connection, resource
        self.name: str = resource["metadata"]["name"]
        self.reattached = reattached  # it existed before this client asked for it

    async def groups(self, *, min_graded: int | None = None, grace: float = 0) -> AsyncGenerator[Group, None]:
        """Yields each task's group once, as it finishes. Every call starts over, finished groups first.

        A group is finished when all its members have ended, however few were graded. With `min_graded`, it
        is also finished `grace` seconds after that many were graded; its stragglers run on until `cancel`.
        If the Benchmark stops early, the groups that have any member are yielded, and then BatchFailed is
        raised, unless it was cancelled.
        """
        size = self._resource["spec"].get("rolloutsPerTask", 1)
        schedule = GroupSchedule(size, min_graded, grace)
        async with self.follower().running() as follower:
            notices = _Notices(self.name)
            async for changed in follower.changes(lambda: schedule.seconds_to_next(time.monotonic())):
                notices.consider(follower, changed)
                if follower.ledger is None:
                    continue
                plan, now = follower.ledger.plan, time.monotonic()
                for index in {position // size for position in changed}:
                    group = _group(plan, follower.results, index)
                    schedule.update(index, ended=len(group), graded=len(group.graded), now=now)
                due = schedule.take(now)
                for index in due + (schedule.rest(plan.total // size) if follower.ended else []):
                    if not follower.ended:  # the caller may have kept us waiting, and then more have ended
                        await follower.look(set(_members(plan, index)) - follower.results.keys())
                    if group := _group(plan, follower.results, index):
                        yield group
                if not follower.ended and schedule.taken == plan.total // size:
                    return
        _raise_if_stopped_short(follower)

    async def results(self) -> list[RolloutResult]:
        """Waits for every rollout, and returns them task by task."""
        async with self.follower().running() as follower:
            notices = _Notices(self.name)
            async for changed in follower.changes():
                notices.consider(follower, changed)
        _raise_if_stopped_short(follower)
        return [result for _, result in sorted(follower.results.items())]

    async def plan(self) -> BenchmarkPlan:
        """Waits for the plan. Its `broken` lists the tasks that cannot run, which have no group."""
        resource = await until(self._connection, "benchmark", self._resource, _is_planned)
        status = resource["status"]
        if "total" not in status:
            raise BatchFailed(f"benchmark/{self.name} never started: {status.get('message')}")
        return (await self._open_ledger(status)).plan

    async def status(self) -> BenchmarkStatus:
        return BenchmarkStatus.model_validate((await self.resource()).get("status") or {})

    async def cancel(self, *, wait: bool = False) -> None:
        """Stops what is still running; results are kept. With `wait`, no model call outlasts it."""
        try:
            if not has_ended(await self.resource()):  # a finished one stays open to a retry
                resource = await self.change({"cancel": True})
                if wait:
                    await until(self._connection, "benchmark", resource, has_ended)
        except Deleted:
            while wait and await self._connection.retried(self._has_pods):  # deleting cancels too
                await asyncio.sleep(1)

    async def retry(
        self, *, redraw: bool = False, base_url: str | Mapping[str, str] | None = None
    ) -> RetryPlan:
        """Runs again the slots that the cluster or the model server lost, and resumes a halted Benchmark.

        An unscored slot whose ending the agent may have caused is left alone. `redraw` runs it too, though
        its first result still counts. `base_url` says where the model is served now, or each agent's.
        """
        benchmark, board = await self.resource(), None
        if "total" in (status := benchmark.get("status") or {}):
            ledger = await self._open_ledger(status)
            board = await self._connection.retried(ledger.scoreboard)
        urls = {ANY_AGENT: base_url} if isinstance(base_url, str) else base_url or {}
        retry = plan_retry(benchmark, board, redraw=redraw, base_urls=urls)
        if retry.left_alone:
            log.warning(
                "benchmark/%s: leaving %s alone, since the agent may have caused that, and drawing until "
                "it passes would inflate its score; a redraw runs them again without counting them",
                *(self.name, tallied(retry.left_alone)),
            )
        if retry.changes:
            await self.change(retry.changes)
        return retry

    async def delete(self) -> None:
        """Cancels it, and removes it and its Rollouts from the cluster. The store keeps everything."""
        kube, namespace = self._connection.kube, self._connection.namespace
        options = {"preconditions": {"uid": self._resource["metadata"]["uid"]}}
        try:
            await self._connection.retried(lambda: kube.delete(BENCHMARKS, namespace, self.name, options))
        except KubeError as error:
            if error.status != 409:  # the name is another Benchmark's by now
                raise

    async def change(self, spec: Object) -> Object:
        """Patches the mutable fields, such as parallelism and suspend."""
        kube, namespace = self._connection.kube, self._connection.namespace
        patch = {"metadata": {"uid": self._resource["metadata"]["uid"]}, "spec": spec}
        try:
            return await self._connection.retried(lambda: kube.patch(BENCHMARKS, namespace, self.name, patch))
        except KubeError:
            await self.resource()  # Deleted says it better, if that is the cause
            raise

    def follower(self) -> Follower:
        """For progress displays, which want each result as it comes."""
        return Follower(self._connection, self._resource)

    async def resource(self) -> Object:
        """The Benchmark as the API server has it now."""
        return await Tracker(self._connection, "benchmark", self._resource).refresh()

    async def _open_ledger(self, status: Object) -> Ledger:
        store = self._connection.store
        return await self._connection.retried(lambda: Ledger.open(store, status["artifacts"]))

    async def _has_pods(self) -> bool:
        slot = Slot(0, 0, 0)
        prefix = rollout_name(self.name, self._resource["metadata"]["uid"], slot).removesuffix(slot.name)
        pods = self._connection.kube.list(PODS, self._connection.namespace, ROLLOUT_LABEL)
        return any([pod["metadata"]["labels"][ROLLOUT_LABEL].startswith(prefix) async for pod in pods])


class _Notices:
    """Logs what a caller who only awaits results would otherwise never learn."""

    def __init__(self, name: str) -> None:
        self._name, self._planned = name, False
        self._quiet_since, self._said = time.monotonic(), ""

    def consider(self, follower: Follower, changed: set[int]) -> None:
        if follower.ledger and not self._planned:
            self._planned = True
            for task in follower.ledger.plan.broken[:10]:
                log.warning("benchmark/%s leaves out task %r: %r", self._name, task.name, task.reason)
            if follower.ledger.damage:
                log.warning("benchmark/%s: %s", self._name, follower.ledger.damage)
        for result in filter(None, map(follower.results.get, changed)):
            if result.outcome == UNREADABLE:
                log.warning("benchmark/%s has an unscored member: %s", self._name, result.message)
        if changed:
            self._quiet_since = time.monotonic()
        elif time.monotonic() - self._quiet_since > _QUIET_SECONDS:
            reason = follower.waiting_for()
            if reason and reason != self._said:
                self._said = reason
                log.warning("benchmark/%s is waiting: %s", self._name, reason)


def _members(plan: BenchmarkPlan, index: int) -> range:
    return range(index * plan.rollouts_per_task, (index + 1) * plan.rollouts_per_task)


def _group(plan: BenchmarkPlan, results: dict[int, RolloutResult], index: int) -> Group:
    members = _members(plan, index)
    slot = plan.slot(members[0])
    ended = tuple(results[position] for position in members if position in results)
    task = next((each.task for each in ended if each.outcome != UNREADABLE), plan.tasks[slot.task].name)
    return Group(task, plan.agents[slot.agent].name, ended, len(members) - len(ended))


def _is_planned(resource: Object) -> bool:
    return "total" in (resource.get("status") or {}) or has_ended(resource)


def _raise_if_stopped_short(follower: Follower) -> None:
    status, total = follower.benchmark["status"], follower.ledger and follower.ledger.plan.total
    if status["phase"] == "Failed" and not (total and len(follower.results) == total):
        raise BatchFailed(
            f"benchmark/{follower.benchmark['metadata']['name']} failed: {status.get('message')}"
        )
