"""Brings a dataset of working tasks up to date with a check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rollyard.curate.check.run import Trial
from rollyard.curate.check.summary import CheckSummary
from rollyard.curate.check.variants import CheckedTask
from rollyard.curate.check.verdicts import TaskVerdict
from rollyard.storage.store import Store, through_outage
from rollyard.tasks import datasets
from rollyard.tasks.datasets import index

_STAYS = (TaskVerdict.PASSED, TaskVerdict.UNGRADED)


@dataclass(frozen=True)
class KeptDataset:
    """The dataset of --keep."""

    store: Store
    uri: str
    overwrite: bool = False
    retry_for: float = 0

    async def names(self) -> set[str]:
        """The tasks that it has now."""
        found = await through_outage(lambda: index.read(self.store, self.uri), self.retry_for)
        return {task.name for task in found.tasks} if found else set()

    async def update(
        self,
        tasks: Sequence[CheckedTask],
        trials: Mapping[str, Trial],
        summary: CheckSummary,
        on_task: Callable[[], None] = lambda: None,
    ) -> None:
        """Adds the tasks that passed, removes those that were shown to fail, and notes both in `summary`.

        A task that was not checked, or not graded, stays as it is. So does a dataset that would be emptied.
        """
        passed = [trials[row.name].variant for row in summary.tasks if row.verdict == TaskVerdict.PASSED]
        failed = {row.name for row in summary.tasks if row.verdict not in _STAYS}
        if not passed and await self.names() <= failed:
            return
        paths = {task.name: task.path.resolve() for task in tasks}
        change = await datasets.push(
            self.store,
            self.uri,
            [variant.task for variant in passed if variant],
            policy=datasets.PushPolicy(
                paths.__getitem__, merge=True, remove=failed, overwrite=self.overwrite
            ),
            retry_for=self.retry_for,
            on_task=lambda _: on_task(),
        )
        summary.kept, summary.removed, summary.replaced = (
            self.uri,
            list(change.removed),
            list(change.replaced),
        )
