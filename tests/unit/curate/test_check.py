"""Which rollouts a check asks for, and what it makes of them. Here a solution's text is its result."""

from collections import Counter
from types import SimpleNamespace

import pytest
from rich.console import Console
from typer.testing import CliRunner

from rollyard.api.benchmark import Select
from rollyard.cli.main import build
from rollyard.cli.tasks.check_output import describe
from rollyard.client.sources import find_folders
from rollyard.curate.check.keep import KeptDataset
from rollyard.curate.check.rollouts import CHECK_LABEL, CheckRollouts
from rollyard.curate.check.run import CheckRules, check
from rollyard.curate.check.summary import summarize
from rollyard.curate.check.variants import prepare_all
from rollyard.storage.store import Store
from rollyard.tasks.datasets.changes import WouldLoseTasks
from tests.support.small_tasks import write_task
from tests.unit.curate.test_check_verdicts import ended

ENDINGS = {
    "right": ("Completed", 1),
    "wrong": ("Completed", 0),
    "crash": ("AgentFailed", 0),
    "no pod": ("StartFailed", None),
}


class ScriptedRuns(CheckRollouts):
    """Keeps its Benchmarks in a list. A solution such as "right,wrong" ends in each of those ways in turn."""

    def __init__(self, benchmarks, fresh):
        super().__init__(SimpleNamespace(connection=None), "source", 1, fresh, None)
        self.asked, self.benchmarks = [], benchmarks

    async def _earlier(self, scope):
        return [each for each in self.benchmarks[::-1] if each["metadata"]["labels"][CHECK_LABEL] == scope]

    async def _start(self, preset, options, tasks, count, labels):
        assert not any("candidates" in path for task in tasks for path in task.bundle)
        self.asked += [(preset, task.manifest.name) for task in tasks] * count
        metadata = {"name": str(len(self.benchmarks)), "uid": "u", "labels": labels, "generation": 1}
        status = {"phase": "Succeeded", "observedGeneration": 1}
        results = {}
        self.benchmarks.append({"metadata": metadata, "spec": {}, "status": status, "results": results})
        for task in tasks * count:
            turn = sum(len(each["results"].get(task.manifest.digest, ())) for each in self.benchmarks)
            results.setdefault(task.manifest.digest, []).append(self._result(preset, options, task, turn))
        return SimpleNamespace(name=metadata["name"])

    async def _follow(self, title, batch, digests):
        return {
            key: each for key, each in self.benchmarks[int(batch.name)]["results"].items() if key in digests
        }

    def _result(self, preset, options, task, turn):
        async def read(file):
            return None

        with task.bundle["solution/solve.sh"].open() as file:
            turns = file.read().decode().strip().split(",")
        script = turns[min(turn, len(turns) - 1)]
        outcome, reward = ENDINGS["wrong" if preset == "nop" or task.manifest.name in options else script]
        record = ended(outcome, reward)
        return SimpleNamespace(record=record, artifacts="s3://b/x", read=read, phase="Succeeded")


@pytest.fixture
def checked(tmp_path):
    benchmarks = []

    async def run(solutions, settings=None, *, repeats=1, fresh=False, keep=None, root=tmp_path / "tasks"):
        for name, scripts in solutions.items():
            files = {f"solution/candidates/{number}.sh": text for number, text in enumerate(scripts, 1)}
            write_task(root / name, "image", solve=scripts[0] if scripts else "", files=files)
        tasks = list(prepare_all(find_folders([root], Select(names=list(solutions))), None, {}))
        runs = ScriptedRuns(benchmarks, fresh)
        trials = await check(runs, tasks, settings or {"": {}}, CheckRules(repeats))
        summary = summarize(tasks, trials)
        if keep:
            await keep.update(tasks, trials[""], summary)
        return summary, runs.asked

    return run


def verdicts(summary):
    return [row.verdict for row in summary.tasks]


async def test_by_default_a_task_that_fails_now_and_then_does_not_pass(checked):
    solutions = {"flaky": ["right,right,right,crash,right", "right"], "sound": ["right"], "wrong": ["wrong"]}
    summary, asked = await checked(solutions, repeats=CheckRules().repeats)
    assert verdicts(summary) == ["Flaky", "Passed", "WrongAnswer"]
    assert summary.tasks[0].detail == "the solution passed 4 of 5 runs; in another, exit code 2"
    assert Counter(asked) == {
        ("oracle", "flaky"): 5,
        ("oracle", "sound"): 5,
        ("nop", "sound"): 5,
        ("oracle", "wrong"): 1,
    }


async def test_one_old_run_counts_as_one(checked):
    solutions = {"flaky": ["right,wrong"], "sound": ["right"]}
    await checked(solutions)
    summary, asked = await checked(solutions, repeats=3)
    assert verdicts(summary) == ["Flaky", "Passed"]
    assert Counter(asked) == {("oracle", "flaky"): 2, ("oracle", "sound"): 2, ("nop", "sound"): 2}
    assert (await checked(solutions, repeats=3))[1] == []


async def test_only_a_fresh_check_forgets_a_failure(checked):
    solutions = {"t": ["right,wrong,right"]}
    await checked(solutions, repeats=3)
    assert verdicts((await checked(solutions))[0]) == ["Flaky"]
    assert verdicts((await checked(solutions, repeats=3, fresh=True))[0]) == ["Passed"]
    summary, asked = await checked(solutions, repeats=3)
    assert (verdicts(summary), asked) == (["Passed"], [])


async def test_a_repeat_that_the_cluster_lost_is_not_flakiness_and_is_run_again(checked):
    solutions = {"t": ["right,no pod,right"]}
    assert verdicts((await checked(solutions, repeats=3))[0]) == ["Ungraded"]
    summary, asked = await checked(solutions, repeats=3)
    assert (verdicts(summary), asked.count(("oracle", "t"))) == (["Passed"], 1)


async def test_keep_changes_only_the_tasks_that_were_judged(checked, tmp_path):
    keep = KeptDataset(Store(), f"file://{tmp_path}/kept")
    assert (await checked({"a": ["wrong"]}, keep=keep))[0].kept is None
    await checked({name: ["right"] for name in "abcd"}, keep=keep)
    summary, _ = await checked(
        {"b": ["wrong"], "c": ["no pod"], "d": ["right,right"], "e": ["right"]}, keep=keep
    )
    assert (summary.removed, summary.replaced, await keep.names()) == (["b"], ["d"], set("acde"))
    with pytest.raises(WouldLoseTasks, match="drop a"):
        await checked({"a": ["wrong"]}, keep=keep, root=tmp_path / "namesakes")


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
