import pytest

from rollyard.formats.benchmark import BrokenTask
from rollyard.reports.compare import compare
from rollyard.reports.results import read_benchmark
from rollyard.reports.summarize import summarize
from rollyard.storage.store import Store
from rollyard.util.errors import RollyardError
from tests.unit.reports.runs import StoredRun


async def read(stored):
    return await read_benchmark(Store(), stored.uri)


async def test_a_lost_slot_counts_by_its_new_result(tmp_path):
    stored = StoredRun(tmp_path, "xy", rollouts=2).fill([1, None, 0, None])
    stored.end((0, 0, 1, 1), 1)
    summary = summarize(await read(stored))
    [score] = summary.scores
    assert (summary.done, summary.replaced) == (4, 1)
    assert (score.mean_reward, score.retried, score.redrawn) == (2 / 3, {"ModelUnavailable": 1}, 0)
    assert [(each.task, each.passed, each.unscored) for each in summary.tasks] == [("x", 2, 0), ("y", 0, 1)]


async def test_a_coin_flip_that_was_drawn_until_it_passed_keeps_its_bounds(tmp_path):
    stored = StoredRun(tmp_path, "wxyz")
    for task, failures in enumerate([0, 1, 0, 3]):
        for number in range(failures):
            stored.end((task, 0, 0, number), None, "GraderFailed")
        stored.end((task, 0, 0, failures), 1)
    summary = summarize(await read(stored))
    [score] = summary.scores
    assert (score.scored, score.bounds, summary.outcomes["GraderFailed"]) == (2, (0.5, 1), 2)
    assert (score.retried, score.redrawn, score.mean_reward_with_redraws) == ({"GraderFailed": 2}, 2, 1)
    assert "a may have caused 2 of those endings, so they still count" in summary.warnings[-1]


async def test_whatever_weakens_a_score_is_a_warning(tmp_path):
    stored = StoredRun(tmp_path, "wxyz", broken=[BrokenTask(name="v", reason="no tests")])
    stored.end((0, 0, 0), 7, provenance={"served_model": "m1"})
    stored.end((1, 0, 0), 0, provenance={"served_model": "m2"})
    stored.end((2, 0, 0), None, "GraderFailed")
    assert summarize(await read(stored)).warnings == [
        "1 of 4 rollouts with no result: the scores are partial",
        "1 unscored rollout left out of the means: 1 GraderFailed",
        "1 selected task could not run: v",
        "a has rewards outside 0..1: its interval and bounds assume the range that was seen, 0..7, "
        "and are too narrow if it is wider",
        "a's rollouts do not share one servedModel: m1, m2",
    ]


async def test_time_is_averaged_over_the_rollouts_that_were_timed(tmp_path):
    stored = StoredRun(tmp_path, "xyz")
    stored.end((0, 0, 0), 1, timings={"pending": 2, "agent": 8, "total": 10})
    stored.end((1, 0, 0), None, "StartFailed", timings={"pending": 30, "total": 30})
    stored.end((2, 0, 0), None, "Cancelled")
    [score] = summarize(await read(stored)).scores
    assert (score.mean_seconds["pending"], score.mean_seconds["agent"]) == (16, 4)
    assert (score.median_total_seconds, score.p95_total_seconds) == (20, 30)


METADATA = {
    "x": {"tags": ["git", "sql", "git"], "level": 10, "by": {"team": "p"}},
    "y": {"tags": ["sql"], "level": 9},
}


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("metadata.tags", [("git", 1), ("sql", 0.5), (None, 0.25)]),
        ("level", [("9", 0), ("10", 1), (None, 0.25)]),
        ("metadata.by.team", [("p", 1), (None, 0.125)]),
    ],
)
async def test_tasks_are_grouped_by_their_metadata(tmp_path, by, expected):
    run = await read(StoredRun(tmp_path, "xyz", metadata=METADATA).fill([1, 0, 0.25]))
    assert [(group.value, group.scores[0].mean_reward) for group in summarize(run, [by]).groups] == expected


async def test_a_mistyped_key_is_refused_with_the_known_ones(tmp_path):
    run = await read(StoredRun(tmp_path, "xy", metadata=METADATA))
    with pytest.raises(RollyardError, match=r"metadata\.levle: choose from metadata\.by, metadata\.level"):
        summarize(run, ["metadata.levle"])


