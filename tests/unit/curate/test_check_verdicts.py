from types import SimpleNamespace

import pytest

from rollyard.curate.check.verdicts import (
    Finding,
    OracleLogs,
    TaskVerdict,
    furthest,
    judge_failure,
    judge_nop,
    missing_dependency,
)
from rollyard.formats.outcomes import RULES

NO_PANDAS = "ModuleNotFoundError: No module named 'pandas'"


def ended(outcome, reward=None):
    return SimpleNamespace(
        outcome=outcome, cause=RULES[outcome].cause, reward=reward, message="why", agent_exit_code=2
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
        (ended("Disrupted"), OracleLogs(NO_PANDAS), "Ungraded", "the oracle ended as Disrupted: why"),
    ],
)
def test_why_the_oracle_failed(oracle, logs, verdict, detail):
    finding = judge_failure(oracle, logs, "Use pandas.")
    assert (finding.verdict, finding.detail) == (verdict, detail)


@pytest.mark.parametrize(
    ("nop", "verdict"),
    [
        (ended("Completed", 0), "Passed"),
        (ended("Completed", 0.25), "Passed"),
        (ended("Completed", 1), "PassesWithNop"),
        (ended("GraderFailed"), "Ungraded"),
    ],
)
def test_a_task_passes_only_if_nop_was_graded_and_failed(nop, verdict):
    assert judge_nop(nop).verdict == verdict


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
    assert furthest([Finding(verdict) for verdict in verdicts]) == 1
