"""A pod's sidecar: made-up work, committed by the real protocol."""

import asyncio
import functools

from rollyard.formats import codec
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.report import Grading, Termination
from rollyard.sidecar import transfers
from rollyard.sidecar.errors import AttemptClosed, AttemptFailed
from rollyard.storage import layout
from tests.unit.attempts.reports import failure, graded, phase, report

# What the agent does on a task whose name starts so, and the outcome and score that it deserves.
PLAIN, NEEDS_VOLUMES, HANGS_TESTS, BROKEN_TESTS, WRECKS_SANDBOX = KINDS = (
    "plain",
    "volumes",
    "hangs",
    "broken",
    "wrecks",
)


class Sidecar:
    """`truth` is the outcome and the score that its work deserves, once that work is done."""

    def __init__(self, uid, plan, store, dice):
        self.uid, self.plan, self.store, self._dice = uid, plan, store, dice
        self.sigterm = asyncio.Event()
        self.truth = None
        self.agent_started = self.committed = False

    async def run(self):
        """Returns its termination message."""
        plan, kind = self.plan, self.plan.task.name.partition("-")[0]
        try:
            facts = await self._work(kind)
        except AttemptClosed:
            return Termination(committed=False, agent_started=False)
        except AttemptFailed as error:
            facts = report(failed=error.failure.outcome, grading=None)
            facts.phases, facts.agent = [], None
        if isinstance(facts, Termination):
            return facts
        facts.warnings, facts.control = [self.uid], plan.control

        def finish(upload_failure):
            facts.failure = facts.failure or upload_failure
            return codec.encode(facts)

        trajectory = layout.Artifacts(plan.artifacts).attempt(plan.attempt, layout.TRAJECTORY)
        uploads = [functools.partial(self.store.put, trajectory, self.uid.encode())] * self.agent_started
        try:
            self.committed = await transfers.upload_and_report(plan, self.store, uploads, finish)
        except AttemptFailed as error:
            return Termination(committed=False, failure=error.failure, agent_started=self.agent_started)
        return Termination(committed=self.committed, failure=facts.failure, agent_started=self.agent_started)

    async def _work(self, kind):
        plan, dice = self.plan, self._dice
        await transfers.check_open(plan, self.store)
        if kind == NEEDS_VOLUMES and not plan.containers[0].volumes:
            return Termination(committed=False, volumes={"sandbox": ["/logs"]}, agent_started=False)
        self.agent_started = True
        try:
            await asyncio.wait_for(self.sigterm.wait(), dice.choice((0.5, 0.5, 2, 2, 5, 30, 200)))
        except TimeoutError:
            self.truth, facts = _ending(kind, plan.agent.preset == "oracle", dice)
            return facts
        facts = report(grading=None, exit_code=None)
        facts.failure = Failure(outcome=Outcome.DISRUPTED, message="the pod was told to stop")
        return facts


def _ending(kind, is_control, dice):
    if kind == BROKEN_TESTS:
        return ("GraderFailed", None), report(grading=Grading(failure=failure("GraderFailed")))
    if kind == HANGS_TESTS and not is_control:
        return ("TestsAborted", 0), report(grading=Grading(failure=failure("GraderTimeout")))
    if kind == WRECKS_SANDBOX:
        return ("SandboxLost", 0), report(phase("grade", "brokenByAgent"), grading=None)
    reward = dice.randrange(1000) / 999  # so that a second draw shows
    return ("Completed", reward), report(grading=graded(reward), seconds=1)
