from types import SimpleNamespace

import pytest

from rollyard.curate.check.verdicts import (
    OracleLogs,
    TaskFinding,
    TaskVerdict,
    furthest,
    judge_failure,
    judge_nop,
    judge_oracle,
    missing_dependency,
    passes,
)
from rollyard.formats.outcomes import RULES, Doubt, score

NO_PANDAS = "ModuleNotFoundError: No module named 'pandas'"
FLAKY = Doubt(reason="FlakyTests", message="they passed the second time")
UNCLEAR = Doubt(reason="FailedAfterAgent", message="unclear")


def ended(outcome, reward=None, doubt=None, agent_outcome=None):
    cause = RULES[outcome].cause
    return SimpleNamespace(
        outcome=outcome,
        cause=cause,
        reward=reward,
        score=score(reward, cause),
        doubt=doubt,
        message="why",
        agent_exit_code=2,
        agent_outcome=agent_outcome,
    )


@pytest.mark.parametrize(
    ("oracle", "logs", "verdict", "detail"),
    [
        (ended("Completed", 0), OracleLogs(), "WrongAnswer", "the solution got 0"),
        (ended("Completed", 0.9), OracleLogs(), "WrongAnswer", "the solution got 0.9"),
        (
            ended("AgentFailed", 0),
            OracleLogs("a\nKeyError: 'x'\n"),
            "SolutionCrashed",
            "exit code 2: KeyError: 'x'",
        ),
        (ended("AgentTimeout", 0), OracleLogs(), "SolutionCrashed", "AgentTimeout"),
        (ended("SandboxLost"), OracleLogs(), "SolutionCrashed", "SandboxLost"),
        (ended("AgentFailed", 0), OracleLogs(NO_PANDAS), "MissingDependency", "the solution needs pandas"),
        (ended("Completed", 0), OracleLogs(NO_PANDAS), "MissingDependency", "the solution needs pandas"),
        (ended("Completed", 0), OracleLogs("", NO_PANDAS), "MissingDependency", "the grader needs pandas"),
        (ended("GraderFailed"), OracleLogs("", NO_PANDAS), "MissingDependency", "the grader needs pandas"),
        (ended("AgentFailed", 0), OracleLogs("", NO_PANDAS), "SolutionCrashed", "exit code 2"),
        (ended("GraderFailed"), OracleLogs(), "Ungraded", "the oracle ended as GraderFailed: why"),
        (ended("Completed", 0.9999999), OracleLogs(), "WrongAnswer", "the solution got 0.9999999"),
        (ended("Tampered"), OracleLogs(), "Tampered", "the solution's pass is not genuine: why"),
        (
            ended("TestsAborted"),
            OracleLogs(),
            "WrongAnswer",
            "the tests hung or left no reward after the solution",
        ),
        (ended("TestsAborted", agent_outcome="AgentFailed"), OracleLogs(), "SolutionCrashed", "exit code 2"),
        (ended("NoRewardKey"), OracleLogs(), "Ungraded", "the oracle ended as NoRewardKey: why"),
        (ended("Disrupted"), OracleLogs(NO_PANDAS), "Ungraded", "the oracle ended as Disrupted: why"),
    ],
)
def test_why_the_oracle_failed(oracle, logs, verdict, detail):
    finding = judge_failure(oracle, logs, "Use pandas.")
    assert (finding.verdict, finding.detail) == (verdict, detail)


def test_full_marks_may_lose_a_bit_to_rounding_but_may_not_be_in_doubt():
    assert passes(ended("Completed", 0.9999999999999999))
    assert not passes(ended("Completed", 1, UNCLEAR))


@pytest.mark.parametrize(("doubt", "verdict"), [(FLAKY, "Flaky"), (UNCLEAR, "Ungraded")])
def test_a_doubtful_oracle_is_not_blamed(doubt, verdict):
    runs = [ended("Completed", 1), ended("SandboxLost", doubt=doubt)]
    finding = judge_oracle(runs, runs[1], OracleLogs(), "")
    assert (finding.verdict, finding.detail.endswith(doubt.message)) == (verdict, True)


