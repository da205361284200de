"""What the oracle's and nop's rollouts say about a task. Pure: it only reads results and logs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from rollyard.formats.outcomes import Cause, DoubtReason, Outcome
from rollyard.formats.result import Result
from rollyard.ledger.entries import is_pass


class TaskVerdict(StrEnum):
    """What a check concludes about a task."""

    PASSED = "Passed"
    NO_SOLUTION = "NoSolution"
    SOLUTION_CRASHED = "SolutionCrashed"
    WRONG_ANSWER = "WrongAnswer"
    MISSING_DEPENDENCY = "MissingDependency"
    PASSES_WITH_NOP = "PassesWithNop"
    FLAKY = "Flaky"
    TAMPERED = "Tampered"
    UNGRADED = "Ungraded"


@dataclass(frozen=True)
class TaskFinding:
    """A verdict and its reason."""

    verdict: TaskVerdict
    detail: str = ""
    dependency: str | None = None
    nop_reward: float | None = None  # the most that doing nothing got


@dataclass(frozen=True)
class OracleLogs:
    """The ends of a failed oracle's logs."""

    agent: str = ""
    grader: str = ""


_NAME = r"([\w.+@/-]{1,200})"
_START = r"(?<![\w.+@/-])"  # also keeps the search linear in a long word
_MISSING = re.compile(
    "|".join(
        [
            rf"No module named '?{_NAME}",  # Python
            rf"{_START}{_NAME}: command not found",  # bash
            rf": (?:line )?\d+: (?:exec: )?{_NAME}: not found",  # dash and busybox
            rf"env: ['\u2018]?{_NAME}['\u2019]?: No such file",  # a shebang's interpreter
            rf"{_START}{_NAME}: bad interpreter",
            rf"Cannot find (?:module|package) '(?![./]){_NAME}'",  # Node
            rf"there is no package called ['\u2018]{_NAME}",  # R
            rf"Can't locate {_NAME} in @INC",  # Perl
            rf"cannot load such file -- (?![./]){_NAME}",  # Ruby
            rf"{_START}{_NAME}: cannot open shared object file",
            rf"fatal error: {_NAME}: No such file",  # a C header
        ]
    )
)
# As an instruction writes one: /app/cleaner, ./cleaner, cleaner/ or cleaner.py, but not pandas/numpy.
_PATH = re.compile(r"(?<![\w./:-])(?:\.?/[\w./-]+|[\w/-]+(?:\.(?:py|h|pm|so)\b|/(?!\w)))")
# Among failed candidates, the one that got furthest says the most about the task.
_FURTHEST = (
    TaskVerdict.FLAKY,
    TaskVerdict.TAMPERED,
    TaskVerdict.WRONG_ANSWER,
    TaskVerdict.MISSING_DEPENDENCY,
    TaskVerdict.SOLUTION_CRASHED,
    TaskVerdict.UNGRADED,
)


def passes(result: Result) -> bool:
    """Full marks, with no doubt."""
    return is_pass(result.reward) and not result.doubt


def telling_failure(oracles: Sequence[Result]) -> int | None:
    """The index of the run that says most about why the oracle does not always pass, or None if it does."""
    failed = [index for index, result in enumerate(oracles) if not passes(result)]
    return min(failed, key=lambda index: not depends_on_solution(oracles[index]), default=None)


def judge_oracle(
    oracles: Sequence[Result], failed: Result, logs: OracleLogs, instruction: str
) -> TaskFinding:
    """For the runs of one solution, given the telling failure and its logs."""
    if flaky := _flaky_tests(oracles):
        return flaky
    finding, passed = judge_failure(failed, logs, instruction), sum(map(passes, oracles))
    if passed and depends_on_solution(failed):
        detail = f"the solution passed {passed} of {len(oracles)} runs; in another, {finding.detail}"
        return TaskFinding(TaskVerdict.FLAKY, detail)
    return finding


