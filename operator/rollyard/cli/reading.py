"""Reads a run's results for a command, and shows how far that has come."""

from rollyard.cli.progress import ProgressDisplay
from rollyard.client.targets import Target
from rollyard.reports.results import RunResults, read_benchmark, read_rollout


async def read_run(target: Target, display: ProgressDisplay) -> RunResults:
    """A Benchmark's results, or one rollout's."""
    if target.kind == "rollout":
        return await read_rollout(target.store, target.uri)

    def show(done: int, total: int) -> None:
        display.show(f"reading {target.uri.rpartition('/')[2]}: {done:,}/{total:,} results", done, total)

    return await read_benchmark(target.store, target.uri, show)
