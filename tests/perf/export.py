"""Peak memory of `rollyard export`, on made-up Benchmarks in a local folder."""

import os
import random

from rollyard.formats import codec
from rollyard.record.samples import Sample
from tests.perf import command
from tests.unit.reports.runs import StoredRun

GROUP = 10


def write_run(folder, rollouts, tokens):
    """The slots share one file through hard links, so that a large run needs little disk."""
    chance = random.Random(0)
    mask = [position // 100 % 2 for position in range(tokens)]
    ids, logprobs = chance.choices(range(150_000), k=tokens), [-chance.random() * each for each in mask]
    run = StoredRun(folder, [f"task-{number}" for number in range(rollouts // GROUP)], rollouts=GROUP)
    sample = Sample(input_ids=ids, loss_mask=mask, logprobs=logprobs, prompt_length=100)
    run.write("sample", codec.encode(sample) + b"\n")
    for slot in run.plan.slots():
        run.end(slot, 1)
        attempt = folder / "slots" / slot.name / "attempt-1"
        attempt.mkdir()
        (attempt / "samples.jsonl").hardlink_to(folder / "sample")
    return run


def peak_mb(run, form):
    arguments = ["export", run.uri, "--rows", "samples", "--format", form, "--out", os.devnull]
    done, figures = command.measure(*arguments)
    assert f"wrote {run.plan.total:,} samples" in done.stderr
    return figures["peak_rss_mb"]
