"""samples.jsonl: the rows to train on, linked on the engine's own token ids."""

import hashlib
from collections.abc import Iterator

import msgspec

from rollyard.record.calls import Tokens
from rollyard.record.journal import Journal
from rollyard.record.sessions import Session, Turn

_OPEN_SAMPLES = 32  # of one session, besides the one that a call's messages point to
_TAIL = 8


class Sample(msgspec.Struct, kw_only=True):
    """`input_ids`, `loss_mask` and `logprobs` have equal lengths. A masked token's logprob is 0."""

    format_version: int = msgspec.field(default=1, name="formatVersion")
    input_ids: list[int]
    loss_mask: list[int]
    logprobs: list[float]
    prompt_length: int  # of its first call
    session: str = "main"  # main, subagent or auxiliary
    session_index: int = 0  # 0 is the main session
    calls: list[int] = []  # their numbers in the journal
    # start, subagent, auxiliary, compaction, system_prompt_changed, history_rewritten or retokenized
    start_reason: str = "start"
    stop_reason: str | None = None  # of its last call: stop, tool_calls or length
    is_last: bool = False  # it ends the main session
    weight_versions: list[str] = []
    masked_tokens: int = 0  # sampled tokens that came without a logprob


class Chain(msgspec.Struct, eq=False):
    """The calls of one sample. Its ids are those of its last call, and stay in the journal."""

    start_reason: str
    turns: list[Turn] = []
    masked_tokens: int = 0
    length: int = 0
    tail: bytes = b""
    digest: bytes = b""


def link_calls(journal: Journal, sessions: list[Session]) -> list[Chain]:
    """Puts each reply that counts in exactly one chain. Chains come in the order in which they began."""
    chains: list[Chain] = []
    chain_of: dict[Turn, Chain] = {}
    recent: dict[Session, list[Chain]] = {}
    for turn in sorted((t for s in sessions for t in s.turns if t.counts), key=lambda t: t.facts.number):
        tokens = journal.call(turn.facts.number).tokens
        if tokens is None:
            continue
        ids = memoryview(journal.ids(turn.facts.number))
        prompt = ids[: len(ids) - len(tokens.output)]
        others = recent.get(turn.session, [])
        nearest = [chain_of[turn.parent]] if turn.parent in chain_of and turn.parent else []
        extended = (chain for chain in nearest + others[::-1] if _extends(prompt, chain))
        chain = max(extended, key=lambda chain: chain.length, default=None)
        if chain is None:
            chain = Chain(_start_reason(turn, others[-1].turns[-1] if others else None, chain_of))
            chains.append(chain)
        chain.turns.append(turn)
        chain.masked_tokens += tokens.logprobs.count(None)
        chain.length, chain.tail, chain.digest = len(ids), bytes(ids[-_TAIL:]), hashlib.sha256(ids).digest()
        chain_of[turn] = chain
        recent[turn.session] = [*(other for other in others[-_OPEN_SAMPLES:] if other is not chain), chain]
    return chains


def build_samples(journal: Journal, chains: list[Chain]) -> Iterator[Sample]:
    """One at a time: a session that breaks at every turn has a full context in each row."""
    main = [chain for chain in chains if chain.turns[0].session.kind == "main"]
    last = max(main, key=lambda chain: chain.turns[-1].facts.number, default=None)
    for chain in chains:
        ids = journal.ids(chain.turns[-1].facts.number).tolist()
        mask, logprobs, starts = [0] * len(ids), [0.0] * len(ids), []
        for turn in chain.turns:
            tokens = journal.call(turn.facts.number).tokens or Tokens()
            starts.append(tokens.keep + len(tokens.append))
            for position, logprob in enumerate(tokens.logprobs, starts[-1]):
                if logprob is not None:
                    mask[position], logprobs[position] = 1, logprob
        session = chain.turns[0].session
        yield Sample(
            input_ids=ids,
            loss_mask=mask,
            logprobs=logprobs,
            prompt_length=starts[0],
            session=session.kind,
            session_index=session.index,
            calls=[turn.facts.number for turn in chain.turns],
            start_reason=chain.start_reason,
            stop_reason=chain.turns[-1].facts.stop_reason,
            is_last=chain is last,
            weight_versions=list({v: None for turn in chain.turns for v in turn.facts.weight_versions}),
            masked_tokens=chain.masked_tokens,
        )


def _extends(prompt: memoryview, chain: Chain) -> bool:
    prefix = prompt[: chain.length]
    return (
        len(prefix) == chain.length
        and bytes(prefix[-_TAIL:]) == chain.tail
        and hashlib.sha256(prefix).digest() == chain.digest
    )


def _start_reason(turn: Turn, previous: Turn | None, chain_of: dict[Turn, Chain]) -> str:
    if previous is None or turn.session.kind == "auxiliary":
        return "start" if turn.session.kind == "main" else turn.session.kind
    if turn.compactions != previous.compactions:
        return "compaction"
    if turn.setup != (turn.parent or previous).setup:
        return "system_prompt_changed"
    if (
        turn.parent
        and turn.faithful
        and turn.parent in chain_of
        and chain_of[turn.parent].turns[-1] is turn.parent
    ):
        return "retokenized"
    return "history_rewritten"
