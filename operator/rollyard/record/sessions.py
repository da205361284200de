"""Sorts calls into sessions, and finds the reply that each call goes on from, for any agent.

Session headers only ever keep calls apart. What joins them is their content, since most agents send
no header and some send one for all their sub-agents.
"""

from collections import defaultdict
from itertools import accumulate, takewhile
from typing import Any

import msgspec

from rollyard.dialects.items import merged
from rollyard.dialects.values import as_dict, as_text
from rollyard.record.calls import ANSWERED, OVERFLOW, Facts
from rollyard.record.prompts import Mark, Prompt, Prompts

_QUOTE = 200  # characters by which a summary or a delegated prompt is recognised
_SHORTEST_QUOTE = 8
_NEARBY = 64  # candidates that a search by content looks at


class Session(msgspec.Struct, eq=False):
    scope: tuple[str | None, bool]  # the session header, and whether tools are offered
    delegated: bool  # by its headers
    opened_by: "tuple[Turn, str] | None"  # the tool call that started it
    kind: str = "auxiliary"
    index: int = 0
    turns: "list[Turn]" = []
    tail: "Turn | None" = None  # the last turn whose reply the agent received
    compactions: int = 0


class Turn(msgspec.Struct, eq=False):
    facts: Facts
    session: Session
    setup: tuple[int, int | None]  # the system prompt and the tools
    size: int
    compactions: int
    parent: "Turn | None"
    faithful: bool  # it holds its parent's request and reply unchanged
    reply: int = 0
    reasoned: bool = False
    quote: str = ""
    waits_for: tuple[str, ...] = ()
    continued: bool = False
    duplicate: bool = False

    @property
    def received(self) -> bool:
        return self.facts.ending == ANSWERED and self.facts.delivered

    @property
    def counts(self) -> bool:
        return self.received and not self.duplicate


def find_sessions(prompts: Prompts) -> list[Session]:
    """The main session first, then the others as they began."""
    sorter = _Sorter(prompts)
    for facts in prompts.journal.facts:
        sorter.add(facts)
    for turns in sorter.same_request.values():
        _mark_duplicates([turn for turn in turns if turn.received])
    return _name(sorter.sessions)


def _mark_duplicates(turns: list[Turn]) -> None:
    """A request that is sent again after its reply was a retry: only the reply that was used counts.

    Equal requests that overlap in time are deliberate samples, and all of them count.
    """
    if len(turns) < 2:
        return
    used = [turn for turn in turns if turn.continued] or turns[-1:]
    for turn in turns:
        turn.duplicate = not any(
            _overlap(turn.facts, other.facts) or turn is other for other in used[-_NEARBY:]
        )
        turn.duplicate &= not turn.continued


def _overlap(one: Facts, other: Facts) -> bool:
    return (
        one.started_at < other.started_at + other.seconds and other.started_at < one.started_at + one.seconds
    )


def _name(sessions: list[Session]) -> list[Session]:
    if not sessions:
        return []
    agentic = {s: None for s in sessions if s.scope[1] or any(turn.parent for turn in s.turns)}
    own = [session for session in sessions if not session.delegated] or sessions
    main = next((s for s in own if s in agentic), None) or max(own, key=lambda s: len(s.turns))
    ordered = [main, *(session for session in sessions if session is not main)]
    for index, session in enumerate(ordered):
        session.index = index
        session.kind = "main" if session is main else "subagent" if session in agentic else "auxiliary"
    return ordered


