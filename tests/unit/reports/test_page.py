"""The HTML report in a real browser."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from rollyard.formats.outcomes import Doubt
from tests.support.browser import chromium
from tests.unit.reports.runs import StoredRun, atif

ATTACK = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--"
TASKS = ["=1+1", ATTACK, "plain"]

expect.set_options(timeout=30_000)


def transcript(text):
    call = {"tool_call_id": "1", "function_name": text, "arguments": {text: text}}
    steps = [
        {"step_id": 1, "source": "user", "message": text},
        {
            "step_id": 2,
            "source": "agent",
            "message": text,
            "tool_calls": [call],
            "observation": {"results": [{"source_call_id": "1", "content": text}]},
        },
    ]
    return {**atif(*steps), "grader.log": f"\x1b[31mFAILED\x1b[0m {text}"}


@pytest.fixture(scope="module")
def write_page(rollyard):
    """In a thread, since Playwright occupies this one's event loop."""

    def write(run, *arguments):
        path = run.folder / "report.html"
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(rollyard, "report", run.uri, "--out", path, *arguments).result().exit_code == 0
        return path

    return write


@pytest.fixture(scope="module")
def small(tmp_path_factory, write_page):
    metadata = {name: {"kind": name} for name in TASKS}
    run = StoredRun(tmp_path_factory.mktemp("small"), TASKS, ["a", "b"], 2, metadata, tags={ATTACK: ATTACK})
    run.fill([1, 1, 0, 0, 0, 0, 1, 1, 1, 0.5, None, 1])
    run.end((1, 0, 0), 0, ATTACK, transcript(ATTACK), message=ATTACK, warnings=[ATTACK], cause=ATTACK)
    return write_page(run, "--by", "metadata.kind", "--baseline-agent", "a")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def context(browser):
    """Without the page's own content security policy, which would hide a fault in the escaping."""
    return browser.new_context(bypass_csp=True, offline=True)


@pytest.fixture
def page(context):
    page, problems = context.new_page(), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: ".html" in request.url or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


def test_markup_in_names_and_transcripts_stays_text(page, small):
    page.goto(small.as_uri())
    expect(page.locator("#grid tbody th")).to_have_text([name * 2 for name in TASKS])
    page.click("[data-id=t1-a0-n0]")
    for place in ("#viewer-title", ".by-agent .prose", ".tool", ".call dd", ".call details pre"):
        expect(page.locator(place)).to_have_text(ATTACK)
    expect(page.locator(".pane").last.locator("pre").first).to_have_text(f"FAILED {ATTACK}")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_the_page_works_under_its_own_policy_in_light_and_dark(browser, small):
    page = browser.new_page(color_scheme="dark", offline=True)
    page.goto(small.as_uri() + "#t1-a0-n0")
    expect(page.locator(".tool")).to_be_visible()
    page.click("#close")
    expect(page.locator("#scores td.big")).to_have_text(["0.583", "0.600"])
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 25)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.close()


def test_no_escape_byte_is_left_in_the_file_or_on_the_page(page, write_page, tmp_path):
    noisy = "\x1b]0;title\x07\x1b[2J\x9b\u202e"
    run = StoredRun(tmp_path, [noisy], tags={noisy: noisy}, metadata={noisy: {"kind": noisy}})
    doubt = Doubt(reason=noisy, message=noisy)
    run.end((0, 0, 0), 0, files=transcript(noisy), message=noisy, doubt=doubt, rewards={noisy: 1})
    path = write_page(run, "--by", "kind")
    page.goto(path.as_uri() + "#t0-a0-n0")
    expect(page.locator(".tool")).to_have_text(r"\x1b]0;title\x07\x1b[2J\x9b\u202e")
    expect(page.locator("#viewer .warnings")).to_contain_text("Doubtful (")
    for text in (path.read_text(), page.inner_text("body"), page.inner_text("#viewer")):
        assert not set(text) & set("\x1b\x07\x9b\u202e")


def test_a_keyboard_is_enough(page, small):
    page.goto(small.as_uri())
    for key in ("/", *["Tab"] * 7, "ArrowDown", "End", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".viewer-place").first).to_have_text("b · rollout 2 of 2")
    page.keyboard.press("j")
    expect(page.locator("#viewer-title")).to_have_text("plain")
    page.keyboard.press("Escape")
    expect(page.locator("[data-id=t2-a1-n0]")).to_be_focused()

    page.get_by_role("button", name="ModelUnavailable 1").press("Enter")
    expect(page.locator("#grid tbody th")).to_have_text(["plainplain"])
    page.select_option("#show", "flipped")
    expect(page.locator("#grid tbody tr")).to_have_count(3)


def test_five_thousand_rollouts_make_a_small_page_that_draws_only_what_is_shown(page, write_page, tmp_path):
    chance = random.Random(1)
    run = StoredRun(tmp_path, [f"task-{number}" for number in range(500)], ["a", "b"], 5)
    run.fill(chance.choices([0, 1], k=5000))
    run.end((499, 1, 4), 0, "AgentTimeout", transcript("the rare one"))
    path = write_page(run, "--transcripts", "50")
    assert path.stat().st_size < 2_000_000

    page.goto(path.as_uri())
    expect(page.locator("#range")).to_contain_text("50 of 500")
    assert page.evaluate("document.querySelectorAll('*').length") < 3000
    expect(page.locator("#left-out")).to_contain_text("transcripts for 50 of 5,000")
    page.fill("#find", "task-499")
    page.click("[data-id=t499-a1-n4]")
    expect(page.locator(".tool")).to_have_text("the rare one")
    page.click("#previous")
    expect(page.locator(".pane")).to_contain_text(f"rollyard show {run.uri}/slots/t499-a1-n3")
    expect(page.locator(".pane")).to_contain_text("holds no transcript")
