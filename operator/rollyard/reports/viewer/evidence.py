"""What an attempt's outcome was drawn from: its report, its failed model calls and its control."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from rollyard.formats.codec import FormatError
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.ledger.slots import read_result
from rollyard.record.calls import ANSWERED
from rollyard.record.stored import open_journal
from rollyard.reports.explain import score_words
from rollyard.reports.page.data import Document
from rollyard.reports.page.transcripts import EMBEDDED, read_log, without_controls
from rollyard.storage import layout
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store
from rollyard.util.durations import format_duration

_CALLS_SHOWN = 50
_ZERO_MATTERS = re.compile(r"(?i)exit code|reward")
_SHOWN_ELSEWHERE = ("formatVersion", "phases", "agent", "grading", "timings", "startedAt", "sidecarPeakBytes")


async def read_evidence(
    store: Store, artifacts: Artifacts, attempt: int, control: str | None
) -> list[Document]:
    """Titled lists of facts. `control` is where a control of this rollout would be stored."""
    parts = []
    for reading in (_report(store, artifacts.report(attempt)), _calls(store, artifacts.attempt(attempt))):
        try:
            parts += await reading
        except FormatError as error:
            parts.append(_part("A damaged file", {"error": str(error)}))
    if control and (found := await read_result(store, Artifacts(control))):
        parts.append(await _control(store, found))
    if (result := await read_result(store, artifacts)) and result.attempt == attempt:
        parts.append(_part("What ran", result.provenance))
    return parts


async def _report(store: Store, uri: str) -> list[Document]:
    if (report := await store.load(uri, Report)) is None:
        return [
            _part("The attempt", {"report": "there is none: it has not ended, or never reached the store"})
        ]
    parts = [_part("The attempt", _without(report, *_SHOWN_ELSEWHERE))]
    for phase in report.phases:
        title = f"Phase {phase.kind}, in {phase.container}: {format_duration(phase.seconds)}"
        parts.append(_part(title, _without(phase, "kind", "container", "seconds")))
    return parts


async def _calls(store: Store, attempt: str) -> list[Document]:
    async with open_journal(store, attempt) as journal:
        failed = [
            each for each in journal.facts if each.ending != ANSWERED or each.retries or each.experiments
        ]
        parts = [
            _part(
                f"Model call {facts.number}: {facts.ending}",
                _without(facts, "number", "ending", "startedAt", "agent")
                | {"reply": None if facts.ending == ANSWERED else journal.reply(facts.number)},
            )
            for facts in failed[-_CALLS_SHOWN:]
        ]
    earlier = {"calls that failed or were retried": len(failed) - len(parts)}
    return [_part("Earlier model calls", earlier), *parts] if len(failed) > len(parts) else parts


async def _control(store: Store, control: Result) -> Document:
    facts = {"agent": control.agent, "outcome": control.outcome, "got": score_words(control)}
    log = Artifacts(control.artifacts).attempt(control.attempt, layout.GRADER_LOG)
    part = _part("The control: this task's tests in a fresh pod", facts | {"message": control.message})
    return part | {"log": await read_log(store, log, EMBEDDED.log)}


def _without(struct: msgspec.Struct, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in msgspec.to_builtins(struct).items() if key not in keys}


def _part(title: str, value: object) -> Document:
    return {"title": without_controls(title), "facts": list(_facts(msgspec.to_builtins(value), ""))}


def _facts(value: Any, label: str) -> Iterator[tuple[str, str]]:
    """Every value that is set, under the path that leads to it. So a new field needs no code here."""
    if isinstance(value, dict):
        for key, each in value.items():
            words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower()
            yield from _facts(each, f"{label} \u203a {words}" if label else words)
    elif isinstance(value, list):
        for number, each in enumerate(value, 1):
            yield from _facts(each, f"{label} {number}" if len(value) > 1 else label)
    elif value or (value == 0 and value is not False and _ZERO_MATTERS.search(label)):
        text = "yes" if value is True else f"{value:.10g}" if isinstance(value, float) else str(value)
        yield without_controls(label), without_controls(text[: EMBEDDED.text])
