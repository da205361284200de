"""The real operator, in as many replicas as there are faults, around the stand-ins."""

import asyncio
import contextlib
import functools
import itertools
import tempfile
from pathlib import Path

from rollyard.api.settings import Settings
from rollyard.controller.main import Operator
from rollyard.controller.runtime.context import Context
from rollyard.storage.store import Store
from rollyard.tasks import datasets
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError
from tests.simulation.api import NAMESPACE, ApiServer, SimulatedKube
from tests.simulation.clock import now
from tests.simulation.links import Link, Network, SimulatedStore
from tests.simulation.nodes import Kubelets
from tests.simulation.sidecar import KINDS, NEEDS_VOLUMES, PLAIN
from tests.support.task_folders import write_task

ROOT = "s3://bucket"
DATASET = f"{ROOT}/datasets/d"
TASKS = [f"{kind}-{number}" for number, kind in enumerate([*KINDS, *[PLAIN] * 5])]
RETRIES = 2


@functools.cache
def dataset():
    """The objects of a real push of TASKS. Call it outside any event loop."""
    with tempfile.TemporaryDirectory() as scratch:
        tasks, pushed = Path(scratch, "tasks"), Path(scratch, "pushed")
        for name in TASKS:
            image = "nonroot" if name.startswith(NEEDS_VOLUMES) else "task"
            settings = f'[environment]\ndocker_image = "{image}"\n'
            write_task(tasks / name, {"task.toml": settings, "solution/solve.sh": "true\n"})
        asyncio.run(datasets.push(Store(), pushed.as_uri(), tasks))
        files = (path for path in sorted(pushed.rglob("*")) if path.is_file())
        return {f"{DATASET}/{path.relative_to(pushed)}": path.read_bytes() for path in files}


class World:
    def __init__(self, seed):
        self.network = Network(seed)
        self.dice = self.network.dice
        self.bucket = dict(dataset())
        self.api = ApiServer(self.network)
        self.kubelets = Kubelets(self)
        self.node_lost_after = self.dice.choice((60, 300, 600))
        self.settings = Settings(
            inspect_images=False,
            image="ours",
            namespaces=[{"name": NAMESPACE, "store": {"url": ROOT}, "datasetPrefixes": [DATASET]}],
            operator_namespace=NAMESPACE,
            node_lost_after=f"{self.node_lost_after}s",
            store_retry_for=self.dice.choice(("1m", "10m")),
            keep_finished=self.dice.choice((0, 10)),
            defaults={"retries": RETRIES, "timeouts": {"start": self.dice.choice(("2m", "10m"))}},
        )
        self.start_limit = parse_duration(self.settings.defaults.timeouts.start)
        self.operators = {}  # each live one's link
        self.crashes = []  # what no process should ever raise
        self._tasks, self._numbers = {}, itertools.count()

    def spawn(self, work):
        def ended(task):
            del self._tasks[task]
            if not task.cancelled() and task.exception():
                self.crashes.append(task.exception())

        task = asyncio.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(ended)
        return task

    async def close(self):
        for link in list(self.operators):
            link.kill()
        while tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def replica(self, lease="rollyard-operator"):
        """An operator's pod, which restarts when it ends. With a `lease` of its own it is a second leader."""
        identity = f"replica-{next(self._numbers)}"
        while True:
            await self._operate(identity, self.settings.model_copy(update={"operator_name": lease}))
            await asyncio.sleep(self.dice.choice((1, 1, 10, 40)))

    async def _operate(self, identity, settings):
        link = Link(self.network, lambda: process.cancel())
        context = Context(SimulatedKube(self.api, link), settings, {}, now)
        context.stores[NAMESPACE] = SimulatedStore(self.bucket, link)

        async def run():
            with contextlib.suppress(RollyardError):  # it says why, and exits
                await Operator(context, identity, self.api.watch).run()

        process, self.operators[link] = self.spawn(run()), context
        try:
            await asyncio.wait([process])
        finally:
            link.kill()
            del self.operators[link]
