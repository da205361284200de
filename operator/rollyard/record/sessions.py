"""Sorts calls into sessions, for any agent.

Session headers only ever keep calls apart. What joins them is their content, since most agents send
no header and some send one for all their sub-agents.
"""

import re
from typing import Any

import msgspec

from rollyard.dialects.values import as_text
from rollyard.record.calls import ANSWERED, OVERFLOW, Facts, Tokens
from rollyard.record.items import merged
from rollyard.record.prompts import Mark, Prompt, Prompts, Setup

NEARBY = 64  # candidates that a search by content looks at

_QUOTE = 200  # characters by which a summary or a delegated prompt is recognised
_SHORTEST_QUOTE = 8
_TAIL = 8
_TITLE = re.compile(
    r"title generator|\b(generate|write|create|give|suggest|extract)\b[^.]{0,60}\btitle\b", re.I
)
_OF_A_SESSION = re.compile(r"title generator|\b(conversation|session|thread|chat)\b", re.I)

_Scope = tuple[str | None, bool]  # the session header, and whether tools are offered


class Session(msgspec.Struct, eq=False):
    """One line of work: the agent's own, a sub-agent's, or calls on the side."""

    scope: _Scope
    delegated: bool  # by its headers
    opened_by: "tuple[Turn, str | None] | None"  # the reply that started it, and which call if that shows
    kind: str = "auxiliary"
    index: int = 0
    turns: "list[Turn]" = []
    tail: "Turn | None" = None  # the last turn whose reply the agent received
    compactions: int = 0

    @property
    def step(self) -> str | None:
        return self.turns[0].facts.step

    def resumes(self, prompt: Prompt) -> bool:
        """Whether a prompt with none of its replies can still be this session's. A sub-agent's can end."""
        last, opener = self.turns[-1].setup, self.opened_by and self.opened_by[0]
        same = last.tools == prompt.setup.tools and (bool(last.tools) or last.system == prompt.setup.system)
        return same and (opener is None or opener is opener.session.tail)


class TokenSpan(msgspec.Struct, frozen=True):
    """What is known of a call's ids without reading them. `length` is 0 in Text mode."""

    base: int | None = None
    keep: int = 0
    prompt_length: int = 0
    length: int = 0
    tail: list[int] = []
    masked: int = 0

    @classmethod
    def of(cls, tokens: Tokens | None) -> "TokenSpan":
        tokens = tokens or Tokens()
        sent, tail = tokens.keep + len(tokens.append), (tokens.append[-_TAIL:] + tokens.output)[-_TAIL:]
        return cls(
            tokens.base, tokens.keep, sent, sent + len(tokens.output), tail, tokens.logprobs.count(None)
        )


class Turn(msgspec.Struct, eq=False):
    """One call in the graph."""

    facts: Facts
    session: Session
    setup: Setup
    size: int
    compactions: int
    parent: "Turn | None"  # whose reply it goes on from
    compacted_after: "Turn | None"  # the summary or the overflow that it goes on from
    resumed: bool = False  # its prompt holds or names a reply
    housekeeping: bool = False  # it wrote a title, or a summary that replaced a history
    summary: bool = False  # the second of those, which later replies depend on
    faithful: bool = False  # it holds its parent's request and reply unchanged
    tokens: TokenSpan = TokenSpan()
    reply: int = 0  # its fingerprint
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


