"""One attempt, from an empty pod to a reward. It gathers facts; the operator draws the verdict."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from socket import socket

from rollyard.capture.recording import Recording
from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import Plan
from rollyard.formats.report import Grading, Report
from rollyard.sidecar import carrying, grading, link, staging, transfers
from rollyard.sidecar.agent import AgentTurn
from rollyard.sidecar.container import Container, Inspection
from rollyard.sidecar.errors import Failed, Gone, Refused, RunnerError
from rollyard.sidecar.outputs import Outputs
from rollyard.sidecar.places import Places
from rollyard.storage.store import Store
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)


class Attempt:
    def __init__(
        self, plan: Plan, places: Places, store: Store, recording: Recording, outputs: Outputs
    ) -> None:
        self._plan, self._places, self._store = plan, places, store
        self._recording, self._outputs = recording, outputs
        self._carry_limits: carrying.Limits = {}
        self.report = Report(started_at=time.time())
        self.instruction = ""
        self.containers: list[Container] = []  # the sandbox, then any grader
        self.turn: AgentTurn | None = None
        self.tests = grading.Tests(plan, places, places.work / "bundle", self.report.warnings)

    async def run(self) -> None:
        """Before the agent starts, a broken sandbox is the task's fault. From then on it is the agent's."""
        try:
            with self._timed("setup"):
                turn = await self._set_up()
            with self._timed("agent"):
                aftermath = await turn.run(self._recording)
            if self._recording.summary().failure:
                log.info("not grading, since the model or the capture failed")
                return
            with self._timed("grading"):
                self.report.grading = await self._grade(aftermath)
        except RunnerError as error:
            started = self.turn and self.turn.started
            raise Failed(Outcome.SANDBOX_LOST if started else Outcome.SETUP_FAILED, str(error)) from None
        finally:
            for container in self.containers:
                container.link.close()

    async def _set_up(self) -> AgentTurn:
        plan, places, task = self._plan, self._places, self._plan.task
        listeners = {"sandbox": link.listen(places.sandbox_socket)}
        if plan.isolation == "Separate":
            listeners["grader"] = link.listen(places.grader_socket)
        log.info("attempt %d of %s: fetching the task %s", plan.attempt, plan.name, task.name)
        try:
            bundle = await transfers.fetch_bundle(plan, self._store, places.work)
            self.instruction = (bundle / "instruction.md").read_bytes().decode(errors="replace")
            await self._recording.start()
        except Failed:
            # A runner that was never answered would keep the pod running until it gave up.
            with contextlib.suppress(Failed):
                await self._connect(listeners)
            raise
        await self._connect(listeners)
        sandbox, grader = self.containers[0], self.containers[-1]
        log.info("staging the task's files")
        await staging.place_files(sandbox, bundle, places, task.agent.user)
        if grader is not sandbox:
            await staging.place_files(grader, bundle, places, task.verifier.user)
            await carrying.check(sandbox, grader, carrying.carried(task, sandbox.workdir, places))
            await grader.mark(task.verifier.user)
        await self.tests.check(grader)
        self.turn = AgentTurn(plan, places, sandbox, self.instruction)
        await self.turn.stage(bundle)
        await staging.start_services(sandbox)
        await self.tests.check_shell(grader)  # only now, since ENTRYPOINT may make the verifier's user
        if grader is not sandbox:
            paths = carrying.carried(task, sandbox.workdir, places)
            self._carry_limits = await carrying.measure(sandbox, paths)
        verifier = task.verifier.user if grader is sandbox else None
        await sandbox.mark(verifier, *(step.user for step in task.collect))
        return self.turn

    async def _grade(self, aftermath: Inspection) -> Grading:
        sandbox, grader = self.containers[0], self.containers[-1]
        await self._collect(sandbox)
        if grader is not sandbox:
            return await self._grade_separately(sandbox, grader)
        await self._save_artifacts(sandbox)
        for name in await self.tests.clear_rewards(sandbox):
            self.report.warnings.append(f"{name} existed before grading, and was removed")
        if aftermath.survivors:
            names = ", ".join(aftermath.names)
            self.report.warnings.append(f"{aftermath.survivors} process(es) outlived the agent: {names}")
        if "shell" in aftermath.changed:
            self.report.warnings.append(f"{sandbox.shell}, which runs the tests, was changed")
        return await self._test(sandbox)

    async def _grade_separately(self, sandbox: Container, grader: Container) -> Grading:
        await sandbox.kill(everything=True)
        await self._save_artifacts(sandbox)
        try:
            await staging.start_services(grader)  # only now, since the two share their ports
            await grader.mark()
        except RunnerError as error:
            return grading.failed(f"the grader's environment did not start: {error}")
        paths = carrying.carried(self._plan.task, sandbox.workdir, self._places)
        warnings = await carrying.carry(sandbox, grader, paths, self._carry_limits, self._places)
        self.report.warnings.extend(warnings)
        sandbox.link.close()
        await grader.reset(self._places.verifier_logs)
        try:
            return await self._test(grader)
        except Gone:
            return grading.failed("the grader's container died while the tests ran: check its memory limit")

    async def _test(self, container: Container) -> Grading:
        result = await self.tests.grade(container)
        await self._outputs.add_verifier_logs(container, self._places.verifier_logs)
        log.info("graded: %s", result.failure.message if result.failure else f"reward {result.reward:g}")
        return result

    async def _connect(self, listeners: dict[str, socket]) -> None:
        task, seconds = self._plan.task, self._plan.timeouts.start
        environments = (task.environment, task.verifier_environment or task.environment)
        deadline = asyncio.get_running_loop().time() + seconds
        for (name, listener), environment in zip(listeners.items(), environments, strict=False):
            log.info("waiting for the %s to start", name)
            try:
                async with asyncio.timeout_at(deadline):
                    connection = await link.accept(listener, name)
            except TimeoutError:
                message = f"the {name} did not start in {format_duration(seconds)}"
                raise Failed(Outcome.START_FAILED, message, recoverable=True) from None
            self.containers.append(Container(connection, environment, forced_root=task.needs_root))

    async def _collect(self, sandbox: Container) -> None:
        """As in Harbor, a hook that fails does not fail the attempt."""
        for step in self._plan.task.collect:
            log.info("running the collect hook `%s`", step.command[:200])
            try:
                job = await sandbox.start([sandbox.shell, "-c", step.command], user=step.user)
                in_time = await sandbox.finishes(job, step.timeout_seconds)
                problem = job.exit_code and f"exited with code {job.exit_code}" if in_time else "timed out"
            except Refused as error:
                problem = f"did not start: {error}"
            if problem:
                self.report.warnings.append(f"the collect hook `{step.command[:200]}` {problem}")

    async def _save_artifacts(self, sandbox: Container) -> None:
        artifacts = carrying.declared(self._plan.task, sandbox.workdir, self._places)
        await self._outputs.add_artifacts(sandbox, artifacts)

    @contextlib.contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.report.timings[phase] = round(time.monotonic() - start, 3)
