"""Writes calls into a journal without a proxy, with a toy tokenizer of one id a byte."""

import contextlib
import json

from rollyard.capture.body import read_request
from rollyard.dialects import DIALECTS
from rollyard.record.calls import ANSWERED, Facts
from rollyard.record.journal import Journal
from rollyard.record.prompts import Prompts
from rollyard.record.samples import build_samples, link_calls
from rollyard.record.sessions import find_sessions
from rollyard.record.writer import Exchange, JournalWriter, Sampled

TOOLS = [{"type": "function", "function": {"name": "bash"}}]


def ids_of(messages):
    return list("".join(f"<{message['role']}>{message['content']}." for message in messages).encode())


class Notebook:
    def __init__(self, path):
        self.writer = JournalWriter(path)

    def write(self, number, body, reply, *, dialect="chat", tokens=None, **facts):
        """`tokens` is the prompt's ids, the output's, and its logprobs."""
        request = read_request(json.dumps(body).encode(), DIALECTS[dialect].history_field, self.writer.knows)
        sampled = tokens and Sampled(
            b"".join(b"%d," % token for token in tokens[0]), len(tokens[0]), *tokens[1:]
        )
        usual = {"ending": ANSWERED, "delivered": True, "started_at": number, "seconds": 0.5}
        facts = Facts(number=number, dialect=dialect, **usual | facts)
        self.writer.append(Exchange(facts, request, reply=json.dumps(reply).encode(), sampled=sampled))

    @contextlib.contextmanager
    def journal(self):
        with self.writer.path.open("rb") as file:
            yield Journal(file)

    def samples(self):
        with self.journal() as journal:
            return list(build_samples(journal, link_calls(journal, find_sessions(Prompts(journal)))))
