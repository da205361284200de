"""Writes calls into a journal without a proxy, with a toy tokenizer of one id a byte."""

import io
import json

import msgspec

from rollyard.capture.body import read_request
from rollyard.dialects import DIALECTS
from rollyard.record.atif import Heading, write_trajectory
from rollyard.record.calls import ANSWERED, Facts
from rollyard.record.graph import CallGraph
from rollyard.record.journal import Journal
from rollyard.record.samples import build_samples
from rollyard.record.trajectory import Trajectory
from rollyard.record.writer import Exchange, JournalWriter, Sampled

TOOLS = [{"type": "function", "function": {"name": "bash"}}]


def ids_of(messages):
    return list("".join(f"<{message['role']}>{message['content']}." for message in messages).encode())


class Notebook:
    def __init__(self, path):
        self.writer = JournalWriter(path)
        self.graph = CallGraph(self.writer)

    def write(self, number, body, reply, *, dialect="chat", tokens=None, **facts):
        """`tokens` is the prompt's ids, the output's, and its logprobs."""
        request = read_request(json.dumps(body).encode(), DIALECTS[dialect].history_field, self.writer.knows)
        sampled = tokens and Sampled(
            b"".join(b"%d," % token for token in tokens[0]), len(tokens[0]), *tokens[1:]
        )
        usual = {"ending": ANSWERED, "delivered": True, "started_at": number, "seconds": 0.5}
        facts = Facts(number=number, dialect=dialect, **usual | facts)
        exchange = Exchange(facts, request, reply=json.dumps(reply).encode(), sampled=sampled)
        self.graph.add(self.writer.append(exchange))

    def journal(self):
        return Journal(self.writer.path)

    def samples(self):
        """From the live graph, having checked that a replay gives the same."""
        live = list(build_samples(self.graph))
        assert live == list(build_samples(CallGraph.replay(self.journal())))
        return live

    def trajectory(self):
        live, replayed = io.BytesIO(), io.BytesIO()
        write_trajectory(live, Heading("run", "agent"), self.graph)
        write_trajectory(replayed, Heading("run", "agent"), CallGraph.replay(self.journal()))
        assert live.getvalue() == replayed.getvalue()
        trajectory = msgspec.json.decode(live.getvalue(), type=Trajectory)
        assert json.loads(msgspec.json.encode(trajectory)) == json.loads(live.getvalue())
        return trajectory
