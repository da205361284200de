"""What a page that is one file carries: every verdict, and as many transcripts as fit.

Each piece is compressed on its own and opened on demand, so a page's size costs nothing until it is used.
"""

import base64
import contextlib
import gzip
import heapq
import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator

from rollyard.formats import codec
from rollyard.ledger.entries import is_pass
from rollyard.ledger.slots import SlotResult
from rollyard.reports.page.data import slot_data
from rollyard.reports.page.transcripts import EMBEDDED, read_transcript
from rollyard.reports.results import RunResults
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store
from rollyard.util.concurrency import prefetched

MAX_TOTAL_BYTES = 20_000_000  # of the page, for all transcripts
VERDICTS_IN_A_PIECE = 200  # source.js knows this too
_READS_AT_ONCE = 8


def by_priority(ended: Iterable[SlotResult], limit: int, flipped: Collection[str] = ()) -> list[SlotResult]:
    """Takes turns among agents, outcomes, passes and fails, and covers every task before it repeats one.

    Flipped tasks go first, in the order of their names, so that both sides of a comparison hold the same.
    """
    seen: Counter[Hashable] = Counter()

    def ranked() -> Iterator[tuple[tuple[int, int, str, bool], SlotResult]]:
        for task, rollouts in itertools.groupby(ended, lambda each: each.entry.task):
            repeats: Counter[Hashable] = Counter()
            for each in (each for each in rollouts if each.result.attempt):
                passed = is_pass(each.result.score)
                kind = (each.slot.agent, each.result.outcome, passed)
                repeats[kind] += 1
                seen[repeats[kind], kind] += 1
                turn, name = (0, task) if task in flipped else (seen[repeats[kind], kind], "")
                yield (repeats[kind], turn, name, passed), each

    return [each for _, each in heapq.nsmallest(limit, ranked(), key=lambda pair: pair[0])]


async def pack_transcripts(
    store: Store, run: RunResults, limit: int, share: float = 1, flipped: Collection[str] = ()
) -> dict[int, str]:
    """By position. `share` is this run's part of the page."""

    async def pack(each: SlotResult) -> tuple[int, str]:
        attempt = Artifacts(each.result.artifacts).attempt(each.result.attempt)
        return run.plan.position(each.slot), _packed(await read_transcript(store, attempt, EMBEDDED))

    packed, size = {}, 0
    chosen = by_priority(run.ended, int(limit * share), flipped)
    async with contextlib.aclosing(prefetched(pack, chosen, _READS_AT_ONCE)) as reads:
        async for position, text in reads:
            size += len(text)
            if size > MAX_TOTAL_BYTES * share:
                break
            packed[position] = text
    return packed


def pieces(side: int, run: RunResults, transcripts: dict[int, str]) -> Iterator[tuple[str, str]]:
    """One run's packed verdicts and transcripts, each with the name that the scripts find it by."""
    placed = ((run.plan.position(history.counted.slot), history) for history in run.histories)
    for number, histories in itertools.groupby(placed, lambda pair: pair[0] // VERDICTS_IN_A_PIECE):
        yield f"verdicts-{side}-{number}", _packed({at: slot_data(history) for at, history in histories})
    for position, text in transcripts.items():
        yield f"transcript-{side}-{position}", text


def _packed(document: object) -> str:
    return base64.b64encode(gzip.compress(codec.encode(document), compresslevel=6, mtime=0)).decode()
