"""The call graph: its fingerprints, calls that end out of order, and journals of any content."""

import random

import pytest

from rollyard.dialects import DIALECTS
from rollyard.record.items import FINGERPRINT_VERSION, merged, read_items
from tests.unit.dialects import samples
from tests.unit.record.notebook import Notebook, ids_of

ARGUMENTS = '{"path": "/app", "all": true}'
ONE_TURN = {
    "chat": [
        {
            "role": "assistant",
            "content": "Café.\n",
            "tool_calls": [{"id": "a", "function": {"name": "ls", "arguments": ARGUMENTS}}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "b.txt"},
    ],
    "messages": [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "text", "text": "Café.", "cache_control": {"type": "ephemeral"}},
                {"type": "tool_use", "id": "a", "name": "ls", "input": {"all": True, "path": "/app"}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "b.txt"}]},
    ],
    "responses": [
        {"role": "assistant", "content": [{"type": "output_text", "text": "Café."}]},
        {"type": "function_call", "call_id": "a", "name": "ls", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "a", "output": "b.txt"},
    ],
}


@pytest.mark.parametrize("name", DIALECTS)
def test_fingerprints_are_the_same_in_every_process_and_dialect(name):
    """If these change, raise FINGERPRINT_VERSION."""
    *said, result = read_items(DIALECTS[name], {DIALECTS[name].history_field: ONE_TURN[name]})
    assert (FINGERPRINT_VERSION, merged(said).fingerprint(), result.fingerprint()) == (
        1,
        0xE2CBE21D36ADC0FE,
        0x5FACC9C167CF7800,
    )


def test_a_call_that_never_reached_the_journal_holds_up_no_other(tmp_path):
    notebook, history = Notebook(tmp_path / "journal"), [{"role": "user", "content": "Go."}]
    for number in (1, 3, 4):
        reply = {"role": "assistant", "content": f"Reply {number}"}
        tokens = ids_of(history), ids_of([reply]), [-1.0]
        notebook.write(number, {"messages": history}, {"choices": [{"message": reply}]}, tokens=tokens)
        history += [reply, {"role": "user", "content": "More."}]
    assert [sample.calls for sample in notebook.samples()] == [[1, 3, 4]]


@pytest.mark.parametrize("seed", range(40))
def test_any_json_at_all_gives_a_trajectory_with_every_reply(tmp_path, seed):
    rng, notebook = random.Random(seed), Notebook(tmp_path / "journal")
    for number in range(1, 9):
        name = rng.choice(list(DIALECTS))
        body = samples.spoiled(samples.request(name, random.Random(seed + number // 3)), rng)
        reply = samples.spoiled(samples.reply(name, rng), rng)
        notebook.write(number, body | {"seed": number}, reply, dialect=name)
        assert notebook.writer.request(number) == body | {"seed": number}
    steps = [step for session in notebook.trajectory().sessions() for step in session.steps]
    assert sorted(step.extra.call for step in steps if step.llm_call_count) == list(range(1, 9))
