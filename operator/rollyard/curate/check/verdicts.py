"""What the oracle's and nop's rollouts say about a task. Pure: it only reads results and logs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from rollyard.formats.outcomes import Cause, Outcome
from rollyard.formats.result import Result
from rollyard.ledger.entries import is_pass


class TaskVerdict(StrEnum):
    PASSED = "Passed"
    NO_SOLUTION = "NoSolution"
    SOLUTION_CRASHED = "SolutionCrashed"
    WRONG_ANSWER = "WrongAnswer"
    MISSING_DEPENDENCY = "MissingDependency"
    PASSES_WITH_NOP = "PassesWithNop"
    UNGRADED = "Ungraded"


@dataclass(frozen=True)
class Finding:
    verdict: TaskVerdict
    detail: str = ""
    dependency: str | None = None


@dataclass(frozen=True)
class OracleLogs:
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
    TaskVerdict.WRONG_ANSWER,
    TaskVerdict.MISSING_DEPENDENCY,
    TaskVerdict.SOLUTION_CRASHED,
    TaskVerdict.UNGRADED,
)


def passes(result: Result) -> bool:
    return is_pass(result.reward)


def judge_failure(oracle: Result, logs: OracleLogs, instruction: str) -> Finding:
    """For an oracle rollout that did not pass."""
    if not depends_on_solution(oracle):
        return _ungraded("the oracle", oracle)
    if name := missing_dependency(logs.agent, instruction):
        return Finding(TaskVerdict.MISSING_DEPENDENCY, f"the solution needs {name}", name)
    if oracle.cause != Cause.AGENT and not missing_dependency(logs.grader, instruction):
        return _ungraded("the oracle", oracle)
    if oracle.cause == Cause.AGENT and oracle.outcome != Outcome.COMPLETED:
        last_line = logs.agent.strip().rpartition("\n")[2][-200:]
        how = (
            f"exit code {oracle.agent_exit_code}"
            if oracle.outcome == Outcome.AGENT_FAILED
            else oracle.outcome
        )
        return Finding(TaskVerdict.SOLUTION_CRASHED, ": ".join(filter(None, [how, last_line])))
    if name := missing_dependency(logs.grader, instruction):
        return Finding(TaskVerdict.MISSING_DEPENDENCY, f"the grader needs {name}", name)
    return Finding(TaskVerdict.WRONG_ANSWER, f"the solution got {oracle.reward:g}")


def judge_nop(nop: Result) -> Finding:
    """For a task whose oracle passed."""
    if nop.reward is None:
        return _ungraded("nop", nop)
    if passes(nop):
        return Finding(TaskVerdict.PASSES_WITH_NOP, f"doing nothing gets {nop.reward:g}")
    return Finding(TaskVerdict.PASSED, f"doing nothing gets {nop.reward:g}" if nop.reward else "")


def furthest(findings: Sequence[Finding]) -> int:
    """The index of the failure to report."""
    return min(range(len(findings)), key=lambda index: _FURTHEST.index(findings[index].verdict))


def depends_on_solution(oracle: Result) -> bool:
    """Whether another solution could have fared better."""
    return oracle.cause == Cause.AGENT or oracle.outcome in (Outcome.GRADER_FAILED, Outcome.GRADER_TIMEOUT)


def missing_dependency(log: str, instruction: str) -> str | None:
    """The first program or library that a log says is absent, unless the task is to write that very thing."""
    own = {part.partition(".")[0] for path in _PATH.findall(instruction) for part in path.split("/") if part}
    for match in _MISSING.finditer(log):
        name = match[match.lastindex or 0].rstrip(".")
        if name.partition(".")[0] not in own:
            return name
    return None


def _ungraded(who: str, result: Result) -> Finding:
    return Finding(TaskVerdict.UNGRADED, f"{who} ended as {result.outcome}: {result.message}")
