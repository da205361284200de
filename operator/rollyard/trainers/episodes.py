"""A rollout as a trainer takes it: one score, and any number of rows that share its advantage."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from rollyard.formats.result import Result
from rollyard.record.samples import Sample


@dataclass(frozen=True)
class TokenRow:
    """One sample, split at its first reply. `mask` is 1 on the ids of `response_ids` that were sampled."""

    prompt_ids: list[int]
    response_ids: list[int]
    mask: list[int]
    logprobs: list[float]
    calls: int = 0
    stop_reason: str = "error"

    @classmethod
    def of(cls, sample: Sample) -> Self:
        ids, cut = sample.input_ids, sample.prompt_length
        reason = "length" if sample.stop_reason == "length" else "stop"
        return cls(
            ids[:cut], ids[cut:], sample.loss_mask[cut:], sample.logprobs[cut:], len(sample.calls), reason
        )

    @classmethod
    def masked(cls, token: int) -> Self:
        """A row that gives no gradient, for a trainer that must have one."""
        return cls([token], [token], [0], [0.0])


@dataclass(frozen=True)
class Episode:
    """`score` is None if the rollout says nothing about the policy. It must then stay out of the baseline.

    One with a score and no rows counts in the baseline. The row that ends the main session is the last.
    """

    score: float | None = None
    rows: list[TokenRow] = field(default_factory=list)
    result: Result | None = None  # None for a task that cannot run

    @classmethod
    def of(cls, result: Result, samples: Iterable[Sample]) -> Self:
        """Leaves out only housekeeping, such as a title, and samples with no token to train on."""
        kept = [sample for sample in samples if sample.session != "auxiliary" and any(sample.loss_mask)]
        rows = [TokenRow.of(sample) for sample in sorted(kept, key=lambda sample: sample.is_last)]
        return cls(result.score, [] if result.score is None else rows, result)