class SessionSorter:
    """Finds each call's session: its parent's, or else by what else its prompt holds."""

    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts
        self._sessions: list[Session] = []
        self._owners: dict[Any, Session] = {}  # of a reply's fingerprint, or of a whole prompt
        self._summaries: list[Turn] = []

    def place(self, facts: Facts, prompt: Prompt, parent: Turn | None, messages: int) -> Turn:
        """`messages` is a hash of the prompt's turns."""
        scope = (facts.session, bool(prompt.setup.tools))
        session = parent.session if parent else self._by_history(prompt, messages, scope)
        cause = None
        if not (parent and parent is parent.session.tail) and (
            found := self._compacted(prompt, scope, session)
        ):
            session, cause = found
            session.compactions += 1
        session = session or self._by_setup(prompt, scope) or self._open(facts, prompt, scope)
        turn = Turn(facts, session, prompt.setup, len(prompt.turns), session.compactions, parent, cause)
        turn.resumed = bool(parent) or any(mark.role == "assistant" for mark in prompt.turns)
        session.turns.append(turn)
        self._owners[prompt.setup, messages] = session
        if parent:
            parent.continued = True
        if turn.received:
            self._note_reply(turn)
            if not scope[1] and len(turn.quote) < _QUOTE and "\n" not in turn.quote:
                asked = " ".join(self._prompts.item(mark).text[:1000] for mark in prompt.system[:4])
                turn.housekeeping = bool(_TITLE.search(asked) and _OF_A_SESSION.search(asked))
        return turn

    def named(self) -> list[Session]:
        """The main session first, then the others as they began."""
        sessions = self._sessions
        if not sessions:
            return []
        agentic = {s for s in sessions if s.scope[1] or any(turn.parent for turn in s.turns)}
        own = [session for session in sessions if not session.delegated] or sessions
        chores = {
            s for s in sessions if not s.scope[1] and all(t.housekeeping for t in s.turns if t.received)
        }
        longest = max(own, key=lambda s: (s not in chores, len(s.turns)))
        main = next((s for s in own if s in agentic), longest)
        ordered = [main, *(session for session in sessions if session is not main)]
        for index, session in enumerate(ordered):
            session.index = index
            session.kind = "main" if session is main else "auxiliary" if session in chores else "subagent"
        return ordered

    def _note_reply(self, turn: Turn) -> None:
        items = self._prompts.reply(turn.facts.number)
        reply = merged(items)
        turn.reply, turn.reasoned = reply.fingerprint(), bool(reply.reasoning)
        turn.quote = reply.text.strip()[-_QUOTE:]
        turn.waits_for = tuple(call.tool_call_id for call in reply.calls)
        turn.session.tail = turn
        for item in items:
            if item.text or item.calls:
                self._owners[turn.session.scope, item.fingerprint()] = turn.session
        if not reply.calls and len(turn.quote) >= _SHORTEST_QUOTE:
            self._summaries = [*self._summaries[-7:], turn]

    def _by_history(self, prompt: Prompt, messages: int, scope: _Scope) -> Session | None:
        """The session that sent this very prompt, or whose replies it still holds."""
        held = ((scope, mark.fingerprint) for mark in reversed(prompt.turns) if mark.role == "assistant")
        return next(filter(None, map(self._owners.get, [(prompt.setup, messages), *held])), None)

    def _compacted(self, prompt: Prompt, scope: _Scope, known: Session | None) -> tuple[Session, Turn] | None:
        """The session that goes on here with less history, and the summary or overflow that shows it."""
        nearby = self._sessions[:1] + self._sessions[-NEARBY:]
        fitting = [
            s for s in ([known] if known else nearby) if s.scope == scope and (known or s.resumes(prompt))
        ]
        texts: list[tuple[Mark, str]] | None = None
        for session in sorted(fitting, key=lambda s: -s.turns[-1].facts.number):
            last = session.turns[-1]
            overflowed = last.facts.ending == OVERFLOW
            for summary in reversed(self._summaries):
                own = summary.session is session
                if summary.facts.number < last.facts.number or not (own or not summary.session.scope[1]):
                    continue
                if texts is None:
                    texts = [(mark, self._prompts.item(mark).text) for mark in prompt.turns[:8]]
                quoting = {
                    m.fingerprint
                    for m, t in texts
                    if summary.quote in t and not (own and m.role == "assistant")
                }
                if quoting and (overflowed or self._summarises(summary, session, quoting)):
                    summary.housekeeping = summary.summary = True
                    return session, summary
            if overflowed and len(prompt.turns) < last.size:
                return session, last
        return None

    def _summarises(self, summary: Turn, session: Session, quoting: set[int]) -> bool:
        """Whether a call was shown the session's replies, and the messages that quote it are new.

        Replies that are only pasted into a message could be the stages of a pipeline, so they count only in
        a side call of a session that has tools.
        """
        shown = self._prompts.prompt(summary.facts.number).turns
        if quoting <= {mark.fingerprint for mark in shown}:
            return False
        replies = ((session.scope, mark.fingerprint) for mark in shown if mark.role == "assistant")
        if summary.parent or session in map(self._owners.get, replies):
            return True
        if summary.session is session or not session.scope[1]:
            return False
        earlier = [turn for turn in session.turns if turn.received]
        text = "\n".join(self._prompts.item(mark).text for mark in shown[:8] + shown[8:][-8:])
        said = (merged(self._prompts.reply(turn.facts.number)) for turn in earlier[:4] + earlier[4:][-4:])
        quotes = (
            v for reply in said for v in (reply.text, *(v for c in reply.calls for v in c.arguments.values()))
        )
        return any(_quoted(quote, text) >= _SHORTEST_QUOTE for quote in quotes)

    def _by_setup(self, prompt: Prompt, scope: _Scope) -> Session | None:
        """A fresh history under the same system prompt is the same session, unless a tool call is open."""
        resumed = any(mark.role == "assistant" for mark in prompt.turns)
        for session in self._sessions[:NEARBY]:
            last = session.turns[-1]
            if session.scope == scope and last.setup == prompt.setup and not session.opened_by:
                waiting = last is session.tail and last.waits_for
                if resumed or not waiting:
                    return session
        return None

    def _open(self, facts: Facts, prompt: Prompt, scope: _Scope) -> Session:
        session = Session(scope, facts.parent_session is not None, self._opener(prompt))
        self._sessions.append(session)
        return session

    def _opener(self, prompt: Prompt) -> tuple[Turn, str | None] | None:
        """The open tool call whose arguments are quoted in this prompt, or else the latest open reply."""
        nearby = self._sessions[:4] + self._sessions[-12:]
        tails = {s.tail: None for s in nearby if s.tail and s.tail.waits_for}
        if not tails:
            return None
        text = "\n".join(self._prompts.item(mark).text for mark in prompt.turns[-4:])
        quoted = [
            (len(value), turn.facts.number, turn, call.tool_call_id)
            for turn in tails
            for call in merged(self._prompts.reply(turn.facts.number)).calls
            for value in call.arguments.values()
            if _quoted(value, text)
        ]
        if quoted:
            return max(quoted, key=lambda match: match[:2])[2:]
        latest = max(tails, key=lambda turn: (turn.session.opened_by is None, turn.facts.number))
        return latest, latest.waits_for[0] if len(tails) == len(latest.waits_for) == 1 else None


def _quoted(value: Any, text: str) -> int:
    """How many of a string's first characters were looked for in the text, or 0 if they are not in it."""
    opening = as_text(value).strip()[:_QUOTE]
    return len(opening) if opening in text else 0
