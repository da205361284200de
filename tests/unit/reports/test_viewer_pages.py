"""`rollyard view` in a real browser, on runs in a folder. A cluster test tours a real store."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.viewer import said, viewing, watched_page, write_runs
from tests.unit.reports.runs import StoredRun


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    write_runs(folder)
    with viewing(tmp_path_factory.mktemp("cache"), f"file://{folder}") as viewer:
        viewer.folder = folder
        yield viewer


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


def found(page, *ids):
    marks = page.locator("#grid [data-id]:not(.other)")
    expect(marks).to_have_count(len(ids))
    for mark, name in zip(marks.all(), ids, strict=True):
        expect(mark).to_have_attribute("data-id", name)


def test_a_rollout_is_found_by_outcome_doubt_score_and_text(page, viewer):
    page.goto(f"{viewer.root}/run/step-200")
    for choice in ("outcome:GraderFailed", "doubtful", "unscored"):
        page.select_option("#show", choice)
        found(page, "t2-a0-n1")
    page.click("#clear")
    page.fill("#min", "0.1")
    page.fill("#max", "0.9")
    found(page, "t1-a0-n1")
    page.click("#clear")
    page.fill("#find", "NEEDLE")
    found(page, "t2-a0-n1")
    page.fill("#find", "turn of t1-a0-n0")
    expect(page.locator("#range")).to_have_text("No task matches")
    page.check("#deep")
    found(page, "t1-a0-n0")
    expect(page.locator("#found")).to_have_text("1 rollout found, searched 6 of 6 transcripts")
    page.click("[data-id=t1-a0-n0]")
    expect(page.locator(".pane mark").first).to_have_text("turn of t1-a0-n0")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()


def test_a_rollout_is_found_by_agent_among_thousands_of_one_task(page, viewer):
    run = StoredRun(viewer.folder / "wide", ["only"], ["a", "b"], 3000)
    run.end((0, 0, 2999), 1)
    run.end((0, 1, 2998), 1, files=said("the last but one"))
    page.goto(f"{viewer.root}/run/wide")
    expect(page.locator("#grid .mark")).to_have_count(400)
    page.select_option("#agent", label="b")
    found(page, "t0-a1-n2998")
    page.click("[data-id=t0-a1-n2998]")
    expect(page.locator(".tool")).to_have_text("the last but one")


def test_a_live_run_updates_under_the_pages_own_policy(browser, viewer):
    run = StoredRun(viewer.folder / "live", "xy")
    run.write("slots/t0-a0-n0/attempt-1/agent.log", "so far")
    page = browser.new_page()
    page.goto(f"{viewer.root}/run/live")
    page.click(".mark.running[data-id]")
    expect(page.locator(".record")).to_contain_text("so far")
    run.end((0, 0, 0), 1, files=said("all done"))
    expect(page.locator(".tool")).to_have_text("all done")
    expect(page.locator(".verdict")).to_contain_text("reward 1")
    page.keyboard.press("Escape")
    expect(page.locator("#subtitle")).to_contain_text("1 of 2 ended")
    expect(page.locator("#scores td.big")).to_have_text("1.000")
    expect(page.locator("[data-id=t0-a0-n0]")).to_be_focused()
    page.close()


def test_a_page_says_when_its_viewer_has_gone(page, tmp_path):
    uri = StoredRun(tmp_path / "run", "x").end((0, 0, 0), 1, files=said("alone"))
    with viewing(tmp_path, uri) as viewer:
        page.goto(viewer.url)
        expect(page.locator(".tool")).to_have_text("alone")
    assert viewer.returncode == 130
    expect(page.locator("#offline")).to_contain_text("rollyard view does not answer")
