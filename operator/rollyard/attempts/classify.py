"""Why an attempt ended: one pure function over the pod's status, the sidecar's report and any control.

Precedence, highest first: a graded report; cancellation; what the cluster did to the pod; a container that
broke; a model or capture failure; the tests; what the sidecar enforced; the context limit; the agent's exit
code. So an error that a kill left behind never hides the kill.

An ending is the agent's only with evidence. Where there is none either way, the verdict has a doubt.
"""

from rollyard.attempts.controls import Control, by_control, by_judge_control, judge_tests, needs_judge_control
from rollyard.attempts.disruption import by_cluster, never_started, unreported
from rollyard.attempts.pod_facts import PodFacts
from rollyard.attempts.steps import combine, in_step
from rollyard.attempts.verdict import Verdict
from rollyard.formats.outcomes import RULES, Cause, DoubtReason, Outcome
from rollyard.formats.plan import GRADER, PhaseKind
from rollyard.formats.report import PhaseError, PhaseResult, Report
from rollyard.util.durations import format_duration

_KILLED = 137
_NEAR_MEMORY_LIMIT = 75  # percent, at the last sample before a kill


def classify(
    pod: PodFacts | None,
    report: Report | None,
    cancelled: str | None = None,
    *,
    control: Control | None = None,
    count_doubt: bool = False,
) -> Verdict:
    """`pod` is None if it is gone, `report` if nothing was committed. `cancelled` says why, if it was."""
    verdict = _verdict(pod, report, cancelled, control, count_doubt)
    if report and not verdict.doubt and RULES[verdict.outcome].cause == Cause.AGENT:
        doubted = (_with_doubt_of_run(verdict, step) for step in report.by_step())
        verdict = next((each for each in doubted if each.doubt), verdict)
        verdict = verdict if verdict.doubt else _with_lost_help(verdict, pod, report)
    return verdict.under(count_doubt=count_doubt)


def _with_lost_help(verdict: Verdict, pod: PodFacts | None, report: Report) -> Verdict:
    """For an agent's ending, if a service or the judge failed. It never looks at the reward."""
    exits = [each for each in pod.service_exits if not each.terms.restarts] if pod else []
    first = min(exits, key=lambda each: each.at, default=None)
    if first and report.started_at and first.at < int(report.started_at):  # a status has whole seconds
        return Verdict(Outcome.SETUP_FAILED, first.describe(starting=False))
    if first:
        return verdict.doubted(
            DoubtReason.SERVICE_FAILED,
            "nothing shows whether the agent caused this, so read its trajectory: "
            + first.describe(starting=False),
        )
    return verdict._replace(doubt=report.doubt)


def is_graded(report: Report) -> bool:
    """Whether the report alone settles the verdict, whatever the pod's status goes on to say."""
    return all(map(_is_step_graded, report.by_step()))


def _is_step_graded(report: Report) -> bool:
    grading = report.grading
    disturbed = report.failure or (report.capture and report.capture.failure) or _node_oom_kills(report)
    disturbed = disturbed or needs_judge_control(report)
    return bool(
        grading and grading.proven and grading.reward is not None and agent_ending(report) and not disturbed
    )


def agent_ending(report: Report) -> Verdict | None:
    """How the agent itself ended, if it did."""
    agent, capture = report.agent, report.capture
    if not agent:
        return None
    if agent.timed_out:
        return Verdict(
            Outcome.AGENT_TIMEOUT, f"the agent was stopped after {format_duration(agent.time_limit)}"
        )
    if capture and capture.budget_exceeded:
        return Verdict(Outcome.BUDGET_EXCEEDED, capture.budget_exceeded)
    if agent.oom_killed:
        return Verdict(Outcome.OUT_OF_MEMORY, "the agent was killed at the sandbox's memory limit")
    if capture and capture.context_limited:
        return Verdict(Outcome.CONTEXT_LIMITED, "the agent's last call stopped on length or did not fit")
    if agent.exit_code is None:
        return None
    if agent.exit_code == 0:
        return Verdict(Outcome.COMPLETED, "the agent finished")
    return Verdict(Outcome.AGENT_FAILED, f"the agent exited with code {agent.exit_code}")


def _verdict(
    pod: PodFacts | None, report: Report | None, cancelled: str | None, control: Control | None, count: bool
) -> Verdict:
    if report and is_graded(report):
        return _by_steps(report, control, count)
    if cancelled:
        return Verdict(Outcome.CANCELLED, cancelled)
    if report and report.author == "operator" and report.failure:
        return Verdict.from_failure(report.failure)
    if pod and (verdict := by_cluster(pod, report) or never_started(pod, report)):
        return verdict
    if not report:
        return unreported(pod)
    if report.failure:
        return Verdict.from_failure(report.failure)
    if kills := _node_oom_kills(report):
        message = f"the node ran out of memory and killed {kills} process(es) of a container within its limit"
        return Verdict(Outcome.DISRUPTED, message)
    # What breaks once the tests have ended costs only the experiment that it was part of.
    last = report.phases[-1] if report.phases else None
    if last and last.error and (not report.grading or _skipped_steps(report, last)):
        return in_step(last.step, _by_broken_step(pod, report, last, last.error, control))
    if report.capture and report.capture.failure:
        return Verdict.from_failure(report.capture.failure)
    return _by_steps(report, control, count)


