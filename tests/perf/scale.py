"""What the operator costs at scale, with a SIMULATED node: see simulated_node.py.

    python -m tests.perf.scale run 10000 --parallelism 1000
    python -m tests.perf.scale restart 5000

Each measurement installs a release of its own, and fails unless every slot ran once and has one result.
"""

import argparse
import asyncio
import contextlib
import json
import re
import tempfile
import time
from pathlib import Path

from hack.dev import releases
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.kube.client import Kube
from rollyard.ledger.slots import Ledger
from rollyard.storage.store import Store
from rollyard.tasks import datasets
from tests.cluster.harness import ApiError, Release, unique
from tests.cluster.harness.benchmark import Benchmark, write_task
from tests.perf.simulated_node import SimulatedNode, placement

PER_TASK = 10

_PATIENCE_SECONDS = 900  # without any progress; on two cores, one pass over 10,000 rollouts takes minutes
_FIRST_RELIST_SECONDS = 25  # the operator lists everything again soon after it starts, and that counts
_TICKS_PER_SECOND = 100  # of /proc/PID/stat


def run(rollouts, parallelism=1000):
    """One Benchmark from its creation to its end. The CPU leaves out the operator's start."""

    async def measure(trial):
        idle, began = await trial.usage(), time.monotonic()
        trial.start()
        await trial.wait(lambda status: status.get("phase") == "Succeeded")
        seconds, used = time.monotonic() - began, await trial.usage()
        return used | {
            "cpu_seconds": round(used["cpu_seconds"] - idle["cpu_seconds"], 2),
            "seconds": round(seconds),
        }

    return _in_release({}, rollouts, parallelism, measure)


def restart(rollouts):
    """A killed operator, from its start until it is idle. A fifth of the Rollouts have running pods."""
    running = rollouts // 5

    async def measure(trial):
        trial.node.allow(rollouts - running)
        trial.start()
        await trial.wait(
            lambda status: status.get("done") == rollouts - running and len(trial.node.runs) == rollouts
        )
        await trial.quiet()
        await trial.kill_operator()
        trial.benchmark.edit(parallelism=running + 1)  # its answer shows that the run has been restored
        await trial.wait(lambda status: status["observedGeneration"] == 2)
        await asyncio.sleep(_FIRST_RELIST_SECONDS)
        used = await trial.quiet()
        trial.node.allow(running)
        await trial.wait(lambda status: status["phase"] == "Succeeded")
        return used

    return _in_release({"keepFinished": rollouts}, rollouts, running, measure)


