"""Which tasks a `select` picks. The operator, `run`, `submit` and `tasks check` all choose here."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from rollyard.api.benchmark import Select
from rollyard.formats import variables
from rollyard.formats.benchmark import BrokenTask, PlannedTask
from rollyard.tasks.datasets.index import Broken, Index, IndexedTask, rows_of
from rollyard.tasks.errors import TaskError
from rollyard.util.text import listed

T = TypeVar("T")


class NothingToRun(TaskError):
    """No selected task can run. `reason` is EmptySelection, NoRunnableTask or MissingVariable."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def matching(names: Iterable[str], select: Select) -> list[str]:
    """The names that pass `select`, in the order to run them.

    Those of `select.names` need not exist, and come as often as it has them.
    """
    included, excluded = _matcher(select.include or ["*"]), _matcher(select.exclude or [])
    return [name for name in select.names or sorted(names) if included(name) and not excluded(name)]


def up_to_limit(tasks: Iterable[T], limit: int | None, can_run: Callable[[T], bool]) -> Iterator[T]:
    """Stops after `limit` tasks that can run. The others up to there are passed on, to be reported."""
    runnable = 0
    for task in tasks:
        yield task
        runnable += can_run(task)
        if runnable == limit:
            return


def select_tasks(
    index: Index, select: Select | None, images: Mapping[str, str], *, builds: bool = False
) -> tuple[list[PlannedTask], list[BrokenTask]]:
    """The tasks of a dataset that a Benchmark runs, and those that it reports. Raises NothingToRun.

    With `builds`, a task needs no image.
    """
    select = select or Select()
    rows = {row.name: row for row in rows_of(index)}
    planned = (_plan(name, rows.get(name), images, builds) for name in matching(rows, select))
    chosen = list(up_to_limit(planned, select.limit, lambda task: isinstance(task, PlannedTask)))
    tasks = [task for task in chosen if isinstance(task, PlannedTask)]
    broken = list({task.name: task for task in chosen if isinstance(task, BrokenTask)}.values())
    if not tasks:
        raise _nothing_to_run(sorted(rows), broken)
    return tasks, broken


def check_variables(rows: Iterable[IndexedTask], given: Collection[str]) -> None:
    """Raises NothingToRun if any of the tasks needs a variable that is not among those `given`."""
    lacking = {
        row.name: names for row in rows if (names := [each for each in row.needs if each not in given])
    }
    if lacking:
        names = sorted({name for each in lacking.values() for name in each})
        raise NothingToRun("MissingVariable", f"{listed(list(lacking))}: {variables.missing(names)}")


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    """A name always matches itself, even one that holds brackets."""
    exact, expression = set(patterns), re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
    return lambda name: name in exact or expression.match(name) is not None


def _plan(
    name: str, row: IndexedTask | Broken | None, images: Mapping[str, str], builds: bool
) -> PlannedTask | BrokenTask:
    if not isinstance(row, IndexedTask):
        return BrokenTask(name=name, reason=row.reason if row else "the dataset has no task of this name")
    unbuilt = [
        None if row.image else row.environment_digest,
        None if row.verifier_image else row.verifier_environment_digest,
    ]
    missing = next(
        (digest for digest in (*unbuilt, *row.unbuilt_services) if digest and digest not in images), None
    )
    if missing and not builds:
        reason = (
            "it has no image: set the chart's builds.repository, run `rollyard tasks build`, or name one in "
            f"spec.images under {missing}"
        )
        return BrokenTask(name=name, reason=reason)
    image, verifier_image = (images.get(digest) if digest else None for digest in unbuilt)
    return PlannedTask(
        name=name,
        digest=row.digest,
        image=image,
        verifier_image=verifier_image,
        service_images={each: images[each] for each in row.unbuilt_services if each in images},
        metadata=row.metadata,
    )


def _nothing_to_run(names: list[str], broken: list[BrokenTask]) -> NothingToRun:
    if broken:
        first = broken[0]
        return NothingToRun(
            "NoRunnableTask",
            f"none of the {len(broken)} selected tasks can run; {first.name}: {first.reason}",
        )
    examples = f", which have names like {', '.join(names[:3])}" if names else ""
    return NothingToRun(
        "EmptySelection", f"select matches none of the dataset's {len(names)} tasks{examples}"
    )