def _skipped_steps(report: Report, broken: PhaseResult) -> bool:
    return broken.kind == PhaseKind.REPEAT and broken.step in report.steps[:-1]


def _node_oom_kills(report: Report) -> int:
    return sum(phase.node_oom_kills for phase in report.phases)


def _by_steps(report: Report, control: Control | None, count_doubt: bool) -> Verdict:
    verdicts = [
        in_step(step.last_step, _by_tests(step, control and control.at_step(step.last_step), count_doubt))
        for step in report.by_step()
    ]
    return combine(report, verdicts) if report.steps else verdicts[0]


def _by_tests(report: Report, control: Control | None, count_doubt: bool) -> Verdict:
    ending, grading = agent_ending(report), report.grading
    if not (ending and grading):
        return Verdict(Outcome.DISRUPTED, "the sidecar's report holds neither a reward nor a failure")
    if tampering := report.tampering:
        return Verdict(Outcome.TAMPERED, tampering.message)
    if grading.failure and ending.outcome == Outcome.OUT_OF_MEMORY:
        return ending  # a sandbox too starved to grade is still the agent's doing
    verdict = (
        ending._replace(reward=grading.reward) if grading.proven else judge_tests(report, ending, control)
    )
    if grading.proven and needs_judge_control(report):
        verdict = by_judge_control(verdict, control)
    if verdict.outcome != ending.outcome or grading.failure or grading.reward is not None:
        return verdict
    keys = ", ".join(grading.rewards)[:200]
    message = f"reward.json has several keys ({keys}) and none is `reward`: name one in grading.rewardKey"
    unnamed = Verdict(Outcome.NO_REWARD_KEY, message)
    if not count_doubt or (control and control.outcome == Outcome.NO_REWARD_KEY):
        return unnamed
    # A policy could write such a file itself, to be rid of its 0.
    return by_control(report, control, unnamed, Verdict(Outcome.TESTS_ABORTED, message))


def _by_broken_step(
    pod: PodFacts | None, report: Report, phase: PhaseResult, error: PhaseError, control: Control | None
) -> Verdict:
    """A later step's set-up may fail for any agent, or only for want of this one's work."""
    step, control = report.of_step(phase.step), control and control.at_step(phase.step)
    if step.agent or not report.agent:
        return _by_broken_phase(pod, step, phase, error, control)
    agents = Verdict(Outcome.SANDBOX_LOST, error.message)
    if error.kind != "refused":
        return _by_broken_phase(pod, report, phase, error, control)
    return by_control(report, control, Verdict(Outcome.SETUP_FAILED, error.message), agents)


def _by_broken_phase(
    pod: PodFacts | None, report: Report, phase: PhaseResult, error: PhaseError, control: Control | None
) -> Verdict:
    if not report.agent:
        return Verdict(Outcome.SETUP_FAILED, error.message)
    lost = Verdict(Outcome.SANDBOX_LOST, error.message)
    if error.kind == "brokenByAgent":
        return lost
    exited, exit_code = error.kind == "exited", pod and pod.container(phase.container).exit_code
    killed = exited and exit_code in (_KILLED, None)  # which nothing in a container can do to its runner
    if killed and error.memory_percent >= _NEAR_MEMORY_LIMIT:
        verdict = Verdict(
            Outcome.OUT_OF_MEMORY, f"the whole {phase.container} was killed at its memory limit"
        )
    elif killed:
        verdict = lost._replace(message=f"the whole {phase.container} was killed").doubted(
            DoubtReason.UNPROVEN_MEMORY_KILL,
            f"it was last seen below {error.memory_percent + 5}% of its memory limit, so its node may have "
            "run out: look for SystemOOM in the node's events, and have each pod request what it uses",
        )
    elif report.agent.exit_code is None:
        verdict = lost
    else:
        verdict = lost.doubted(
            DoubtReason.FAILED_AFTER_AGENT,
            f"the {phase.kind} phase failed after the agent had ended, and nothing shows that the agent "
            "caused it: read the trajectory's last tool calls, and check the node's health",
        )
    # The tests, or the grader's own services, may break their container for any agent.
    if (phase.kind == PhaseKind.GRADE and exited) or (phase.kind, phase.container) == (
        PhaseKind.HEALTH,
        GRADER,
    ):
        broken = Verdict(Outcome.GRADER_FAILED, f"the tests could not finish: {verdict.message}")
        return by_control(report, control, broken, verdict)
    return verdict


def _with_doubt_of_run(verdict: Verdict, report: Report) -> Verdict:
    """It looks only at what happened while the agent ran, so that doubt never depends on the reward."""
    capture = report.capture
    if capture and capture.doubt:
        return verdict._replace(doubt=capture.doubt)
    if capture and not capture.usage.calls and report.agent and report.agent.has_model:
        return verdict.doubted(
            DoubtReason.NEVER_CALLED_MODEL,
            "the agent has a model and never called it, so this says nothing about the model: read "
            "agent.log, and check that the agent starts and uses $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL",
        )
    if report.agent and report.agent.entrypoint_error:
        return verdict.doubted(
            DoubtReason.ENTRYPOINT_FAILED,
            f"{report.agent.entrypoint_error}, while the agent ran. Docker would have ended the container: "
            "read sandbox-entrypoint.log in outputs.tar.gz, and give the task a health check",
        )
    return verdict
