"""Token-exact samples from the real OpenCode, against the scripted stand-in for vLLM."""

import json

import pytest

from hack.scripted_model import tokens
from tests.cluster.harness import image
from tests.cluster.real_agents import DONE, SOLVE, Session, delegate

TOKENS = {"mode": "Tokens"}

# The agent's own first command moves its clock past midnight, so the crossing never depends on timing.
# libfaketime reads the file again once a second has passed.
CLOCK = "/setup_files/clock"
CROSS_MIDNIGHT = {
    "shell": f"echo '@2031-03-05 00:00:01' > {CLOCK}.new && mv {CLOCK}.new {CLOCK} && sleep 2.5"
}
FAKE_CLOCK = {
    "TZ": "UTC",
    "LD_PRELOAD": "/usr/lib/libfaketime.so",
    "FAKETIME_TIMESTAMP_FILE": CLOCK,
    "FAKETIME_CACHE_DURATION": "1",
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
}
BEFORE, AFTER = "Today's date: Tue Mar 04 2031", "Today's date: Wed Mar 05 2031"

# A plugin stands in for a later OpenCode that words the line differently.
REWORD = """export const reword = async () => ({
  "experimental.chat.system.transform": async (_, { system }) =>
    system.forEach((text, index) => (system[index] = text.replace("Today's date:", "Current date:"))),
})
"""


@pytest.fixture(scope="module")
def sessions(cluster):
    def start(name, *steps, capture=TOKENS, script=None, **options):
        return Session(cluster, name, {"steps": steps} | (script or {}), capture=capture, **options)

    midnight = {
        "image": image("faketime"),
        "env": FAKE_CLOCK,
        "files": {"setup_files/clock": "@2031-03-04 23:00:00\n"},
    }
    steps = (CROSS_MIDNIGHT, SOLVE | {"reasoning": "Now the answer, café and all."}, DONE)
    compacting = {"auxiliary": [{"text": "A summary: the answer is written."}], "advance": "calls"}
    return {
        "pinned": start("pinned", *steps, **midnight),
        "unpinned": start("unpinned", *steps, capture=TOKENS | {"presetPins": False}, **midnight),
        "reworded": start(
            "reworded",
            SOLVE,
            DONE,
            files={"setup_files/reword.js": REWORD},
            env={"OPENCODE_CONFIG_CONTENT": json.dumps({"plugin": ["file:///setup_files/reword.js"]})},
        ),
        "notes": start("notes", {"shell": "echo 'Be brief.' > AGENTS.md"}, SOLVE, DONE),
        "unknown": start("unknown", {"calls": [{"name": "teleport", "arguments": {"to": 1}}]}, SOLVE, DONE),
        "delegating": start(
            "delegating",
            delegate("WRITE-THE-ANSWER"),
            DONE,
            script={"subagents": {"WRITE-THE-ANSWER": [SOLVE, DONE]}},
        ),
        "compacting": start(
            "compacting",
            SOLVE,
            {"fault": {"kind": "overflow"}},
            DONE,
            script=compacting,
            capture=TOKENS | {"onOverflow": "PassThrough"},
        ),
    }


def finished_samples(session):
    assert session.rollout.wait("Completed")["reward"] == 1
    return session.samples()


def outline(samples):
    return [(sample["session"], sample["start_reason"], len(sample["calls"])) for sample in samples]


def test_a_session_that_crosses_midnight_is_one_sample(sessions):
    samples = finished_samples(sessions["pinned"])
    assert outline(samples) == [("main", "start", 3)]
    assert BEFORE in tokens.decode(samples[0]["input_ids"])


def test_with_the_pin_off_midnight_starts_a_second_sample_and_says_why(sessions):
    samples = finished_samples(sessions["unpinned"])
    assert outline(samples) == [("main", "start", 1), ("main", "system_prompt_changed", 2)]
    assert BEFORE in tokens.decode(samples[0]["input_ids"])
    assert AFTER in tokens.decode(samples[1]["input_ids"])


def test_a_date_line_that_the_pin_does_not_recognise_fails_the_capture(sessions):
    status = sessions["reworded"].rollout.wait("CaptureFailed")
    assert "pin" in status["message"]
    assert "date" in status["message"]
    assert "reward" not in status


def test_writing_agents_md_changes_the_system_prompt(sessions):
    samples = finished_samples(sessions["notes"])
    assert outline(samples) == [("main", "start", 1), ("main", "system_prompt_changed", 2)]


def test_calling_an_unknown_tool_rewrites_the_history(sessions):
    samples = finished_samples(sessions["unknown"])
    assert outline(samples) == [("main", "start", 1), ("main", "history_rewritten", 2)]


def test_a_sub_agent_has_a_sample_of_its_own(sessions):
    samples = finished_samples(sessions["delegating"])
    assert outline(samples) == [("main", "start", 2), ("subagent", "subagent", 2)]
    assert [sample["is_last"] for sample in samples] == [True, False]


def test_compaction_starts_a_sample_and_its_summary_is_one_too(sessions):
    samples = finished_samples(sessions["compacting"])
    assert outline(samples) == [
        ("main", "start", 1),
        ("summary", "summary", 1),
        ("main", "compaction", 1),
    ]
