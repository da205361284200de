"""Runs `rollyard view`, and walks through each of its views in a browser."""

import contextlib
import functools
import io
import os
import signal
import subprocess
import sys
import tarfile

from playwright.sync_api import expect

from rollyard.formats import codec
from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import Doubt
from rollyard.formats.report import Grading, PhaseResult, Report
from rollyard.formats.result import AttemptSummary, StepScore
from tests.unit.reports.runs import StoredRun, atif

ATTACK = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--"
MARKUP = "<img src=x onerror='window.ran = 1'>"  # what fits in a file's name
SCREENS = {
    "desktop-light": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "phone-dark": {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"},
}
_BACKGROUNDS = {"light": "rgb(245, 246, 248)", "dark": "rgb(17, 20, 25)"}

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def viewing(cache, *arguments, env=None):
    """The process, with the address that it printed as its `url`."""
    command = [sys.executable, "-m", "rollyard", "view", "--port", "0", *map(str, arguments)]
    env = (env or os.environ) | {"XDG_CACHE_HOME": str(cache)}
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, preexec_fn=heed) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("http://127.0.0.1:")
            process.root = "/".join(process.url.split("/")[:3])
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


def said(text, **more):
    """The files of an attempt in which the text is in every place that can hold some."""
    call = {"tool_call_id": "1", "function_name": text, "arguments": {text: text}}
    results = {"results": [{"source_call_id": "1", "content": text}]}
    reply = {"source": "agent", "message": text, "tool_calls": [call], "observation": results}
    return {
        **atif({"source": "user", "message": text}, reply, **more),
        "grader.log": f"\x1b[31mFAILED\x1b[0m {text}",
    }


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, data in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return packed.getvalue()


def write_runs(folder):
    """Two made-up checkpoints. `flips` is gained, and the attack's task has everything that can be shown."""
    runs = []
    for step, rewards in ((100, [0, 0, 1, 1, 0, 0]), (200, [1, 1, 1, 0.5, 0, 0])):
        tags = {"step": str(step), ATTACK: ATTACK}
        run = StoredRun(folder / f"step-{step}", ["flips", "steady", ATTACK], ["policy"], 2, tags=tags)
        run.plan.created = f"2026-01-0{step // 100}T00:00:00Z"
        run.write("plan.json", codec.encode(run.plan))
        for slot, reward in zip(run.plan.slots(), rewards, strict=True):
            usage = Usage(calls=2, input_tokens=900, output_tokens=100, cost=step / 1000)
            run.end(slot, reward, files=said(f"turn of {slot.name} at {step}"), usage=usage)
        runs.append(run)
    side = {"schema_version": "ATIF-v1.8", "session_id": "s2", "agent": {"name": "a", "version": "1"}}
    side |= {
        "extra": {"session": "subagent"},
        "steps": [{"step_id": 1, "source": "agent", "message": "aside"}],
    }
    graded = PhaseResult(
        kind="grade", container="sandbox", grading=Grading(exit_code=0, missing_reports=[ATTACK])
    )
    files = said(ATTACK, subagent_trajectories=[side]) | {
        "report.json": codec.encode(Report(phases=[graded])),
        "outputs.tar.gz": archive({f"artifacts/{MARKUP}.html": ATTACK.encode(), "agent/core": b"\0\1"}),
    }
    steps = [StepScore(name="build", outcome="Completed", reward=0.25), StepScore(name=ATTACK)]
    attempts = [AttemptSummary(number=1, pod_name="p", outcome="Disrupted", message="its node was lost")]
    run.end(
        (2, 0, 0),
        0,
        files=files,
        attempt=2,
        attempts=attempts,
        steps=steps,
        message=ATTACK,
        warnings=[ATTACK],
    )
    run.write("slots/t2-a0-n0/attempt-1/agent.log", "the first try")
    doubt = Doubt(reason="FlakyTests", message="a needle in a verdict")
    run.end((2, 0, 1), None, "GraderFailed", cause="unknown", doubt=doubt)
    return runs


@contextlib.contextmanager
def watched_page(browser, **screen):
    """A page without its content security policy, which would hide a fault in the escaping."""
    page, problems = browser.new_page(bypass_csp=True, **screen), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.endswith("/x") and problems.append(request.url))
    try:
        yield page
    finally:
        page.close()
    assert problems == []


def tab_to(page, target, key="Enter"):
    """Reaches an element with Tab alone, as someone without a mouse must, and presses a key on it."""
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("node => node === document.activeElement"):
            return page.keyboard.press(key)
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def tour(page, url, scheme):
    """Every view of `write_runs`, by keyboard. Each fits the screen, is themed and survives a reload."""

    def shows(selector, text):
        for reload in (False, True):
            if reload:
                page.reload()
            expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator("body")).to_have_css("background-color", _BACKGROUNDS[scheme])
        overflowing = "[...document.querySelectorAll('html, .pane')].some(x => x.scrollWidth > x.clientWidth)"
        assert page.evaluate(f"[window.ran, document.images.length, {overflowing}]") == [None, 0, False]

    def choose_both(button):
        page.goto(url)
        shows("#runs td.n b", ["0.700", "0.333"])
        for name in ("step-200", "step-100"):
            tab_to(page, page.get_by_label(f"Choose {name}"), "Space")
        tab_to(page, page.get_by_role("button", name=button))

    choose_both("Chart several")
    shows("#scores td.big", ["0.333", "0.700"])
    expect(page.locator("#curve circle")).to_have_count(2)
    expect(page.locator("#curve figcaption")).to_have_text("step")
    expect(page.locator("#cost circle")).to_have_count(2)

    tab_to(page, page.get_by_role("link", name="step-200"))
    shows("#grid tbody th", ["flips", "steady", ATTACK])
    for key in ("/", "!", "-"):
        page.keyboard.press(key)
    shows("#range", "1 of 1 task")
    tab_to(page, page.locator("[data-id=t2-a0-n0]"))
    shows(".tool", ATTACK)
    expect(page.locator("h3.session")).to_have_text("Session 1 (subagent)")
    expect(page.locator(".pane td").nth(2)).to_have_text("reward 0.25")
    tab_to(page, page.get_by_role("button", name="Evidence"))
    shows(".record", ATTACK)
    expect(page.locator(".record")).to_contain_text("Phase grade")
    tab_to(page, page.get_by_role("button", name="Files"))
    tab_to(page, page.get_by_role("button", name=f"artifacts/{MARKUP}"))
    shows(".preview pre", ATTACK)
    tab_to(page, page.get_by_role("button", name="Transcript"))
    tab_to(page, page.get_by_role("button", name="Attempt 1: Disrupted"))
    shows(".record", "the first try")

    choose_both("Compare two")
    tab_to(page, page.locator("[data-task=flips]"))
    page.keyboard.press("Enter")
    shows(".pane .tool", ["turn of t0-a0-n0 at 200", "turn of t0-a0-n0 at 100"])
