"""The scores that a regrade changed, slot by slot."""

from collections.abc import Iterator

from rollyard.formats.benchmark import Slot
from rollyard.formats.codec import Message
from rollyard.ledger.slots import READS_AT_ONCE, Ledger
from rollyard.util.concurrency import prefetched
from rollyard.util.text import counted

_LISTED = 50


class ScoreChange(Message, kw_only=True):
    """One rollout whose score is not what it was. None is unscored."""

    task: str
    agent: str
    replicate: int
    before: float | None
    after: float | None
    outcome_before: str | None
    outcome: str
    message: str


class Regraded(Message, kw_only=True):
    """What a regrade says of its source."""

    source: str
    artifacts: str
    changed: list[ScoreChange]


async def changed_scores(regrade: Ledger) -> Regraded | None:
    """In the plan's order. None for a Benchmark that is no regrade."""
    plan = regrade.plan
    if not plan.regrade_of:
        return None
    source = await Ledger.open(regrade.store, plan.regrade_of)

    async def compare(position: int) -> ScoreChange | None:
        now, slot = entries[position], Slot.parse(plan.regraded_slots[position])
        earlier = await source.read(slot) if slot else None
        if (before := earlier.entry.score if earlier else None) == now.score:
            return None
        return ScoreChange(
            task=now.task,
            agent=now.agent,
            replicate=now.slot.replicate,
            before=before,
            after=now.score,
            outcome_before=earlier.entry.outcome if earlier else None,
            outcome=now.outcome,
            message=now.message,
        )

    entries = {plan.position(each.counted.slot): each.counted.entry async for each in regrade.histories()}
    changed = [change async for change in prefetched(compare, entries, READS_AT_ONCE) if change]
    return Regraded(source=source.plan.name, artifacts=source.uri, changed=changed)


def regrade_lines(regraded: Regraded) -> Iterator[str]:
    """The changes in words. A score that became unknown comes last, with the reason."""
    changed = sorted(regraded.changed, key=lambda change: change.after is None)
    yield f"Regrade of {regraded.source}: {counted(len(changed), 'score')} changed"
    for each in changed[:_LISTED]:
        before, after = ("unscored" if score is None else f"{score:g}" for score in (each.before, each.after))
        why = f" ({each.outcome}: {each.message})" if each.message else ""
        yield f"  {each.task} ({each.agent}, replicate {each.replicate}): {before} -> {after}{why}"
    if len(changed) > _LISTED:
        yield f"  and {len(changed) - _LISTED:,} more, which -o json lists"
