"""Which of a dataset's tasks a Benchmark runs, and which it must report instead."""

import fnmatch
import re
from collections.abc import Callable, Mapping

from rollyard.api.benchmark import Select
from rollyard.controller.benchmark.unplanned import PlanError
from rollyard.formats.benchmark import BrokenTask, PlannedTask
from rollyard.tasks.index import Broken, Entry, Index


def select_tasks(
    index: Index, select: Select | None, images: Mapping[str, str]
) -> tuple[list[PlannedTask], list[BrokenTask]]:
    """Raises PlanError unless at least one selected task can run."""
    select = select or Select()
    rows: dict[str, Entry | Broken] = {row.name: row for row in index.tasks}
    rows |= {row.name: row for row in index.broken}
    included, excluded = _matcher(select.include or ["*"]), _matcher(select.exclude or [])
    tasks: list[PlannedTask] = []
    broken: list[BrokenTask] = []
    for name in dict.fromkeys(select.names or sorted(rows)):
        if not included(name) or excluded(name):
            continue
        planned = _plan(name, rows.get(name), images)
        if isinstance(planned, BrokenTask):
            broken.append(planned)
            continue
        tasks.append(planned)
        if len(tasks) == select.limit:
            break
    if not tasks:
        raise _nothing_to_run(sorted(rows), broken)
    return tasks, broken


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    """A name always matches itself, even one that holds brackets."""
    exact, expression = set(patterns), re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
    return lambda name: name in exact or expression.match(name) is not None


def _plan(name: str, row: Entry | Broken | None, images: Mapping[str, str]) -> PlannedTask | BrokenTask:
    if not isinstance(row, Entry):
        return BrokenTask(name=name, reason=row.reason if row else "the dataset has no task of this name")
    unbuilt = [
        None if row.image else row.environment_digest,
        None if row.verifier_image else row.verifier_environment_digest,
    ]
    if missing := next((digest for digest in unbuilt if digest and digest not in images), None):
        reason = f"it has no image: run `rollyard tasks build`, or name one in spec.images under {missing}"
        return BrokenTask(name=name, reason=reason)
    image, verifier_image = (images[digest] if digest else None for digest in unbuilt)
    return PlannedTask(
        name=name, digest=row.digest, image=image, verifier_image=verifier_image, metadata=row.metadata
    )


def _nothing_to_run(names: list[str], broken: list[BrokenTask]) -> PlanError:
    if broken:
        first = broken[0]
        return PlanError(
            "NoRunnableTask",
            f"none of the {len(broken)} selected tasks can run; {first.name}: {first.reason}",
        )
    examples = f", which have names like {', '.join(names[:3])}" if names else ""
    return PlanError("EmptySelection", f"select matches none of the dataset's {len(names)} tasks{examples}")
