"""A pod in a folder: the real sidecar, a real runner as a child process, and a file:// store."""

import asyncio
import subprocess
import sys

from msgspec.structs import replace

from rollyard.formats import codec
from rollyard.formats.agent import AgentPlan, Launch
from rollyard.formats.capture import CaptureConfig
from rollyard.formats.plan import Plan, Timeouts
from rollyard.formats.pod import PLAN_VARIABLE
from rollyard.formats.report import Report, Termination
from rollyard.sidecar.main import main
from rollyard.sidecar.places import Places
from rollyard.storage.store import Store
from rollyard.tasks import datasets
from rollyard.tasks.inline import push_inline

RUNNER = "import sys; from rollyard.runner.main import main; sys.exit(main())"
PASS = "echo 1 > $LOGS/reward.txt"


class Pod:
    """Scripts find its folders in $ROOT, $LOGS and $TESTS."""

    def __init__(self, root):
        self.root = root
        self.attempt = root / "stored/attempt-1"
        self.places = Places(
            **{
                name: type(default)(root / name) if name != "work" else root
                for name, default in Places()._asdict().items()
            }
        )
        self.runner = None

    async def plan(self, script, test=PASS, *, files=None, launch=None, environment=None, **timeouts):
        dataset, files = f"file://{self.root}/dataset", {"tests/test.sh": test, **(files or {})}
        task = await push_inline(Store(), dataset, image="unused", instruction="Do it.", files=files)
        env = {"ROOT": str(self.root), "LOGS": self.places.verifier_logs, "TESTS": self.places.tests}
        environment = replace(task.environment, workdir=f"{self.root}/app", env=env, **(environment or {}))
        return Plan(
            namespace="test",
            name="test",
            uid="uid",
            attempt=1,
            artifacts=f"file://{self.root}/stored",
            bundle=datasets.bundle_uri(dataset, task.digest),
            task=replace(task, environment=environment),
            agent=AgentPlan(
                name="a", launch=launch or Launch(command=["sh", "-c", script]), capture=CaptureConfig()
            ),
            timeouts=Timeouts(**{"start": 60, "agent": 60, "grading": 60} | timeouts),
        )

    def start_runner(self):
        self.runner = subprocess.Popen([sys.executable, "-c", RUNNER, self.places.sandbox_socket, "60"])

    def start(self, plan, **variables):
        environment = {PLAN_VARIABLE: codec.encode(plan).decode(), **variables}
        return asyncio.create_task(main(environment, self.places, port=0))

    async def follow(self, plan, **variables):
        self.start_runner()
        await self.start(plan, **variables)
        return self.report()

    async def run(self, *arguments, **options):
        return await self.follow(await self.plan(*arguments, **options))

    async def until_exists(self, name):
        async with asyncio.timeout(60):
            while not (self.root / name).exists():
                await asyncio.sleep(0.02)

    def report(self):
        return codec.decode((self.attempt / "report.json").read_bytes(), Report, "report.json")

    def last_words(self):
        return codec.decode(self.places.termination_log.read_bytes(), Termination, "the message")

    def close(self):
        if self.runner:
            try:
                self.runner.wait(30)
            finally:
                self.runner.kill()
