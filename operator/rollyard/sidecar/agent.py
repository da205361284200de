"""The agent's turn: its files, its start, its clock and its end."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from rollyard.capture.recording import Recording
from rollyard.formats.plan import Plan
from rollyard.formats.report import AgentRun
from rollyard.runner.protocol import without
from rollyard.sidecar.container import Container, Inspection
from rollyard.sidecar.errors import Refused
from rollyard.sidecar.link import Job
from rollyard.sidecar.places import Places
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)

_KILLED = 137
_CHECK_SECONDS = 120
_ERROR_BYTES = 2000


class AgentTurn:
    """Keeps its facts as it goes, so that they are there however it is cut short."""

    def __init__(self, plan: Plan, places: Places, sandbox: Container, instruction: str) -> None:
        self._plan, self._places, self._sandbox, self._instruction = plan, places, sandbox, instruction
        self._user = plan.task.agent.user or sandbox.user
        self.job = sandbox.link.new_job()
        self.facts = AgentRun(time_limit=plan.timeouts.agent)
        self.started = False

    async def stage(self, bundle: Path) -> None:
        launch, places, sandbox = self._plan.agent.launch, self._places, self._sandbox
        files = {places.instruction: self._instruction, **launch.files}
        if launch.envelope:
            files[launch.envelope.path] = launch.envelope.wrap(self._instruction)
        for path, text in files.items():
            await sandbox.write(path, text.encode(), self._user)
        if launch.solution:
            if not (bundle / "solution/solve.sh").is_file():
                raise Refused("the oracle needs solution/solve.sh, and the task has none")
            (bundle / "solution/solve.sh").chmod(0o755)
            await sandbox.put(bundle / "solution", places.solution, user=self._user)
        if launch.toolchain:
            version = await sandbox.read(f"{places.toolchain}/VERSION", 200)
            if isinstance(version, bytes):
                self.facts.version = version.decode(errors="replace").strip() or None
        if launch.check:
            await self._check(launch.check)

    async def _check(self, command: list[str]) -> None:
        """An agent that cannot work in this image is the task's problem, and must not score 0."""
        withheld = self._plan.agent.launch.withheld
        job = await self._sandbox.start(command, user=self._user, env=self._env(), withheld=withheld)
        if not await self._sandbox.finishes(job, _CHECK_SECONDS):
            raise Refused(f"the agent's own check of this image took over {format_duration(_CHECK_SECONDS)}")
        if job.exit_code:
            reason = job.last_words(500) or f"its check exited with code {job.exit_code}"
            raise Refused(f"the agent cannot run in this image: {reason}")

    async def run(self, recording: Recording) -> Inspection:
        """When this returns, the agent has ended and the proxy is closed."""
        sandbox, facts, job = self._sandbox, self.facts, self.job
        before = await sandbox.inspect()
        await self._start()
        facts.timed_out = await _runs_out(job, recording.halted, self._clock(recording))
        sandbox.link.check()
        stopped = job.exit_code is None
        await recording.stop()
        if stopped:
            log.info("stopping the agent: %s", "its time is up" if facts.timed_out else "the proxy halted it")
            await sandbox.stop(job, self._plan.timeouts.grace)
        facts.exit_code = job.exit_code
        if stopped or job.exit_code:
            facts.error = job.last_words(_ERROR_BYTES) or None
        if job.exit_code is None:
            raise Refused("the agent could not be stopped")
        log.info("the agent exited with code %d", job.exit_code)
        after = await sandbox.inspect()
        facts.oom_kills = after.oom_kills - before.oom_kills
        facts.oom_killed = facts.oom_kills > 0 and job.exit_code == _KILLED and not stopped
        return after

    async def _start(self) -> None:
        plan = self._plan
        log.info("running the agent %s, for up to %s", plan.agent.name, format_duration(plan.timeouts.agent))
        launch = plan.agent.launch
        self.started = True  # it can break the runner sooner than the runner can reply
        if not launch.command:
            self.job.exit_code = 0
            self.job.over.set()
            return
        try:
            stdin = launch.envelope.path if launch.envelope else self._places.instruction
            await self._sandbox.start(
                launch.command,
                user=self._user,
                env=self._env(),
                withheld=launch.withheld,
                stdin=stdin,
                job=self.job,
            )
        except Refused:
            self.started = False
            raise

    def _env(self) -> dict[str, str]:
        task, launch = self._plan.task, self._plan.agent.launch
        env = without(task.agent.env, launch.withheld) | launch.env
        if launch.solution:
            env = {"DEBIAN_FRONTEND": "noninteractive"} | env | task.solution_env
        if launch.toolchain:
            env["PATH"] = f"{self._places.toolchain}/bin:{env.get('PATH', self._sandbox.path)}"
        return env

    def _clock(self, recording: Recording) -> Callable[[], float]:
        """The seconds left. Time spent waiting out the model server is not the agent's."""
        deadline = time.monotonic() + self._plan.timeouts.agent
        return lambda: deadline + recording.held_seconds - time.monotonic()


async def _runs_out(job: Job, halted: asyncio.Event, seconds_left: Callable[[], float]) -> bool:
    waits = [asyncio.create_task(event.wait()) for event in (job.over, halted)]
    try:
        while not (job.over.is_set() or halted.is_set()):
            if (left := seconds_left()) <= 0:
                return True
            # Held time can be taken back, which brings the deadline nearer.
            await asyncio.wait(waits, timeout=min(max(left, 0.05), 1), return_when=asyncio.FIRST_COMPLETED)
        return False
    finally:
        for wait in waits:
            wait.cancel()