async def test_a_baseline_is_paired_by_task_name(tmp_path):
    new = StoredRun(tmp_path / "new", "vwxyz", rollouts=2).fill([1, 1, 1, 1, 0, 0, 1, 1, 1, 1])
    old = StoredRun(tmp_path / "old", "zyxwv", ["b"], rollouts=2).fill([None, None, 1, 1, 1, 1, 1, 0, 0, 0])
    [found] = compare(await read(new), await read(old))
    # The differences are v +1, w +0.5, x -1 and y 0; z has no baseline.
    stderr = ((0.875**2 + 0.375**2 + 1.125**2 + 0.125**2) / 3 / 4) ** 0.5
    assert (found.tasks, found.mean_reward, found.baseline_mean_reward) == (4, 0.75, 0.625)
    assert (found.difference, found.stderr) == pytest.approx((0.125, stderr))
    assert found.interval[0] < -0.5 < 0.5 < found.interval[1]
    assert found.finding == "no clear difference"
    assert [[flip.task for flip in flips] for flips in (found.gained, found.lost)] == [["v", "w"], ["x"]]
    assert found.warnings == ["1 task scored on one side only: z"]


async def test_pairing_finds_a_gain_that_the_two_intervals_hide(tmp_path):
    rewards = [reward for task in range(60) for reward in (task % 2 * 0.85, task % 2 * 0.85 + 0.15)]
    run = await read(StoredRun(tmp_path, [f"t{n}" for n in range(60)], ["old", "new"]).fill(rewards))
    old, new = summarize(run).scores
    [found] = compare(run, run, "old")
    assert new.interval[0] < old.interval[1]
    assert (found.agent, found.finding) == ("new", "better")
    missed = 1 - 0.025 ** (1 / 60)  # the share of other tasks that 60 alike could hide
    assert found.interval == pytest.approx((0.15 - 1.15 * missed, 0.15 + 0.85 * missed), abs=0.002)


async def test_each_further_task_gained_is_stronger_evidence(tmp_path):
    rewards = [int(task < gained) for task in range(8) for gained in range(9)]
    run = await read(StoredRun(tmp_path, "stuvwxyz", "012345678").fill(rewards))
    found = compare(run, run, "0")
    assert [each.interval for each in found] == sorted(each.interval for each in found)
    assert [each.finding for each in found] == ["no clear difference"] * 5 + ["better"] * 3


async def test_differences_in_provenance_are_named(tmp_path):
    new, old = StoredRun(tmp_path / "new", "xy"), StoredRun(tmp_path / "old", "xy")
    new.end((0, 0, 0), 1, provenance={"image_id": "mirror/i@sha256:1", "agent_version": "2"})
    new.end((1, 0, 0), 1, provenance={"image_id": "i@sha256:3", "served_model": "m"})
    old.end((0, 0, 0), 1, provenance={"image_id": "i@sha256:1", "agent_version": "1"})
    old.end((1, 0, 0), 1, provenance={"image_id": "i@sha256:2"})
    run, baseline = await read(new), await read(old)
    baseline.plan.tasks[0].digest = "sha256:edited"
    run.plan.agents[0].spec["model"] = {"name": "m", "sampling": {"temperature": 1}}
    baseline.plan.agents[0].spec["model"] = {"name": "m", "sampling": {"temperature": 0}}
    assert compare(run, baseline)[0].warnings == [
        "taskDigest differs for 1 task: x",
        "imageID differs for 1 task: y",
        "agentVersion differs: 2, against 1 in the baseline",
        "the agent's spec differs in model.sampling.temperature",
    ]


@pytest.mark.parametrize(
    ("before", "warnings"), [({"timeouts": {}}, ["the template differs in timeouts.agent"]), (None, [])]
)
async def test_a_different_template_is_named_if_both_plans_record_it(tmp_path, before, warnings):
    new = StoredRun(tmp_path / "new", "x", template={"timeouts": {"agent": "1h"}}).fill([1])
    old = StoredRun(tmp_path / "old", "x", template=before).fill([1])
    assert compare(await read(new), await read(old))[0].warnings == warnings


@pytest.mark.parametrize(
    ("tasks", "agents", "chosen", "message"),
    [
        ("z", "a", None, "no task name in common"),
        ("x", "bc", None, "give --baseline-agent one of b, c"),
        ("x", "bc", "d", "old has no agent 'd': it has b, c"),
    ],
)
async def test_a_baseline_that_cannot_be_paired_is_refused(tmp_path, tasks, agents, chosen, message):
    run, baseline = StoredRun(tmp_path / "new", "x"), StoredRun(tmp_path / "old", tasks, agents)
    with pytest.raises(RollyardError, match=message):
        compare(await read(run), await read(baseline), chosen)


async def test_a_regrade_names_its_source_once_and_is_no_mix_of_rules(tmp_path):
    stored = StoredRun(tmp_path, "xy", regrade_of="s3://bucket/first")
    for task in range(2):
        stored.end((task, 0, 0), 1, provenance={"regrade_of": f"s3://bucket/first/slots/{task}"})
    summary = summarize(await read(stored))
    assert (summary.regrade_of, summary.warnings) == ("s3://bucket/first", [])
