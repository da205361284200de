import gzip
import json
import random
import resource
from pathlib import Path

import pytest

from rollyard.dialects.request import Part, Request
from rollyard.formats.codec import FormatError
from rollyard.record import stored
from rollyard.record.calls import Facts
from rollyard.record.journal import Journal
from rollyard.record.writer import Exchange, JournalWriter
from rollyard.storage.store import Store
from tests.unit.record.notebook import TOOLS, Notebook

V1 = Path(__file__).parent.parent / "formats/v1/attempt"


def chat(notebook, turns, words, *, drift=False):
    history, ids = [{"role": "user", "content": "Go."}], []
    for number in range(1, turns + 1):
        ids += words.choices(range(100_000), k=30)
        output, message = (
            words.choices(range(100_000), k=10),
            {"role": "assistant", "content": words.randbytes(20).hex()},
        )
        notebook.write(
            number,
            {"messages": history, "tools": TOOLS},
            {"choices": [{"message": message}]},
            tokens=(ids, output, [-1.0] * 10),
        )
        ids += output[::-1] if drift else output
        history += [message, {"role": "user", "content": words.randbytes(60).hex()}]


def drifting_chat(notebook, turns, words):
    chat(notebook, turns, words, drift=True)


def moving_cache_marks(notebook, turns, words):
    """As Claude Code does: the last two messages are marked blocks, and earlier ones plain strings."""
    history = [{"role": "user", "content": "Go."}]
    for number in range(1, turns + 1):
        mark = {"type": "text", "cache_control": {"type": "ephemeral"}}
        marked = [message | {"content": [mark | {"text": message["content"]}]} for message in history[-2:]]
        text = words.randbytes(20).hex()
        reply = {"content": [{"type": "text", "text": text}]}
        notebook.write(number, {"messages": history[:-2] + marked}, reply, dialect="messages")
        history += [
            {"role": "assistant", "content": text},
            {"role": "user", "content": words.randbytes(60).hex()},
        ]


@pytest.mark.parametrize("session", [chat, drifting_chat, moving_cache_marks])
def test_storage_is_linear(session, tmp_path):
    written = {}
    for turns in (20, 200):
        session(Notebook(tmp_path / "journal"), turns, random.Random(1))
        written[turns] = (tmp_path / "journal").read_bytes()
    assert len(written[200]) <= 12 * len(written[20])
    assert len(gzip.compress(written[200])) <= 12 * len(gzip.compress(written[20]))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda lines: lines[1:], "is missing"),
        (lambda lines: [*lines[:2], lines[2][:40]], "not a valid Call"),
        (lambda lines: [lines[0].replace(b'"formatVersion":2', b'"formatVersion":3')], "upgrade rollyard"),
    ],
)
def test_a_damaged_or_later_journal_is_refused(tmp_path, damage, said):
    path = tmp_path / "journal"
    chat(Notebook(path), 3, random.Random(1))
    path.write_bytes(b"".join(damage(path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(FormatError, match=said):
        Journal(path)


async def test_an_attempt_that_left_nothing_has_no_record(tmp_path):
    assert await stored.load_samples(Store(), f"file://{tmp_path}") == []
    assert await stored.load_trajectory(Store(), f"file://{tmp_path}") is None


@pytest.mark.parametrize("rebuilt", [False, True])
async def test_version_1_still_opens(tmp_path, rebuilt):
    (tmp_path / "calls").symlink_to(V1 / "calls")
    uri = f"file://{tmp_path if rebuilt else V1}"
    (sample,) = await stored.load_samples(Store(), uri)
    assert (sample.calls, sample.prompt_length, sum(sample.loss_mask), len(sample.input_ids)) == (
        [1, 2],
        51,
        17,
        80,
    )
    assert (sample.session, sample.start_reason, sample.stop_reason, sample.is_last) == (
        "main",
        "start",
        "stop",
        True,
    )
    assert [sample] == await stored.load_samples(Store(), f"file://{V1}")
    plain, original = (
        await stored.load_trajectory(Store(), uri),
        json.loads((V1 / "trajectory.json").read_text()),
    )
    assert (plain["steps"], plain["final_metrics"]) == (original["steps"], original["final_metrics"])
    steps = (await stored.read_trajectory(Store(), uri)).steps
    assert [step.message for step in steps] == ["Today: Friday", "Go.", "Looking.", "Done."]
    async with stored.open_journal(Store(), uri) as journal:
        assert journal.request(2)["messages"][0]["content"] == "Today: Saturday"
        assert journal.upstream_request(2)["messages"][0]["content"] == "Today: Friday"
        assert journal.reply(2)["choices"][0]["message"]["content"] == "Done."


@pytest.mark.parametrize("written", [0, 40])
def test_a_write_that_fails_leaves_the_journal_whole(tmp_path, written):
    """The limit on a file's size stands for a full disk. The next call shares the lost one's messages."""
    notebook = Notebook(tmp_path / "journal")
    chat(notebook, 2, random.Random(1))
    body, tokens = {"messages": [{"role": "user", "content": "Else."}]}, ([1, 2, 3], [4], [-1.0])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (notebook.writer.size + written, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            notebook.write(3, body, {}, tokens=tokens)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [call.number for call in notebook.journal().facts] == [1, 2]
    notebook.write(4, body, {}, tokens=tokens)
    journal = notebook.journal()
    assert (journal.request(4), journal.ids(4).tolist()) == (body, [1, 2, 3, 4])
    assert [sample.calls for sample in notebook.samples()] == [[1, 2], [4]]


def test_a_request_is_kept_as_sent_beside_what_the_proxy_made_of_it(tmp_path):
    first, second = Part.of({"role": "user", "content": "A"}), Part.of({"role": "user", "content": "B"})
    sent = Request({"plugins": Part.of(["web"]), "n": Part.of(1)}, [first, first])
    pinned = Request({"n": sent.fields["n"]}, [first, second])
    writer = JournalWriter(tmp_path / "journal")
    writer.append(
        Exchange(Facts(number=1, dialect="chat"), sent, pinned, overrides={"n": None, "model": "m"})
    )
    journal, (a, b) = Journal(writer.path), ({"role": "user", "content": text} for text in "AB")
    assert journal.request(1) == {"plugins": ["web"], "n": 1, "messages": [a, a]}
    assert journal.upstream_request(1) == {"model": "m", "messages": [a, b]}
