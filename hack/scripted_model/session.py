"""A registered script, how far it has got, and what it was asked."""

import asyncio
import time
from collections import Counter, deque

from msgspec import Raw, Struct

from .conversation import Conversation, Reply
from .script import Fault, Script, Step

_LOG_LENGTH = 1000


class Exchange(Struct, kw_only=True):
    """One entry of a script's request log."""

    number: int
    time: float
    path: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: Raw
    lane: str | None = None
    """main, auxiliary, or a sub-agent's key."""
    step: int | None = None
    fault: str | None = None
    status: int | None = None
    """None while unanswered, and for ever if the connection was dropped or the client left."""
    reply: Reply | None = None


class Session:
    def __init__(self, script: Script) -> None:
        self.log: deque[Exchange] = deque(maxlen=_LOG_LENGTH)
        self.requests = 0
        self.in_flight = 0
        self.released = asyncio.Event()
        self.running = asyncio.Event()
        self._taken: Counter[str] = Counter()
        self.script = script
        self._hits: dict[int, tuple[int, float]] = {}
        self.change(script)

    def change(self, script: Script) -> None:
        if script.faults != self.script.faults:
            self._hits = {}
        self.script = script
        self.running.clear() if script.paused else self.running.set()

    def fault_for(self, number: int, conversation: Conversation, prompt_tokens: int) -> Fault | None:
        now = time.monotonic()
        for index, fault in enumerate(self.script.faults):
            hits, first = self._hits.get(index, (0, now))
            spent = fault.count is not None and hits >= fault.count
            over = fault.seconds is not None and now - first >= fault.seconds
            if (
                number > fault.after
                and not spent
                and not over
                and _aims_at(fault, conversation, prompt_tokens)
            ):
                self._hits[index] = (hits + 1, first)
                return fault
        return None

    def next_step(self, conversation: Conversation) -> tuple[str, int, Step]:
        lane, steps = self._lane(conversation)
        by_history = self.script.advance == "history" and lane != "auxiliary"
        index = min(conversation.assistant_turns() if by_history else self._taken[lane], len(steps) - 1)
        self._taken[lane] += 1
        return lane, index, steps[index]

    def _lane(self, conversation: Conversation) -> tuple[str, list[Step]]:
        if self.script.auxiliary and not conversation.tools:
            return "auxiliary", self.script.auxiliary
        for key, steps in self.script.subagents.items():
            if conversation.user_said(key):
                return key, steps
        return "main", self.script.steps


def _aims_at(fault: Fault, conversation: Conversation, prompt_tokens: int) -> bool:
    return (
        (fault.over_tokens is None or prompt_tokens > fault.over_tokens)
        and (fault.over_output_limit is None or (conversation.output_limit or 0) > fault.over_output_limit)
        and (fault.holding is None or conversation.tool_said(fault.holding))
    )
