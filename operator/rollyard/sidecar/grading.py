"""Runs the tests in a container and reads what they wrote."""

import logging
from pathlib import Path

from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.plan import Plan
from rollyard.formats.report import Grading
from rollyard.sidecar import rewards
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import Refused
from rollyard.sidecar.link import Job
from rollyard.sidecar.places import Places
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)

_PROBE_SECONDS = 30
_SECOND_RUN_SECONDS = 120  # the pod's backstop deadline has room for this much


def failed(message: str, outcome: Outcome = Outcome.GRADER_FAILED, exit_code: int | None = None) -> Grading:
    return Grading(failure=Failure(outcome=outcome, message=message), exit_code=exit_code)


class Tests:
    def __init__(self, plan: Plan, places: Places, bundle: Path, warnings: list[str]) -> None:
        self._plan, self._places, self._warnings = plan, places, warnings
        self._folder = bundle / "tests"
        self.job: Job | None = None

    async def check(self, container: Container) -> None:
        """Finds a task without tests before any of the agent's time is spent on it."""
        if (self._folder / "test.sh").is_file():
            (self._folder / "test.sh").chmod(0o755)
            await container.reset(self._places.tests)
        elif not isinstance(await container.read(f"{self._places.tests}/test.sh", 0), bytes):
            raise Refused("the task has no tests/test.sh, in its folder or in its verifier's image")

    async def check_shell(self, container: Container) -> None:
        """Once the agent has run, a shell that does not work counts against it."""
        try:
            if not await self._shell_works(container):
                raise Refused(f"{container.shell} does not run even an empty command")
        except Refused as error:
            raise Refused(f"the tests cannot run in this image: {error}") from None

    async def clear_rewards(self, container: Container) -> list[str]:
        """Returns the reward files that were there."""
        proofs = [name.partition("/")[0] for name in self._plan.require_files]
        found = await container.reset(self._places.verifier_logs, only=[*rewards.FILES, *proofs])
        return [name for name in rewards.FILES if name in found]

    async def grade(self, container: Container) -> Grading:
        """A failure counts against the task only if nothing shows that the agent brought it about."""
        limit = self._plan.timeouts.grading
        before = await container.inspect()
        _refuse_changed_limits(before.changed)
        log.info("running the tests in the %s, for up to %s", container.link.name, format_duration(limit))
        self.job = container.link.new_job()
        grading = await self._run(container, self.job, limit)
        after = await container.inspect()
        _refuse_changed_limits(after.changed)
        if kills := after.oom_kills - before.oom_kills:
            self._warnings.append(f"the memory limit ended {kills} process(es) while the tests ran")
        if not grading.failure:
            return grading
        if "shell" in before.changed:
            raise Refused(f"the agent changed {container.shell}, and then {grading.failure.message}")
        if not await self._shell_works(container):
            raise Refused(
                f"{container.shell} no longer runs even an empty command: {grading.failure.message}"
            )
        if before.survivors and await self._works_alone(container, min(limit, _SECOND_RUN_SECONDS)):
            raise Refused(
                f"the tests give a reward only without the agent's processes: {grading.failure.message}"
            )
        if kills:
            grading.failure.message += "; the memory limit ended a process while the tests ran"
        return grading

    async def _shell_works(self, container: Container) -> bool:
        probe = await container.start([container.shell, "-c", ":"], user=self._plan.task.verifier.user)
        return await container.finishes(probe, _PROBE_SECONDS) and not probe.exit_code

    async def _works_alone(self, container: Container, limit: float) -> bool:
        """The reward of this run is never used: the services that the tests may need are gone."""
        log.info("there is no reward: running the tests again without the agent's processes, to see why")
        await container.kill(everything=False)
        await self.clear_rewards(container)
        return (await self._run(container, container.link.new_job(), limit)).failure is None

    async def _run(self, container: Container, job: Job, limit: float) -> Grading:
        verifier, tests = self._plan.task.verifier, self._places.tests
        if self._folder.is_dir():
            await container.reset(tests)
            await container.put(self._folder, tests, user=verifier.user or container.user)
        await container.start(
            [container.shell, f"{tests}/test.sh"], user=verifier.user, env=verifier.env, job=job
        )
        if not await container.finishes(job, limit):
            return failed(f"tests/test.sh was stopped after {format_duration(limit)}", Outcome.GRADER_TIMEOUT)
        try:
            reward = await self._read_reward(container, job)
            await self._require_files(container)
        except rewards.InvalidReward as error:
            return failed(str(error), exit_code=job.exit_code)
        if reward.warning:
            self._warnings.append(reward.warning)
        return Grading(reward=reward.value, rewards=reward.parts, exit_code=job.exit_code)

    async def _read_reward(self, container: Container, job: Job) -> rewards.Reward:
        folder = self._places.verifier_logs
        for name in rewards.FILES:
            content = await container.read(f"{folder}/{name}", rewards.MAX_BYTES + 1)
            if isinstance(content, str):
                raise rewards.InvalidReward(f"cannot read {folder}/{name}: {content}")
            if content is not None:
                return rewards.parse(name, content)
        last_line = job.last_words(200).rpartition("\n")[2]
        raise rewards.InvalidReward(
            f"tests/test.sh exited with code {job.exit_code} and wrote no reward file in {folder}"
            + (f"; its last line was {last_line!r}" if last_line else "")
        )

    async def _require_files(self, container: Container) -> None:
        for name in self._plan.require_files:
            path = f"{self._places.verifier_logs}/{name}"
            if not isinstance(await container.read(path, 0), bytes):
                raise rewards.InvalidReward(
                    f"tests/test.sh wrote a reward but not {path}, which grading.requireFiles asks for "
                    "as proof that the tests ran"
                )


def _refuse_changed_limits(changed: list[str]) -> None:
    if "limits" in changed:
        raise Refused(
            "the runner's resource limits or priority were changed, and the tests would inherit them"
        )
