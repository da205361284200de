"""The Python client as a trainer uses it. The model is scripted."""

import asyncio
import json
import pickle
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

import rollyard
from tests.cluster.harness import REWARD_ONE, unique, until
from tests.support.scripts import Script
from tests.support.small_tasks import write_task

GRPO = Path(__file__).parents[2] / "examples/grpo.py"
TRAINER = """
import asyncio, json, sys, rollyard

async def main(tasks, agent, name):
    async with rollyard.Client() as client:
        batch = await client.submit(tasks, agent=json.loads(agent), rollouts_per_task=2, name=name)
        async for group in batch.groups():
            print(json.dumps([batch.reattached, group.task, [each.reward for each in group]]), flush=True)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
async def client(cluster):
    async with rollyard.Client(kubeconfig=str(cluster.kubeconfig)) as client:
        yield client


async def test_a_killed_client_reattaches_by_name_and_gets_every_group(cluster, client, tmp_path):
    script = Script(cluster, steps=[{"text": "ok"}], subagents={"later": [{"text": "ok", "hold": True}]})
    agent, name = script.agent('ask "$(cat)" && echo 42 > /app/answer'), unique("step")
    write_task(tmp_path / "early", cluster.task_image, instruction="now")
    write_task(tmp_path / "late", cluster.task_image, instruction="later", grade="true")
    trainer = [sys.executable, "-c", TRAINER, tmp_path, json.dumps(agent), name]

    with subprocess.Popen(trainer, env=cluster.env, stdout=subprocess.PIPE, text=True) as first:
        try:
            assert json.loads(first.stdout.readline()) == [False, "early", [1, 1]]
        finally:
            first.kill()
    script.release()
    groups = [json.loads(line) for line in cluster.command(*trainer).stdout.splitlines()]

    assert sorted(groups) == [[True, "early", [1, 1]], [True, "late", [None, None]]]
    assert script.state()["requests"] == 4
    result = await client.result(f"benchmark/{name}", task="late", replicate=1)
    async with result.calls() as journal:
        assert [journal.request(call.number)["messages"][0]["content"] for call in journal.facts] == ["later"]
    with pytest.raises(rollyard.NameTaken, match=r"different spec\.rolloutsPerTask"):
        await client.submit(tmp_path, agent=agent, rollouts_per_task=3, name=name)
    (tmp_path / "late/tests/test.sh").write_text(REWARD_ONE)
    with pytest.raises(rollyard.NameTaken, match="its tasks, or their files, are other ones"):
        await client.submit(tmp_path, agent=agent, rollouts_per_task=2, name=name)


async def test_after_cancel_with_wait_the_model_sees_no_further_call(cluster, client, tmp_path):
    # Whoever asks first may stop. The others ask for ever, and ignore SIGTERM.
    script = Script(cluster, steps=[{"text": "enough"}, {"text": "again", "delay": 0.5}], advance="calls")
    agent = script.agent("trap '' TERM; until ask hi | grep -q enough; do sleep 0.2; done")
    batch = await client.submit(
        [write_task(tmp_path / "t", cluster.task_image)], agent=agent, rollouts_per_task=3
    )

    [group] = [group async for group in batch.groups(min_graded=1, grace=1)]
    assert ([result.reward for result in group], group.stragglers) == ([0], 2)
    await asyncio.to_thread(until, lambda: script.state()["in_flight"], "a straggler's call", 120)
    await batch.cancel(wait=True)
    at_return = script.state()

    until(
        lambda: not any(batch.name in pod["metadata"]["name"] for pod in cluster.list("Pod")),
        "the pods to go",
    )
    assert script.state() == at_return == {"requests": at_return["requests"], "in_flight": 0}
    assert sorted(result.outcome for result in await batch.results()) == [
        "Cancelled",
        "Cancelled",
        "Completed",
    ]
    await batch.delete()
    await batch.cancel(wait=True)
    assert cluster.find("Benchmark", batch.name) is None


async def test_one_rollout_of_a_folder_of_an_inline_task_or_of_a_datasets_names(cluster, client, tmp_path):
    inline = rollyard.InlineTask(
        image=cluster.task_image, instruction="Rest.", files={"tests/test.sh": "true"}
    )
    solved, ungraded = await asyncio.gather(
        client.run(
            write_task(tmp_path / "t", cluster.task_image),
            agent="oracle",
            name=unique("one"),
            tags={"a": "b"},
        ),
        client.run(inline, agent=rollyard.AgentSpec(preset="nop")),
    )
    assert (solved.reward, solved.tags, await solved.read("grader.log")) == (1, {"a": "b"}, b"right\n")
    assert (ungraded.reward, ungraded.outcome, await ungraded.samples()) == (None, "GraderFailed", [])
    assert cluster.find("Rollout", ungraded.name) is None

    uri = cluster.get("Rollout", solved.name)["spec"]["task"]["dataset"]["uri"]
    batch = await client.submit(uri, names=["absent", "t"], agent="nop")
    assert [task.name for task in (await batch.plan()).broken] == ["absent"]
    assert [(result.task, result.reward) for result in await batch.results()] == [("t", 0)]


def test_blocking_code_runs_a_task_twice_and_its_results_work_in_another_process(cluster, tmp_path):
    task = write_task(tmp_path / "t", cluster.task_image)
    agent = {"command": ["sh", "-c", "echo $ROLLYARD_REPLICATE $ROLLYARD_SEED"]}
    with rollyard.SyncClient(kubeconfig=str(cluster.kubeconfig)) as client:
        batch = client.submit([task, task], agent=agent, rollouts_per_task=2)
        groups = list(batch.groups())
        said = [[result.read("agent.log").split() for result in group] for group in groups]
    assert [[replicate for replicate, _ in group] for group in said] == [[b"0", b"1"]] * 2
    assert len({seed for group in said for _, seed in group}) == 4
    with pytest.raises(rollyard.RollyardError, match="not open"):
        batch.status()

    (file := tmp_path / "group.pickle").write_bytes(pickle.dumps(groups[0]))
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[0].read('grader.log'))"
    assert "wrong" in cluster.command(sys.executable, "-c", code, file).stdout
    summary = json.loads(cluster.cli("report", f"benchmark/{batch.name}", "-o", "json").stdout)
    assert [(score["tasks"], score["scored"]) for score in summary["scores"]] == [(1, 4)]


def test_the_grpo_example_makes_masked_rows_with_advantages(cluster, tmp_path):
    flags = ["--steps", "1", "--grace", "300", "--image", cluster.task_image, "--out", tmp_path]
    cluster.command(sys.executable, GRPO, *flags)

    rows = [json.loads(line) for line in (tmp_path / "step-0.jsonl").read_text().splitlines()]
    assert sorted(row["task"] for row in rows) == ["harbours"] * 4 + ["trains"] * 4
    for row in rows:
        rewards = [other["reward"] for other in rows if other["task"] == row["task"]]
        centred = row["reward"] - statistics.fmean(rewards)
        assert row["advantage"] * statistics.pstdev(rewards) == pytest.approx(centred)
        assert len(row["input_ids"]) == len(row["loss_mask"]) == len(row["logprobs"])
        assert (row["loss_mask"][0], row["loss_mask"][-1]) == (0, 1)