def judge_failure(oracle: Result, logs: OracleLogs, instruction: str) -> TaskFinding:
    """For an oracle rollout that did not pass."""
    if not depends_on_solution(oracle):
        return _ungraded("the oracle", oracle)
    if oracle.outcome == Outcome.TAMPERED:
        return TaskFinding(TaskVerdict.TAMPERED, f"the solution's pass is not genuine: {oracle.message}")
    if name := missing_dependency(logs.agent, instruction):
        return TaskFinding(TaskVerdict.MISSING_DEPENDENCY, f"the solution needs {name}", name)
    ending = (
        (oracle.agent_outcome or Outcome.COMPLETED)
        if oracle.outcome == Outcome.TESTS_ABORTED
        else oracle.outcome
    )
    if oracle.cause == Cause.AGENT and ending != Outcome.COMPLETED:
        last_line = logs.agent.strip().rpartition("\n")[2][-200:]
        how = f"exit code {oracle.agent_exit_code}" if ending == Outcome.AGENT_FAILED else ending
        return TaskFinding(TaskVerdict.SOLUTION_CRASHED, ": ".join(filter(None, [how, last_line])))
    if name := missing_dependency(logs.grader, instruction):
        return TaskFinding(TaskVerdict.MISSING_DEPENDENCY, f"the grader needs {name}", name)
    if oracle.cause != Cause.AGENT:
        return _ungraded("the oracle", oracle)
    if oracle.reward is None:
        return TaskFinding(TaskVerdict.WRONG_ANSWER, "the tests hung or left no reward after the solution")
    return TaskFinding(TaskVerdict.WRONG_ANSWER, f"the solution got {oracle.reward:.9g}")


def judge_nop(nops: Sequence[Result], limit: float) -> tuple[TaskFinding, int]:
    """For a task whose oracle passed. Also gives the index of the run that decided it."""
    rewards = {index: reward for index, nop in enumerate(nops) if (reward := _nop_reward(nop)) is not None}
    best = max(rewards, key=rewards.__getitem__, default=0)
    most = rewards.get(best, 0)
    times = list(rewards.values()).count(most)
    credit = f"doing nothing gets {most:.9g}" + f" in {times} of {len(nops)} runs" * (times < len(nops))
    if is_pass(most) or (most > 0 and most >= limit):
        return TaskFinding(TaskVerdict.PASSES_WITH_NOP, credit, nop_reward=most), best
    ungraded = [index for index in range(len(nops)) if index not in rewards]
    if not ungraded:
        return TaskFinding(TaskVerdict.PASSED, credit if most > 0 else "", nop_reward=most), best
    index = min(ungraded, key=lambda index: not depends_on_solution(nops[index]))
    finding = _ungraded("nop", nops[index])
    if rewards and depends_on_solution(nops[index]):
        detail = f"nop was graded in {len(rewards)} of {len(nops)} runs; in another, {finding.detail}"
        finding = TaskFinding(TaskVerdict.FLAKY, detail)
    return _flaky_tests(nops) or finding, index


def _nop_reward(nop: Result) -> float | None:
    """Tests that die for want of a solution are an honest 0, and tests that cannot fail are full marks."""
    if nop.doubt:
        return None
    by_outcome: dict[str, float] = {Outcome.TESTS_ABORTED: 0, Outcome.TAMPERED: 1}
    return by_outcome.get(nop.outcome, nop.reward)


def _flaky_tests(results: Sequence[Result]) -> TaskFinding | None:
    doubts = (each.doubt for each in results if each.doubt and each.doubt.reason == DoubtReason.FLAKY_TESTS)
    return next((TaskFinding(TaskVerdict.FLAKY, doubt.message) for doubt in doubts), None)


def furthest(findings: Sequence[TaskFinding]) -> int:
    """The index of the failure to report."""
    return min(range(len(findings)), key=lambda index: _FURTHEST.index(findings[index].verdict))


def depends_on_solution(result: Result) -> bool:
    """Whether the ending is known to be the solution's or the tests' doing, so that another may differ."""
    by_tests = result.outcome in (Outcome.GRADER_FAILED, Outcome.GRADER_TIMEOUT)
    return by_tests or (result.cause == Cause.AGENT and not result.doubt)


def missing_dependency(log: str, instruction: str) -> str | None:
    """The first program or library that a log says is absent, unless the task is to write that very thing."""
    own = {part.partition(".")[0] for path in _PATH.findall(instruction) for part in path.split("/") if part}
    for match in _MISSING.finditer(log):
        name = match[match.lastindex or 0].rstrip(".")
        if name.partition(".")[0] not in own:
            return name
    return None


def _ungraded(who: str, result: Result) -> TaskFinding:
    if doubt := result.doubt:
        detail = f"{who}'s run is doubtful ({doubt.reason}), and --fresh runs it again: {doubt.message}"
        return TaskFinding(TaskVerdict.UNGRADED, detail)
    return TaskFinding(TaskVerdict.UNGRADED, f"{who} ended as {result.outcome}: {result.message}")
