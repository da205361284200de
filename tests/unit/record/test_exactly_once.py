"""Random call trees: each reply that the agent used is trained on once, and the journal loses nothing."""

import random

import pytest

from rollyard.record import journal as reader
from rollyard.record import writer
from tests.unit.record.notebook import TOOLS, Notebook, ids_of

MOVES = ["turn"] * 6 + [
    "drift",
    "lost",
    "retry",
    "twins",
    "delegate",
    "title",
    "system",
    "edit",
    "branch",
    "compact",
]


class Tree:
    """Plays an agent, and keeps the truth that the record is compared with."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.labelled = self.random.random() < 0.5
        self.sessions = [self.fresh("main")]
        self.calls, self.used = {}, set()

    def fresh(self, name):
        return [{"role": "system", "content": "Work"}, {"role": "user", "content": f"Task {name}"}]

    def call(self, index, history, *, tools=TOOLS, drift=False, used=True, **facts):
        number = len(self.calls) + 1
        message = {"role": "assistant", "content": f"Reply number {number}"}
        output = [1000 + number] if drift else list(f"{message['content']}.".encode())
        # A logprob of its own for each token of each call, so that a row shows where it came from.
        logprobs = [
            None if self.random.random() < 0.05 else -(number + place / 100) for place in range(len(output))
        ]
        body = {"messages": list(history), "tools": tools}
        tokens = ids_of(history) + list(b"<assistant>"), output, logprobs
        if self.labelled:
            facts |= {"session": str(index), "parent_session": "0" if index else None}
        self.calls[number] = body, {"choices": [{"message": message}]}, tokens, facts
        self.used |= {number} if used else set()
        return message

    def move(self):
        index = self.random.randrange(len(self.sessions))
        history, move, now = self.sessions[index], self.random.choice(MOVES), len(self.calls) + 1
        match move:
            case "lost":
                self.call(index, history, used=False, delivered=False)
            case "retry":
                self.call(index, history, used=False)
            case "twins":
                self.call(index, history, seconds=1.2)
            case "delegate":
                index, history = len(self.sessions), self.fresh(now)
                self.sessions.append(history)
            case "title":
                self.call(index, [{"role": "user", "content": f"Name {now}"}], tools=None)
            case "system":
                history[0] = {"role": "system", "content": f"Work {now}"}
            case "edit":
                place = self.random.randrange(1, len(history))
                history[place] = history[place] | {"content": f"Edit {now}"}
            case "branch" if len(history) > 2:
                history[self.random.randrange(3, len(history), 2) :] = [
                    {"role": "user", "content": f"Else {now}"}
                ]
            case "compact":
                summary = self.call(
                    index, [{"role": "system", "content": f"Sum {now}"}, *history[1:]], tools=None
                )
                history[1:] = [{"role": "user", "content": summary["content"]}]
        history += [
            self.call(index, history, drift=move == "drift"),
            {"role": "user", "content": f"Result {now}"},
        ]


@pytest.mark.parametrize("seed", range(60))
def test_a_random_call_tree(seed, tmp_path, monkeypatch):
    if seed % 2:  # as if there were more sessions than the writer and the reader keep in memory
        monkeypatch.setattr(writer, "_RECENT_CALLS", 2)
        monkeypatch.setattr(reader, "_CACHED", 1)
    tree, notebook = Tree(seed), Notebook(tmp_path / "journal")
    for _ in range(tree.random.randint(1, 30)):
        tree.move()
    for number in sorted(tree.calls, key=lambda number: number + tree.random.uniform(0, 3)):
        body, reply, tokens, facts = tree.calls[number]
        notebook.write(number, body, reply, tokens=tokens, **facts)

    samples = notebook.samples()
    assert sorted(number for sample in samples for number in sample.calls) == sorted(tree.used)
    assert sum(sample.is_last for sample in samples) == 1
    for sample in samples:
        expected = [None] * len(sample.input_ids)
        for prompt, output, logprobs in (tree.calls[number][2] for number in sample.calls):
            assert sample.input_ids[: len(prompt + output)] == prompt + output
            expected[len(prompt) : len(prompt + output)] = logprobs
        assert sample.loss_mask == [int(logprob is not None) for logprob in expected]
        assert sample.logprobs == [logprob or 0 for logprob in expected]

    journal = notebook.journal()
    for number, (body, reply, (prompt, output, _), _) in tree.calls.items():
        assert (journal.request(number), journal.reply(number)) == (body, reply)
        assert journal.ids(number).tolist() == prompt + output
    steps = [step for session in notebook.trajectory().sessions() for step in session.steps]
    assert sorted(step.extra.call for step in steps if step.llm_call_count) == sorted(tree.used)


def test_the_same_question_about_another_image_is_no_retry(tmp_path):
    notebook = Notebook(tmp_path / "journal")
    for number, image in enumerate(["a", "b", "b"], 1):
        content = [{"type": "text", "text": "Describe."}, {"type": "image_url", "image_url": {"url": image}}]
        body = {"messages": [{"role": "user", "content": content}], "tools": TOOLS}
        reply = {"choices": [{"message": {"content": f"Picture {number}"}}]}
        notebook.write(number, body, reply, tokens=([ord(image)], [number], [-1.0]))
    assert [sample.calls for sample in notebook.samples()] == [[1], [3]]


def test_each_draw_of_a_one_shot_question_counts(tmp_path):
    notebook, body = Notebook(tmp_path / "journal"), {"messages": [{"role": "user", "content": "Write it."}]}
    for number in (1, 2, 3):
        notebook.write(
            number,
            body,
            {"choices": [{"message": {"content": f"Try {number}"}}]},
            tokens=([9], [number], [-1.0]),
        )
    assert [sample.calls for sample in notebook.samples()] == [[1], [2], [3]]
