"""The sampling half of a GRPO loop of your own. For a whole one with TRL, see train_trl.py.

    make up && . .dev/env && python examples/grpo.py

By default it samples from the scripted model, which stands in for vLLM and is not a model: it always says
the same thing. Rewards still vary, since the toy task's grader draws a letter at random. Run it again with
the same --run, even after a kill, and it reattaches to the same batches.
"""

import argparse
import asyncio
import json
import os
import secrets
import statistics
import tempfile
from pathlib import Path

import rollyard
from rollyard.trainers.episodes import Episode

# The smallest agent: one model call, through the sidecar, which records the engine's token ids.
AGENT = """
import json, os, sys, urllib.request
messages = [{"role": "user", "content": sys.stdin.read()}]
body = json.dumps({"seed": int(os.environ["ROLLYARD_SEED"]), "messages": messages})
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
reply = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
open("answer.txt", "w").write(reply)
"""
GRADER = """
letter=$(shuf -n 1 -e {a..z})
echo "the letter was $letter"
if grep -qi "$letter" answer.txt; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
"""


def write_toy_tasks(folder: Path, image: str) -> Path:
    for topic in ("trains", "harbours"):
        (folder / topic / "tests").mkdir(parents=True)
        (folder / topic / "task.toml").write_text(f"[environment]\ndocker_image = {json.dumps(image)}\n")
        (folder / topic / "tests/test.sh").write_text(GRADER)
        (folder / topic / "instruction.md").write_text(
            f"I am thinking of a letter. Write one sentence about {topic} that contains it.\n"
        )
    return folder


def advantages(rewards: list[float]) -> list[float]:
    mean, spread = statistics.fmean(rewards), statistics.pstdev(rewards)
    return [(reward - mean) / spread if spread else 0.0 for reward in rewards]


async def training_rows(group: rollyard.Group) -> list[dict]:
    # A member that the cluster, the model server or the grader failed says nothing about the policy, so it
    # stays out of the baseline. One that broke its sandbox or forged a pass has no reward, but a score of 0.
    scored = group.scored
    if len(scored) < 2:
        return []
    rows = []
    for result, advantage in zip(scored, advantages([result.score for result in scored]), strict=True):
        episode = Episode.of(result.record, await result.samples())  # every sample but housekeeping
        rows += [
            {
                "task": group.task,
                "reward": result.score,
                "advantage": advantage,
                "input_ids": row.prompt_ids + row.response_ids,
                "loss_mask": [0] * len(row.prompt_ids) + row.mask,  # 1 on what the policy sampled
                "logprobs": [0.0] * len(row.prompt_ids) + row.logprobs,
            }
            for row in episode.rows
        ]
    return rows


async def sample_step(
    client: rollyard.Client, tasks: str, step: int, flags: argparse.Namespace
) -> list[dict]:
    agent = flags.agent or {
        "command": ["python3", "-c", AGENT],
        "model": {"name": flags.model, "baseURL": flags.model_url, "engine": "vllm"},
        "capture": {"mode": "Tokens"},
    }
    batch = await client.submit(
        tasks,
        agent=agent,
        rollouts_per_task=flags.group_size,
        name=f"{flags.run}-{step}",
        tags={"step": str(step)},
    )
    rows = []
    async for group in batch.groups(min_graded=max(flags.group_size * 3 // 4, 1), grace=flags.grace):
        rewards = [result.score for result in group]
        print(f"step {step}, {group.task}: rewards {rewards}, {group.stragglers} left behind", flush=True)
        rows += await training_rows(group)
    await batch.cancel(wait=True)  # no straggler is still sampling, so the weights can change
    return rows


async def main(flags: argparse.Namespace) -> None:
    print(f"run {flags.run}")
    with tempfile.TemporaryDirectory() as scratch:
        tasks = flags.tasks or write_toy_tasks(Path(scratch), flags.image)
        async with rollyard.Client() as client:
            for step in range(flags.steps):
                rows = await sample_step(client, tasks, step, flags)
                tokens = sum(sum(row["loss_mask"]) for row in rows)
                print(f"step {step}: {len(rows)} rows, {tokens} tokens to train on")
                if flags.out:  # a trainer would take its optimizer step here, and load the new weights
                    flags.out.mkdir(parents=True, exist_ok=True)
                    (flags.out / f"step-{step}.jsonl").write_text(
                        "".join(json.dumps(row) + "\n" for row in rows)
                    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--run", default=f"grpo-{secrets.token_hex(3)}", help="names the batches")
    parser.add_argument("--tasks", help="a folder of tasks or a dataset URI, in place of the toy tasks")
    parser.add_argument("--agent", help="an AgentSpec with capture.mode Tokens, in place of the toy agent")
    parser.add_argument("--model-url", default="http://scripted-model:8000/hello/v1")
    parser.add_argument("--model", default="scripted")
    parser.add_argument("--image", default=os.environ.get("ROLLYARD_TASK_IMAGE", "python:3.12-slim"))
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--group-size", type=int, default=4)
    parser.add_argument("--grace", type=float, default=10, help="seconds to wait for a group's stragglers")
    parser.add_argument("--out", type=Path, help="a folder for each step's rows")
    asyncio.run(main(parser.parse_args()))