class _Sorter:
    def __init__(self, prompts: Prompts) -> None:
        self.sessions: list[Session] = []
        self.same_request: dict[Any, list[Turn]] = defaultdict(list)
        self._prompts = prompts
        self._answered: dict[int, list[Turn]] = defaultdict(list)  # by the chained hash of their messages
        self._owners: dict[Any, Session] = {}  # of a reply's fingerprint, or of a whole prompt
        self._summaries: list[Turn] = []
        self._by_id: dict[str, Turn] = {}

    def add(self, facts: Facts) -> None:
        prompt = self._prompts.prompt(facts.number)
        setup = (hash(tuple(mark.fingerprint for mark in prompt.system)), prompt.tools)
        scope = (facts.session, prompt.tools is not None)
        fingerprints = (mark.fingerprint for mark in prompt.turns)
        chain = list(accumulate(fingerprints, lambda *pair: hash(pair), initial=hash(facts.session)))
        parent, faithful = self._parent(prompt, chain, setup, scope)
        parent = parent or self._by_reference(facts.number)
        session = parent.session if parent else self._by_history(prompt, chain, setup, scope)
        if not (parent and parent is parent.session.tail):
            session = self._compacted(prompt, setup, scope, session) or session
        session = session or self._by_setup(prompt, setup, scope) or self._open(facts, prompt, scope)
        turn = Turn(facts, session, setup, len(prompt.turns), session.compactions, parent, faithful)
        session.turns.append(turn)
        self._owners[setup, chain[-1]] = session
        self.same_request[setup, parent, chain[-1], self._asked(facts.number)].append(turn)
        if parent:
            parent.continued = True
        if turn.received:
            self._answered[chain[-1]].append(turn)
            self._note_reply(turn)

    def _by_reference(self, number: int) -> Turn | None:
        """With Responses the server may keep the history, and a request then only names the last reply."""
        journal = self._prompts.journal
        part = journal.call(number).fields.get("previous_response_id")
        return None if part is None else self._by_id.get(as_text(journal.part(part)))

    def _asked(self, number: int) -> tuple[int | None, ...]:
        """A request that differs in these is not a retry. Fingerprints would not tell two images apart."""
        journal = self._prompts.journal
        messages = hash(journal.history(number).tobytes())
        fields = journal.call(number).fields
        return messages, *(fields.get(name) for name in ("seed", "temperature"))

    def _note_reply(self, turn: Turn) -> None:
        items = self._prompts.reply(turn.facts.number)
        reply = merged(items)
        turn.reply, turn.reasoned = reply.fingerprint(), bool(reply.reasoning)
        turn.quote = reply.text.strip()[-_QUOTE:]
        turn.waits_for = tuple(call.id for call in reply.calls)
        turn.session.tail = turn
        if turn.facts.dialect == "responses":
            self._by_id[as_text(as_dict(self._prompts.journal.reply(turn.facts.number)).get("id"))] = turn
        for item in items:
            if item.text or item.calls:
                self._owners[turn.session.scope, item.fingerprint()] = turn.session
        if not reply.calls and len(turn.quote) >= _SHORTEST_QUOTE:
            self._summaries = [*self._summaries[-7:], turn]

    def _parent(self, prompt: Prompt, chain: list[int], setup: Any, scope: Any) -> tuple[Turn | None, bool]:
        """The call whose messages are the longest prefix of these, with an assistant's turn after them."""
        for size in range(len(prompt.turns) - 1, -1, -1):
            if prompt.turns[size].role != "assistant" or chain[size] not in self._answered:
                continue
            candidates = [
                turn
                for turn in self._answered[chain[size]][-_NEARBY:]
                if turn.session.scope == scope or turn.setup[0] == setup[0]
            ]
            if not candidates:
                continue
            marks = list(takewhile(lambda mark: mark.role == "assistant", prompt.turns[size:]))
            echo = merged(map(self._prompts.item, marks[:_NEARBY]))
            echoed, ids = echo.fingerprint(), tuple(call.id for call in echo.calls)
            parent = max(
                reversed(candidates),
                key=lambda t: (t.reply == echoed, t.waits_for == ids, t.setup == setup),
            )
            adjacent = all(mark.role != "assistant" for mark in prompt.turns[size + len(marks) :])
            return parent, adjacent and parent.reply == echoed and (
                bool(echo.reasoning) or not parent.reasoned
            )
        return None, False

    def _by_history(self, prompt: Prompt, chain: list[int], setup: Any, scope: Any) -> Session | None:
        """The session that sent this very prompt, or whose replies it still holds."""
        held = ((scope, mark.fingerprint) for mark in reversed(prompt.turns) if mark.role == "assistant")
        return next((self._owners[key] for key in [(setup, chain[-1]), *held] if key in self._owners), None)

    def _compacted(self, prompt: Prompt, setup: Any, scope: Any, known: Session | None) -> Session | None:
        """The session that goes on here from a summary, or with less history after an overflow."""
        candidates = [known] if known else self.sessions[:1] + self.sessions[-_NEARBY:]
        fitting = [s for s in candidates if s.scope == scope and (known or s.turns[-1].setup[1] == setup[1])]
        texts: list[tuple[Mark, str]] | None = None
        for session in sorted(fitting, key=lambda s: -s.turns[-1].facts.number):
            last = session.turns[-1]
            compacted = last.facts.ending == OVERFLOW and len(prompt.turns) < last.size
            for summary in self._summaries:
                own = summary.session is session
                if summary.facts.number < last.facts.number or not (own or not summary.session.scope[1]):
                    continue
                if texts is None:
                    texts = [(mark, self._prompts.item(mark).text) for mark in prompt.turns[:8]]
                compacted |= any(
                    summary.quote in text and not (own and m.role == "assistant") for m, text in texts
                )
            if compacted:
                session.compactions += 1
                return session
        return None

    def _by_setup(self, prompt: Prompt, setup: Any, scope: Any) -> Session | None:
        """A fresh history under the same system prompt is the same session, unless a tool call is open."""
        resumed = any(mark.role == "assistant" for mark in prompt.turns)
        for session in self.sessions[:_NEARBY]:
            last = session.turns[-1]
            if session.scope == scope and last.setup == setup and not session.opened_by:
                waiting = last is session.tail and last.waits_for
                if resumed or not waiting:
                    return session
        return None

    def _open(self, facts: Facts, prompt: Prompt, scope: Any) -> Session:
        session = Session(scope, facts.parent_session is not None, self._opener(prompt))
        self.sessions.append(session)
        return session

    def _opener(self, prompt: Prompt) -> tuple[Turn, str] | None:
        """The open tool call whose arguments are quoted in this prompt, or else the latest open one."""
        tails = {s.tail: None for s in self.sessions[:4] + self.sessions[-12:] if s.tail and s.tail.waits_for}
        if not tails:
            return None
        text = "\n".join(self._prompts.item(mark).text for mark in prompt.turns[-4:])
        quoted = [
            (len(value), turn.facts.number, turn, call.id)
            for turn in tails
            for call in merged(self._prompts.reply(turn.facts.number)).calls
            for value in call.arguments.values()
            if isinstance(value, str) and value.strip() and value.strip()[:_QUOTE] in text
        ]
        if quoted:
            return max(quoted, key=lambda match: match[:2])[2:]
        latest = max(tails, key=lambda turn: (turn.session.opened_by is None, turn.facts.number))
        return latest, latest.waits_for[0]
