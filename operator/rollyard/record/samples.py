"""samples.jsonl: the rows to train on, linked on the engine's own token ids."""

from collections.abc import Iterator
from typing import Any

import msgspec

from rollyard.record.calls import Tokens, WeightSpan
from rollyard.record.graph import CallGraph, Chain


class Sample(msgspec.Struct, kw_only=True):
    """`input_ids`, `loss_mask` and `logprobs` have equal lengths. A masked token's logprob is 0."""

    format_version: int = msgspec.field(default=1, name="formatVersion")
    input_ids: list[int]
    loss_mask: list[int]
    logprobs: list[float]
    prompt_length: int  # of its first call
    step: str | None = None  # of a task that has several
    session: str = "main"  # main, subagent, summary, or auxiliary for a title, which no reward depends on
    session_index: int = 0  # 0 is the main session
    calls: list[int] = []  # their numbers in the journal
    # start, subagent, summary, auxiliary, compaction, system_prompt_changed, new_history,
    # history_rewritten or retokenized
    start_reason: str = "start"
    not_spliced: str | None = None  # what kept its first call from being spliced onto the sample before
    stop_reason: str | None = None  # of its last call: stop, tool_calls or length
    is_last: bool = False  # it ends the main session
    weight_versions: list[str] = []
    weight_spans: list[WeightSpan] = []  # places in `input_ids`, which cover each sampled token once
    sampling: dict[str, Any] = {}  # each parameter that shapes the distribution, as the engine was sent it
    exact_logprobs: bool | None = None  # they are known to allow for `sampling`, and for any forced form
    masked_tokens: int = 0  # sampled tokens that came without a logprob


def build_samples(graph: CallGraph) -> Iterator[Sample]:
    """A row for each chain, singly: a session that breaks at every turn has a full context in each."""
    journal, chains = graph.journal, graph.chains()
    main = [chain for chain in chains if chain.turns[0].session.kind == "main"]
    last = max(main, key=lambda chain: chain.turns[-1].facts.number, default=None)
    for chain in chains:
        ids = journal.ids(chain.turns[-1].facts.number).tolist()
        mask, logprobs = [0] * len(ids), [0.0] * len(ids)
        spans: list[WeightSpan] = []
        first = journal.call(chain.turns[0].facts.number).tokens or Tokens()
        exact = first.exact_logprobs
        for turn in chain.turns:
            tokens, start = journal.call(turn.facts.number).tokens or Tokens(), turn.tokens.prompt_length
            exact = exact and tokens.exact_logprobs
            spans += (
                WeightSpan(start=start + span.start, end=start + span.end, version=span.version)
                for span in tokens.weight_spans
            )
            for position, logprob in enumerate(tokens.logprobs, start):
                if logprob is not None:
                    mask[position], logprobs[position] = 1, logprob
        session = chain.turns[0].session
        yield Sample(
            input_ids=ids,
            loss_mask=mask,
            logprobs=logprobs,
            prompt_length=chain.turns[0].tokens.prompt_length,
            step=session.step,
            session=_kind(chain),
            session_index=session.index,
            calls=[turn.facts.number for turn in chain.turns],
            start_reason=_start_reason(chain),
            not_spliced=first.not_spliced,
            stop_reason=chain.turns[-1].facts.stop_reason,
            is_last=chain is last,
            weight_versions=list({v: None for turn in chain.turns for v in turn.facts.weight_versions}),
            weight_spans=spans,
            sampling=first.sampling,
            exact_logprobs=exact,
            masked_tokens=chain.masked_tokens,
        )


def _kind(chain: Chain) -> str:
    kind = chain.turns[0].session.kind
    return "summary" if kind == "auxiliary" and any(turn.summary for turn in chain.turns) else kind


def _start_reason(chain: Chain) -> str:
    turn, previous = chain.turns[0], chain.previous
    if previous is None or turn.session.kind == "auxiliary":
        return "start" if turn.session.kind == "main" else _kind(chain)
    if turn.compactions != previous.compactions:
        return "compaction"
    if turn.setup != (turn.parent or previous).setup:
        return "system_prompt_changed"
    if not turn.resumed:
        return "new_history"
    return "retokenized" if turn.faithful and not chain.branches else "history_rewritten"
