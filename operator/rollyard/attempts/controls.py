"""Whose doing it is when the tests hang, or leave no reward or no report.

Two experiments decide. The sidecar repeats the tests beside whatever the agent left running, which shows a
flaky grader. Then a control, the same task and grading in a fresh pod with `oracle` or `nop`, shows whether
the tests work without this agent.
"""

from typing import NamedTuple

from rollyard.attempts.verdict import Verdict
from rollyard.formats.outcomes import DoubtReason, Outcome
from rollyard.formats.plan import PhaseKind
from rollyard.formats.report import Grading, Report
from rollyard.util.durations import format_duration

_CHECK = "try the task with `rollyard tasks check`"
_TASKS_FAULT = (Outcome.GRADER_FAILED, Outcome.GRADER_TIMEOUT)


class Control(NamedTuple):
    """How a control ended."""

    outcome: str
    message: str
    report: Report | None = None

    @property
    def works(self) -> bool | None:
        """Whether the tests work without the agent. None if the control never got as far as showing it."""
        report = self.report
        if self.outcome in _TASKS_FAULT:
            return None if report and report.agent and report.agent.timed_out else False
        grading = report.grading if report and not report.failure else None
        return True if grading and (grading.proven or grading.gave_credit) else None

    def at_step(self, name: str | None) -> "Control":
        """The control as if it had ended with that step."""
        if not (name and self.report):
            return self
        step, outcome = self.report.of_step(name), self.outcome
        if name == self.report.last_step:
            outcome = Outcome.GRADER_FAILED if outcome == Outcome.SETUP_FAILED else outcome
        elif step.phases and outcome != Outcome.NO_REWARD_KEY:
            outcome = Outcome.COMPLETED
        return Control(outcome, self.message, step)


def by_control(report: Report, control: Control | None, broken: Verdict, if_works: Verdict) -> Verdict:
    """`broken`, the task's fault, unless a control shows that the tests work without this agent."""
    if not report.control:
        return broken
    if not control:
        return broken._replace(needs_control=True)
    named = f"a control with {report.control} in a fresh pod"
    if control.works:
        return if_works._replace(message=f"{if_works.message}; {named} was graded")
    if control.works is None:
        return broken.doubted(
            DoubtReason.CONTROL_INCONCLUSIVE,
            f"{named} was to show whether the tests work without this agent, but it ended as "
            f"{control.outcome} ({control.message[:300]}): mend that, and run the rollout again",
        )
    return broken._replace(message=f"{broken.message}; the tests fail for {named} too")


def needs_judge_control(report: Report) -> bool:
    """Whether tests gave no credit after calls to their judge that the sidecar could not see."""
    grading = report.grading
    return bool(report.judge_unseen and report.control == "oracle" and grading and not grading.gave_credit)


def by_judge_control(graded: Verdict, control: Control | None) -> Verdict:
    """`graded`, if the judge gives the oracle credit. One that is down or out of credit gives it none."""
    if not control:
        return graded._replace(needs_control=True)
    if (
        control.report
        and not control.report.failure
        and (grading := control.report.grading)
        and grading.gave_credit
    ):
        return graded
    return graded.doubted(
        DoubtReason.JUDGE_FAILED,
        "the tests have a judge's key, and gave a control with oracle no credit either: read grader.log, "
        "and check the judge",
    )


def judge_tests(report: Report, ending: Verdict, control: Control | None) -> Verdict:
    """For tests that did not show that they ran to their end. `ending` is how the agent itself ended."""
    first, repeat = report.grading, report.phase(PhaseKind.REPEAT).grading
    assert first, "the tests ran"
    broken = Verdict.from_failure(first.failure) if first.failure else _no_report(first)
    if repeat and repeat.proven:
        return broken.doubted(
            DoubtReason.FLAKY_TESTS,
            "the tests failed to finish once, and finished when they were repeated on the same work, so "
            f"either they or the agent's code are flaky: read grader.log, and {_CHECK}",
            repeat.reward,
        )
    if not first.failure and repeat and not repeat.failure and not repeat.runner_started:
        return _judge_early_exit(report, ending._replace(reward=first.reward), broken, control)
    verdict = by_control(report, control, broken, Verdict(Outcome.TESTS_ABORTED, broken.message))
    if verdict.outcome == Outcome.TESTS_ABORTED and broken.outcome == Outcome.GRADER_TIMEOUT and control:
        needed = control.report.phase(PhaseKind.GRADE).seconds if control.report else 0
        if needed > report.phase(PhaseKind.GRADE).seconds / 2:
            return broken.doubted(
                DoubtReason.CONTROL_INCONCLUSIVE,
                f"the tests take {format_duration(needed)} even without this agent, over half of their time "
                "limit, so a busy node could have timed them out: raise timeouts.grading",
            )
    return verdict


def _judge_early_exit(report: Report, graded: Verdict, broken: Verdict, control: Control | None) -> Verdict:
    """test.sh gave a reward, and never came to the command that writes the report.

    That is how a script takes another branch, or turns down missing work. It is also how one gives up
    when it cannot install its tools, and then it gives the oracle nothing either.
    """
    assert report.grading, "the tests ran"
    if report.grading.gave_credit:
        return graded
    if report.control == "oracle":
        return graded if control and control.works else by_control(report, control, broken, graded)
    if report.agent and report.agent.is_oracle:
        return broken
    return graded.doubted(
        DoubtReason.CONTROL_INCONCLUSIVE,
        f"{broken.message}, and the task has no solution with which to show that its tests can run: "
        "read grader.log, and add solution/solve.sh",
    )


def _no_report(grading: Grading) -> Verdict:
    missing = ", ".join(grading.missing_reports)
    message = f"tests/test.sh wrote a reward, but its test runner never wrote {missing}"
    return Verdict(Outcome.GRADER_FAILED, message)
