"""`report`, `export` and `view` on made-up Benchmarks in a local folder."""

import os
import random
import re
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from rollyard.formats import codec
from rollyard.formats.capture import Usage
from rollyard.record.samples import Sample
from tests.perf import command
from tests.support.browser import chromium
from tests.support.viewer import viewing
from tests.unit.reports.runs import StoredRun, atif

GROUP, TOKENS, TURNS = 10, 1000, 200
COMMANDS = {
    "report as text": ["report", "-o", "text"],
    "report as CSV": ["report", "-o", "csv"],
    "report as HTML": ["report", "-o", "html"],
    "export as JSONL": ["export", "--rows", "samples", "--format", "jsonl"],
    "export as Parquet": ["export", "--rows", "samples", "--format", "parquet"],
}


def write_run(folder, rollouts):
    """The slots' attempts are links to one folder, so that a large run needs little disk."""
    chance = random.Random(0)
    mask = [position // 100 % 2 for position in range(TOKENS)]
    ids, logprobs = chance.choices(range(150_000), k=TOKENS), [-chance.random() * each for each in mask]
    run = StoredRun(folder, [f"task-{number}" for number in range(rollouts // GROUP)], rollouts=GROUP)
    sample = Sample(input_ids=ids, loss_mask=mask, logprobs=logprobs, prompt_length=100)
    run.write("attempt/samples.jsonl", codec.encode(sample) + b"\n")
    run.write("attempt/trajectory.json", *atif(*(_turn(chance) for _ in range(10))).values())
    for slot in run.plan.slots():
        usage = Usage(
            calls=10, input_tokens=chance.randrange(99_999), output_tokens=900, cost=chance.random()
        )
        timings = {"agent": 60 * chance.random(), "total": 90 * chance.random()}
        run.end(slot, chance.randrange(2), usage=usage, timings=timings, message="the agent finished")
        (folder / "slots" / slot.name / "attempt-1").symlink_to(folder / "attempt")
    run.end(slot, 1, attempt=2, samples=1, files=atif(*(_turn(chance) for _ in range(TURNS))))
    run.write(f"slots/{slot.name}/attempt-2/samples.jsonl", codec.encode(sample))
    return run


def _turn(chance):
    call = {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": "make test"}}
    results = {"results": [{"content": "\n".join(chance.randbytes(30).hex() for _ in range(50))}]}
    return {
        "source": "agent",
        "message": "I will run the tests.",
        "tool_calls": [call],
        "observation": results,
    }


def measure(run):
    return {name: _measure(run, *arguments) for name, arguments in COMMANDS.items()}


def _measure(run, verb, *options):
    done, figures = command.measure(verb, run.uri, *options, "--out", os.devnull)
    assert re.search(f"(wrote|:) {run.plan.total:,} (samples|of)", done.stderr + done.stdout)
    return figures


def view(run):
    """Times in a real browser. The first page is a second viewer's, which finds the first one's index."""
    last = run.plan.slot(run.plan.total - 1)
    with tempfile.TemporaryDirectory() as cache, chromium() as browser:
        page, figures = browser.new_page(), {}

        def timed(name, action, selector):
            began = time.monotonic()
            action()
            page.locator(selector).first.wait_for(timeout=1_800_000)
            figures[name] = time.monotonic() - began

        with viewing(cache, run.uri) as first:
            timed("progress_seconds", lambda: page.goto(first.url), "#notice, #grid [data-id]")
            timed("indexing_seconds", lambda: None, "#grid [data-id]")
            peak = _peak_mb(first)
        with viewing(cache, run.uri) as second:
            timed("first_page_seconds", lambda: page.goto(second.url), "#grid [data-id]")
            mark = f"[data-id={last.name}]"
            timed("find_seconds", lambda: page.fill("#find", run.plan.tasks[last.task].name), mark)
            timed("transcript_seconds", lambda: page.dispatch_event(mark, "click"), ".tool")
            expect(page.locator(".tool")).to_have_count(TURNS)
            return figures | {"peak_rss_mb": max(peak, _peak_mb(second))}


def _peak_mb(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6