class _Trial:
    def __init__(self, release, node, dataset, parallelism):
        self.release, self.node = release, node
        self.status_bytes = 0
        self.benchmark = None
        self._spec = {"dataset": {"uri": dataset}, "parallelism": parallelism, "rolloutsPerTask": PER_TASK}

    def start(self):
        template = {"spec": {"pod": placement(self.release.namespace), "timeouts": {"start": "1h"}}}
        agents = [{"name": "nop", "spec": {"preset": "nop"}}]
        self.benchmark = Benchmark(self.release, "scale", agents=agents, template=template, **self._spec)

    async def wait(self, condition):
        progress, since = None, time.monotonic()
        while not condition(status := await self._status()):
            if (now := (status.get("done"), len(self.node.runs))) != progress:
                progress, since = now, time.monotonic()
            stuck = time.monotonic() - since > _PATIENCE_SECONDS or status.get("phase") in TERMINAL_PHASES
            assert not stuck, f"the Benchmark makes no progress: {status}"
            await asyncio.sleep(1)

    async def usage(self):
        """From the kernel's own account of the operator's process."""
        command = ["exec", "deployment/rollyard-operator", "--", "cat", "/proc/1/stat", "/proc/1/status"]
        text = (await asyncio.to_thread(self.release.kubectl, *command)).stdout
        user, system = text.partition(") ")[2].split()[11:13]
        peak_kib = int(re.search(r"VmHWM:\s+(\d+) kB", text)[1])
        return {
            "cpu_seconds": (int(user) + int(system)) / _TICKS_PER_SECOND,
            "peak_rss_mb": round(peak_kib * 1024 / 1e6),
        }

    async def quiet(self):
        """The usage, once the operator takes under 2% of a core."""
        used = await self.usage()
        for _ in range(_PATIENCE_SECONDS // 5):
            await asyncio.sleep(5)
            before, used = used, await self.usage()
            if used["cpu_seconds"] - before["cpu_seconds"] < 0.1:
                return used
        raise AssertionError("the operator never came to rest")

    async def kill_operator(self):
        assert self.release.kill(self.release.operator_pods()[0]["metadata"]["name"], "operator")
        await self.wait(lambda _: self.restarts())

    def restarts(self):
        (pod,) = self.release.operator_pods()
        return pod["status"]["containerStatuses"][0]["restartCount"]

    async def _status(self):
        status = (await asyncio.to_thread(self.benchmark.get))["status"]
        self.status_bytes = max(self.status_bytes, len(json.dumps(status, separators=(",", ":"))))
        return status


def _in_release(values, rollouts, parallelism, measure):
    assert rollouts > 0, "name a size"
    assert rollouts % PER_TASK == 0, f"the size must be a multiple of {PER_TASK}"
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Release(unique("scale"), Path(scratch))) as release,
    ):
        try:
            releases.install(release.namespace, values | {"inspectImages": False})  # no image ever starts
            release.wait_until_ready()
            for number in range(rollouts // PER_TASK):
                write_task(Path(scratch, f"tasks/{number:06}"), "simulated", instruction=f"Task {number}")
            return asyncio.run(_conduct(release, Path(scratch, "tasks"), rollouts, parallelism, measure))
        finally:
            _remove(release)


async def _conduct(release, tasks, rollouts, parallelism, measure):
    store, dataset = Store(release.store.options), f"{release.tenant['datasetPrefixes'][0]}/scale"
    await datasets.push(store, dataset, tasks)
    async with await Kube.connect(str(release.kubeconfig)) as kube, asyncio.TaskGroup() as group:
        node = SimulatedNode(kube, store, release.namespace, total=rollouts, parallelism=parallelism)
        serving = group.create_task(node.serve())
        trial = _Trial(release, node, dataset, parallelism)
        figures = await measure(trial)
        serving.cancel()
    status = trial.benchmark.get()["status"]
    ledger = await Ledger.open(store, status["artifacts"])
    results = [each async for history in ledger.histories() for each in history.rounds]
    results = [(each.slot, each.result.reward, each.result.attempt) for each in results]
    assert results == [(slot, 1, 1) for slot in ledger.plan.slots()], "a slot lacks its one result"
    assert len(results) == len(node.runs) == node.runs.total() == rollouts, "a slot ran twice"
    assert status["outcomes"] == {"Completed": rollouts}
    assert node.peak <= parallelism
    return {
        "nodes": "simulated",
        "rollouts": rollouts,
        "peak_running_pods": node.peak,
        "status_bytes": trial.status_bytes,
        "operator_restarts": trial.restarts(),
    } | figures


def _remove(release):
    """After a failure there are pods left, on a node that will never confirm their deletion."""
    release.delete("Namespace", release.namespace)
    for pod in release.list("Pod", "rollyard.dev/role"):
        with contextlib.suppress(ApiError):
            release.patch("Pod", pod["metadata"]["name"], {"metadata": {"finalizers": None}})
        release.delete("Pod", pod["metadata"]["name"], grace=0)


def main():
    parser = argparse.ArgumentParser(description="The operator's CPU and memory, with a simulated node.")
    parser.add_argument("measure", choices=["run", "restart"])
    parser.add_argument("rollouts", type=int)
    parser.add_argument("--parallelism", type=int, default=1000, help="for run")
    given = parser.parse_args()
    print(
        json.dumps(
            run(given.rollouts, given.parallelism) if given.measure == "run" else restart(given.rollouts)
        )
    )


if __name__ == "__main__":
    main()
