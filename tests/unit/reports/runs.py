"""Writes a made-up Benchmark into a folder, in the formats that the operator writes."""

import json

from rollyard.formats import codec
from rollyard.formats.benchmark import BenchmarkPlan, PlannedAgent, PlannedTask, Slot
from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import RULES
from rollyard.formats.result import Provenance, Result
from rollyard.record.samples import Sample


def samples(*firsts):
    rows = [
        Sample(input_ids=[first, 2, 3], loss_mask=[0, 1, 1], logprobs=[0, -0.1, -1e-9], prompt_length=1)
        for first in firsts
    ]
    return {"samples.jsonl": b"".join(codec.encode(row) + b"\n" for row in rows)}


def atif(*steps, **fields):
    agent = {"name": "a", "version": "1"}
    head = {"schema_version": "ATIF-v1.8", "session_id": "s", "agent": agent}
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {"trajectory.json": json.dumps({**head, "steps": numbered, **fields})}


class StoredRun:
    def __init__(self, folder, tasks, agents=("a",), rollouts=1, metadata=None, **plan):
        self.folder, self.uri = folder, f"file://{folder}"
        self.plan = BenchmarkPlan(
            namespace="ns",
            name=folder.name,
            uid="0123456789",
            created="2026-01-01T00:00:00Z",
            dataset="s3://bucket/datasets/d",
            agents=[PlannedAgent(name=name, spec={"preset": "nop"}) for name in agents],
            tasks=[
                PlannedTask(name=name, digest=f"sha256:{name}", metadata=(metadata or {}).get(name, {}))
                for name in tasks
            ],
            rollouts_per_task=rollouts,
            **plan,
        )
        self.write("plan.json", codec.encode(self.plan))

    def write(self, path, data):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.encode() if isinstance(data, str) else data)

    def result(self, slot, reward, outcome="Completed", provenance=None, **fields):
        slot = Slot(*slot)
        task = self.plan.tasks[slot.task]
        defaults = {
            "cause": RULES[outcome].cause if outcome in RULES else "system",
            "message": "",
            "attempt": 1,
            "usage": Usage(),
            "metadata": task.metadata,
        }
        return Result(
            namespace="ns",
            name=f"{self.plan.name}-{slot.name}",
            uid=f"uid-{slot.name}",
            agent=self.plan.agents[slot.agent].name,
            task=task.name,
            phase="Failed" if reward is None else "Succeeded",
            outcome=outcome,
            reward=reward,
            artifacts=f"s3://moved-since/{self.plan.name}/slots/{slot.name}",
            completion_time="2026-01-01T00:01:00Z",
            provenance=Provenance(**{"task_digest": task.digest, **(provenance or {})}),
            **{**defaults, **fields},
        )

    def end(self, slot, reward, outcome="Completed", files=None, **fields):
        """`files` go into the attempt that counts."""
        slot, result = Slot(*slot), self.result(slot, reward, outcome, **fields)
        self.write(f"slots/{slot.name}/result.json", codec.encode(result))
        for name, data in (files or {}).items():
            self.write(f"slots/{slot.name}/attempt-{result.attempt}/{name}", data)
        return f"{self.uri}/slots/{slot.name}"

    def fill(self, rewards):
        """One reward for each slot, in the plan's order. None is a model outage."""
        for slot, reward in zip(self.plan.slots(), rewards, strict=True):
            self.end(slot, reward, "ModelUnavailable" if reward is None else "Completed")
        return self
