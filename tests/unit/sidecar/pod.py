"""A pod in a folder: the real sidecar, a real runner as a child process, and a file:// store."""

import asyncio
import subprocess
import sys

from msgspec.structs import replace

from rollyard.api.rollout import RunOptions
from rollyard.api.settings import Settings
from rollyard.attempts.classify import classify
from rollyard.attempts.plan import AttemptId, build_plan
from rollyard.attempts.wiring import with_variables
from rollyard.formats import codec
from rollyard.formats.agent import AgentPlan, Launch
from rollyard.formats.capture import CaptureConfig
from rollyard.formats.pod import PLAN_VARIABLE
from rollyard.formats.report import Report, Termination
from rollyard.sidecar.main import main
from rollyard.sidecar.paths import PodPaths
from rollyard.storage.store import Store
from rollyard.tasks import datasets
from rollyard.tasks.inline import push_inline

RUNNER = "import sys; from rollyard.runner.main import main; sys.exit(main())"
SETTINGS = Settings(image="i", namespaces=[{"name": "n", "store": {"url": "s3://b"}}], operator_namespace="n")
PASS = "echo 1 > $LOGS/reward.txt"


class Pod:
    """Scripts find its folders in $ROOT, $LOGS and $TESTS."""

    def __init__(self, root):
        self.root = root
        self.attempt = root / "stored/attempt-1"
        self.paths = PodPaths(
            **{
                name: type(default)(root / name) if name != "work" else root
                for name, default in PodPaths()._asdict().items()
            }
        )
        self.runner = None

    async def plan(
        self,
        script,
        test=PASS,
        *,
        files=None,
        launch=None,
        environment=None,
        isolation=None,
        variables=(),
        **timeouts,
    ):
        dataset, files = f"file://{self.root}/dataset", {"tests/test.sh": test, **(files or {})}
        task = await push_inline(Store(), dataset, image="unused", instruction="Do it.", files=files)
        env = {"ROOT": str(self.root), "LOGS": self.paths.verifier_logs, "TESTS": self.paths.tests}
        environment = replace(task.environment, workdir=f"{self.root}/app", env=env, **(environment or {}))
        limits = {name: f"{timeouts.pop(name, 60)}s" for name in ("start", "agent", "grading")}
        plan = build_plan(
            AttemptId("test", "test", "uid", 1, f"file://{self.root}/stored", {}),
            with_variables(replace(task, environment=environment), variables),
            datasets.bundle_uri(dataset, task.digest),
            AgentPlan(
                name="a", launch=launch or Launch(command=["sh", "-c", script]), capture=CaptureConfig()
            ),
            RunOptions(timeouts=limits, grading={"isolation": isolation}),
            SETTINGS,
            {},
        )
        return replace(plan, timeouts=replace(plan.timeouts, **timeouts))

    def start_runner(self):
        self.runner = subprocess.Popen([sys.executable, "-c", RUNNER, self.paths.sandbox_socket, "60"])

    def start(self, plan, **variables):
        environment = {PLAN_VARIABLE: codec.encode(plan).decode(), **variables}
        return asyncio.create_task(main(environment, self.paths, port=0))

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

    def verdict(self):
        return classify(None, self.report())

    def last_words(self):
        return codec.decode(self.paths.termination_log.read_bytes(), Termination, "the message")

    def close(self):
        if self.runner:
            try:
                self.runner.wait(30)
            finally:
                self.runner.kill()
