"""Which rollouts a check asks for, and what it makes of them. Here a solution's text is its result."""

from types import SimpleNamespace

import pytest
from rich.console import Console
from typer.testing import CliRunner

from rollyard.cli.main import build
from rollyard.cli.tasks.check_output import describe
from rollyard.client.sources import find_folders
from rollyard.curate.check.run import check
from rollyard.curate.check.summary import summarize
from rollyard.curate.check.variants import prepare
from rollyard.formats.outcomes import RULES
from tests.support.small_tasks import write_task

ENDINGS = {
    "right": ("Completed", 1),
    "wrong": ("Completed", 0),
    "crash": ("AgentFailed", 0),
    "no pod": ("StartFailed", None),
}


class ScriptedRuns:
    def __init__(self):
        self.asked = []

    async def run(self, title, preset, options, tasks):
        self.asked += [(preset, task.manifest.name) for task in tasks]
        assert not any("candidates" in path for task in tasks for path in task.bundle)
        return {task.manifest.name: self._result(preset, options, task) for task in tasks}

    def _result(self, preset, options, task):
        async def read(file):
            return None

        with task.bundle["solution/solve.sh"].open() as file:
            script = file.read().decode().strip()
        outcome, reward = ENDINGS["wrong" if preset == "nop" or task.manifest.name in options else script]
        record = SimpleNamespace(
            outcome=outcome, reward=reward, cause=RULES[outcome].cause, message="", agent_exit_code=1
        )
        return SimpleNamespace(record=record, artifacts="s3://b/x", read=read)


@pytest.fixture
def checked(tmp_path):
    async def run(solutions, settings=None):
        for name, scripts in solutions.items():
            files = {f"solution/candidates/{number}.sh": text for number, text in enumerate(scripts, 1)}
            write_task(tmp_path / name, "image", solve=scripts[0] if scripts else "", files=files)
        subjects, runs = [prepare(folder, {}) for folder in find_folders([tmp_path])], ScriptedRuns()
        return summarize(subjects, await check(runs, subjects, settings or {"": {}})), runs.asked

    return run


async def test_candidates_run_one_after_another_until_one_passes(checked):
    summary, asked = await checked({"t": ["crash", "crash", "right", "wrong"]})
    assert (summary.tasks[0].verdict, summary.tasks[0].solution) == ("Passed", "solution/candidates/3.sh")
    assert asked == [("oracle", "t"), ("oracle", "t"), ("nop", "t")]


async def test_if_none_passes_the_one_that_got_furthest_is_reported_and_nop_is_spared(checked):
    summary, asked = await checked({"t": ["crash", "wrong"]})
    assert (summary.tasks[0].verdict, summary.tasks[0].detail) == (
        "WrongAnswer",
        "the solution got 0 (the best of 2 candidates)",
    )
    assert asked == [("oracle", "t")] * 2


async def test_no_pod_goes_to_an_empty_solution_or_to_a_second_try_at_a_pod_that_cannot_start(checked):
    summary, asked = await checked({"empty": [], "stuck": ["no pod", "right"]})
    assert [row.verdict for row in summary.tasks] == ["NoSolution", "Ungraded"]
    assert asked == [("oracle", "stuck")]


async def test_the_second_isolation_runs_the_same_solution_and_a_task_must_pass_under_both(checked):
    solutions = {"[red]frail": ["wrong", "right"], "sound": ["right"], "unsolved": []}
    summary, asked = await checked(solutions, {"Shared": {}, "Separate": {"[red]frail": "fails here"}})
    assert asked.count(("oracle", "[red]frail")) == 3
    assert summary.disagreements == ["[red]frail"]
    assert (summary.overall.pass_rate, summary.overall.pass_rate_with_solution) == (1 / 3, 1 / 2)

    console = Console(width=120)
    with console.capture() as captured:
        console.print(*describe(summary), sep="\n")
    assert ["[red]frail", "Passed", "WrongAnswer"] in [line.split() for line in captured.get().splitlines()]


@pytest.mark.parametrize(("flags", "warned"), [([], False), (["--env", "CITY"], True)])
def test_a_value_from_this_machine_is_taken_only_by_name_and_then_reported(tmp_path, flags, warned):
    toml = '[environment]\ndocker_image = "image"\nenv = {CITY = "${CITY:-none}"}\n'
    write_task(tmp_path / "t", "image", files={"task.toml": toml})
    arguments = ["tasks", "check", str(tmp_path), "--by", "absent", *flags]  # it ends before connecting
    result = CliRunner().invoke(
        build(arguments), arguments, env={"CITY": "Oslo", "KUBECONFIG": str(tmp_path / "none")}
    )
    assert "absent" in str(result.exception)
    assert ("warning: t: the value of $CITY" in result.stderr) == warned


async def test_a_blank_placeholder_is_no_solution(checked):
    summary, asked = await checked({"blank": [" \n"]})
    assert (summary.tasks[0].verdict, asked) == ("NoSolution", [])
