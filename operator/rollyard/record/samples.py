"""samples.jsonl: the rows to train on, linked on the engine's own token ids."""

from collections.abc import Iterator

import msgspec

from rollyard.record.calls import Tokens
from rollyard.record.graph import CallGraph, Chain


class Sample(msgspec.Struct, kw_only=True):
    """`input_ids`, `loss_mask` and `logprobs` have equal lengths. A masked token's logprob is 0."""

    format_version: int = msgspec.field(default=1, name="formatVersion")
    input_ids: list[int]
    loss_mask: list[int]
    logprobs: list[float]
    prompt_length: int  # of its first call
    step: str | None = None  # of a task that has several
    session: str = "main"  # main, subagent or auxiliary
    session_index: int = 0  # 0 is the main session
    calls: list[int] = []  # their numbers in the journal
    # start, subagent, auxiliary, compaction, system_prompt_changed, new_history, history_rewritten
    # or retokenized
    start_reason: str = "start"
    stop_reason: str | None = None  # of its last call: stop, tool_calls or length
    is_last: bool = False  # it ends the main session
    weight_versions: list[str] = []
    masked_tokens: int = 0  # sampled tokens that came without a logprob


def build_samples(graph: CallGraph) -> Iterator[Sample]:
    """A row for each chain, singly: a session that breaks at every turn has a full context in each."""
    journal, chains = graph.journal, graph.chains()
    main = [chain for chain in chains if chain.turns[0].session.kind == "main"]
    last = max(main, key=lambda chain: chain.turns[-1].facts.number, default=None)
    for chain in chains:
        ids = journal.ids(chain.turns[-1].facts.number).tolist()
        mask, logprobs = [0] * len(ids), [0.0] * len(ids)
        for turn in chain.turns:
            tokens = journal.call(turn.facts.number).tokens or Tokens()
            for position, logprob in enumerate(tokens.logprobs, turn.tokens.prompt_length):
                if logprob is not None:
                    mask[position], logprobs[position] = 1, logprob
        session = chain.turns[0].session
        yield Sample(
            input_ids=ids,
            loss_mask=mask,
            logprobs=logprobs,
            prompt_length=chain.turns[0].tokens.prompt_length,
            step=session.step,
            session=session.kind,
            session_index=session.index,
            calls=[turn.facts.number for turn in chain.turns],
            start_reason=_start_reason(chain),
            stop_reason=chain.turns[-1].facts.stop_reason,
            is_last=chain is last,
            weight_versions=list({v: None for turn in chain.turns for v in turn.facts.weight_versions}),
            masked_tokens=chain.masked_tokens,
        )


def _start_reason(chain: Chain) -> str:
    turn, previous = chain.turns[0], chain.previous
    if previous is None or turn.session.kind == "auxiliary":
        return "start" if turn.session.kind == "main" else turn.session.kind
    if turn.compactions != previous.compactions:
        return "compaction"
    if turn.setup != (turn.parent or previous).setup:
        return "system_prompt_changed"
    if not turn.resumed:
        return "new_history"
    return "retokenized" if turn.faithful and not chain.branches else "history_rewritten"