ZERO = ended("Completed", 0)


@pytest.mark.parametrize(
    ("nops", "verdict", "detail"),
    [
        ([ZERO, ZERO], "Passed", ""),
        ([ended("TestsAborted"), ZERO], "Passed", ""),
        ([ended("Completed", 0.25)], "Passed", "doing nothing gets 0.25"),
        ([ended("Completed", 0.5)], "PassesWithNop", "doing nothing gets 0.5"),
        ([ended("Completed", 0.95)], "PassesWithNop", "doing nothing gets 0.95"),
        ([ZERO, ended("Completed", 1), ZERO], "PassesWithNop", "doing nothing gets 1 in 1 of 3 runs"),
        ([ended("Tampered")], "PassesWithNop", "doing nothing gets 1"),
        ([ended("GraderFailed")], "Ungraded", "nop ended as GraderFailed: why"),
        ([ended("NoRewardKey")], "Ungraded", "nop ended as NoRewardKey: why"),
        ([ZERO, ended("Disrupted")], "Ungraded", "nop ended as Disrupted: why"),
        ([ended("TestsAborted", doubt=FLAKY)], "Flaky", FLAKY.message),
        (
            [ZERO, ended("GraderFailed")],
            "Flaky",
            "nop was graded in 1 of 2 runs; in another, nop ended as GraderFailed: why",
        ),
    ],
)
def test_a_task_passes_only_if_nop_always_gets_little(nops, verdict, detail):
    finding, _ = judge_nop(nops, 0.5)
    assert (finding.verdict, finding.detail) == (verdict, detail)


def test_a_limit_of_zero_allows_nop_no_credit_at_all():
    assert [judge_nop([ended("Completed", each)], 0)[0].verdict for each in (0, 0.01)] == [
        "Passed",
        "PassesWithNop",
    ]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("/usr/bin/python3: No module named pytest", "pytest"),
        ("E   ModuleNotFoundError: No module named 'scipy.stats'", "scipy.stats"),
        ("/solution/solve.sh: line 3: jq: command not found", "jq"),
        ("/solution/solve.sh: 3: g++: not found", "g++"),
        ("/solution/solve.sh: line 3: jq: not found", "jq"),
        ("/usr/bin/env: \u2018node\u2019: No such file or directory", "node"),
        ("bash: ./x: /usr/bin/ruby: bad interpreter: No such file or directory", "/usr/bin/ruby"),
        ("Error: Cannot find module '@scope/pkg'", "@scope/pkg"),
        ("Error in library(dplyr) : there is no package called \u2018dplyr\u2019", "dplyr"),
        ("ImportError: libGL.so.1: cannot open shared object file", "libGL.so.1"),
        ("x.c:1:10: fatal error: zlib.h: No such file or directory", "zlib.h"),
        ("Error: Cannot find module './mine'", None),
        ("cat: /app/out.txt: No such file or directory", None),
        ("ERROR: not found: /tests/test_outputs.py::test_x", None),
        ("ModuleNotFoundError: No module named 'cleaner'", None),
        ("test.sh: line 2: report: command not found", None),
        pytest.param("x" * 1_000_000, None, id="one long word"),
    ],
)
def test_a_missing_dependency_is_named_unless_it_is_what_the_task_asks_for(log, name):
    instruction = (
        "Write cleaner.py with jq/scipy (see https://x.org/pytest), and install /usr/local/bin/report."
    )
    assert missing_dependency(log, instruction) == name


def test_of_failed_candidates_the_first_that_got_furthest_is_reported():
    verdicts = [
        TaskVerdict.SOLUTION_CRASHED,
        TaskVerdict.WRONG_ANSWER,
        TaskVerdict.MISSING_DEPENDENCY,
        TaskVerdict.WRONG_ANSWER,
    ]
    assert furthest([TaskFinding(verdict) for verdict in verdicts]) == 1
