"""The call graph: which earlier call each call extends, and the sessions and samples that follow from it.

The proxy adds each call as it ends, and a reader replays a stored journal into the very same graph.
"""

from collections import defaultdict
from itertools import accumulate, takewhile
from typing import Any

import msgspec

from rollyard.dialects import DIALECTS
from rollyard.dialects.values import as_dict, as_text
from rollyard.record.calls import Call, Facts
from rollyard.record.items import merged
from rollyard.record.journal import Journal
from rollyard.record.prompts import Prompt, Prompts, Setup
from rollyard.record.sessions import NEARBY, Session, SessionSorter, TokenSpan, Turn

_OPEN_CHAINS = 32  # of one session, besides the one that a call's parent is in


class Chain(msgspec.Struct, eq=False):
    """The calls of one sample. Its ids are those of its last call, and stay in the journal."""

    previous: Turn | None  # the last reply that counted in its session before it
    branches: bool  # its first call's parent was not the end of a chain
    turns: list[Turn] = []

    @property
    def masked_tokens(self) -> int:
        return sum(turn.tokens.masked for turn in self.turns)


class CallGraph:
    """Links the calls of a journal. It holds a few numbers for each, and reads text from the journal."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.prompts = Prompts(journal)
        self._sorters: dict[str | None, SessionSorter] = defaultdict(lambda: SessionSorter(self.prompts))
        self._next = 1
        self._early: set[int] = set()
        self._answered: dict[int, list[Turn]] = defaultdict(list)  # by the chained hash of their messages
        self._by_id: dict[tuple[str | None, str], Turn] = {}
        self._same_request: dict[Any, list[Turn]] = defaultdict(list)

    @classmethod
    def replay(cls, journal: Journal) -> "CallGraph":
        graph = cls(journal)
        for facts in journal.facts:
            graph.add(journal.call(facts.number))
        return graph

    def add(self, call: Call) -> Setup:
        """Takes a call that the journal holds, and returns its system prompt and tools.

        Calls are linked in the order of their arrival, so one that ends early waits for those before it.
        """
        number = call.facts.number
        prompt = self.prompts.prompt(number)
        self._early.add(number)
        while self._next in self._early:
            self._link(self._next, prompt if self._next == number else None)
        return prompt.setup

    def sessions(self) -> list[Session]:
        """The main session first, then the others as they began. It waits for no call that is missing.

        Each step of a task has a main session of its own. They all have the index 0.
        """
        for number in sorted(self._early):
            self._link(number, None)
        for turns in self._same_request.values():
            _mark_duplicates([turn for turn in turns if turn.received])
        sessions = [session for sorter in self._sorters.values() for session in sorter.named()]
        others = [session for session in sessions if session.kind != "main"]
        for index, session in enumerate(others, 1):
            session.index = index
        return [session for session in sessions if session.kind == "main"] + others

    def chains(self) -> list[Chain]:
        """Puts each reply that counts in exactly one chain. Chains come in the order in which they began."""
        chains: list[Chain] = []
        chain_of: dict[Turn | None, Chain] = {}
        recent: dict[Session, list[Chain]] = {}
        turns = [turn for s in self.sessions() for turn in s.turns if turn.counts and turn.tokens.length]
        for turn in sorted(turns, key=lambda turn: turn.facts.number):
            others = recent.get(turn.session, [])
            nearest = [chain_of[turn.parent]] if turn.parent in chain_of else []
            longest = sorted(nearest + others[::-1], key=lambda chain: -chain.turns[-1].tokens.length)
            chain = next((chain for chain in longest if self._extends(turn, chain.turns[-1])), None)
            if chain is None:
                branches = not nearest or nearest[0].turns[-1] is not turn.parent
                chains.append(chain := Chain(others[-1].turns[-1] if others else None, branches))
            chain.turns.append(turn)
            chain_of[turn] = chain
            recent[turn.session] = [*(other for other in others[-_OPEN_CHAINS:] if other is not chain), chain]
        return chains

    def _link(self, number: int, prompt: Prompt | None) -> None:
        self._early.remove(number)
        self._next = max(self._next, number + 1)
        prompt, call = prompt or self.prompts.prompt(number), self.journal.call(number)
        facts, reference = call.facts, DIALECTS[call.facts.dialect].reference_field
        fingerprints = (mark.fingerprint for mark in prompt.turns)
        hashes = list(
            accumulate(fingerprints, lambda *pair: hash(pair), initial=hash((facts.step, facts.session)))
        )
        parent, faithful = self._parent(facts, prompt, hashes)
        if parent is None and reference in call.fields:
            parent = self._by_id.get((facts.step, as_text(self.journal.part(call.fields[reference]))))
        turn = self._sorters[facts.step].place(facts, prompt, parent, hashes[-1])
        turn.faithful, turn.tokens = faithful, TokenSpan.of(call.tokens)
        # A request that differs in these is not a retry. Fingerprints would not tell two images apart.
        asked = hash(self.journal.history(number).tobytes()), *map(call.fields.get, ("seed", "temperature"))
        self._same_request[prompt.setup, parent, hashes[-1], asked].append(turn)
        if turn.received:
            self._answered[hashes[-1]].append(turn)
            if reference:
                self._by_id[facts.step, as_text(as_dict(self.journal.reply(number)).get("id"))] = turn

    def _parent(self, facts: Facts, prompt: Prompt, hashes: list[int]) -> tuple[Turn | None, bool]:
        """The call whose messages are the longest prefix of these, with an assistant's turn after them.

        Also whether that turn is its reply unchanged, and the last in this prompt.
        """
        setup = prompt.setup
        for size in range(len(prompt.turns) - 1, -1, -1):
            if hashes[size] not in self._answered or prompt.turns[size].role != "assistant":
                continue
            candidates = [
                turn
                for turn in self._answered[hashes[size]][-NEARBY:]
                if turn.session.scope == (facts.session, bool(setup.tools))
                or turn.setup.system == setup.system
            ]
            if not candidates:
                continue
            marks = list(takewhile(lambda mark: mark.role == "assistant", prompt.turns[size:]))
            echo = merged(map(self.prompts.item, marks[:NEARBY]))
            echoed, ids = echo.fingerprint(), tuple(call.tool_call_id for call in echo.calls)
            parent = max(
                reversed(candidates), key=lambda t: (t.reply == echoed, t.waits_for == ids, t.setup == setup)
            )
            last = all(mark.role != "assistant" for mark in prompt.turns[size + len(marks) :])
            return parent, last and parent.reply == echoed and (bool(echo.reasoning) or not parent.reasoned)
        return None, False

    def _extends(self, turn: Turn, earlier: Turn) -> bool:
        """Whether a prompt starts with exactly another call's ids. Its delta mostly says so."""
        length, tail = earlier.tokens.length, earlier.tokens.tail
        if turn.tokens.base == earlier.facts.number:
            return turn.tokens.keep == length
        if turn.tokens.prompt_length < length:
            return False
        ids = self.journal.ids(turn.facts.number)
        return ids[length - len(tail) : length].tolist() == tail and (
            ids[:length] == self.journal.ids(earlier.facts.number)
        )


def _mark_duplicates(turns: list[Turn]) -> None:
    """A request that is sent again after its reply was a retry: only the reply that was used counts.

    Equal requests that overlap in time are deliberate samples, and all of them count. So do those
    without tools of which none was continued, since any of their replies may have been used.
    """
    if not any(turn.continued or turn.setup.tools for turn in turns):
        return
    used = ([turn for turn in turns if turn.continued] or turns[-1:])[-NEARBY:]
    for turn in turns:
        turn.duplicate = not turn.continued and not any(
            turn is other or _overlap(turn.facts, other.facts) for other in used
        )


def _overlap(one: Facts, other: Facts) -> bool:
    return (
        one.started_at < other.started_at + other.seconds and other.started_at < one.started_at + one.seconds
    )
