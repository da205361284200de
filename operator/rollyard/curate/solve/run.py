"""Has a model write each task's reference solution, from the instruction alone.

A solution written with the tests in view would prove only that the tests can be gamed. Written blind, a
pass shows that the instruction says enough.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rollyard.curate.candidates import SOLUTION, candidate, candidates
from rollyard.curate.solve import files
from rollyard.curate.solve.model import ServerUnusable, SolverModel, SolverSettings, open_model
from rollyard.curate.solve.script import NoScript, extract, find_bash
from rollyard.formats.codec import Message
from rollyard.tasks import folders
from rollyard.tasks.errors import TaskError
from rollyard.util.concurrency import for_each
from rollyard.util.text import printable


@dataclass(frozen=True)
class SolveOptions:
    """Where solutions go, and how many."""

    source: Path
    out: Path | None  # None writes into the source
    candidates: int = 1
    overwrite: bool = False


class SolveResult(Message, kw_only=True):
    """What became of one task."""

    name: str
    state: Literal["written", "kept", "failed"]
    scripts: int = 0  # written by this run
    errors: list[str] = []
    warnings: list[str] = []


class SolveSummary(Message, kw_only=True):
    """A whole run."""

    format_version: int = 1
    total: int
    written: int = 0
    kept: int = 0  # they had a solution already
    failed: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    stopped: str | None = None  # why the remaining tasks were not tried
    tasks: list[SolveResult] = []


async def solve(
    job: SolveOptions,
    tasks: Sequence[folders.Folder],
    settings: SolverSettings,
    on_done: Callable[[SolveResult], None],
) -> SolveSummary:
    """Writes the solutions that are missing. A task's failure does not stop the others."""
    if job.out:
        files.check_apart(job.source, job.out)
    summary = SolveSummary(total=len(tasks))

    async def work(folder: folders.Folder) -> None:
        summary.tasks.append(report := await solver.solve(folder))
        on_done(report)

    async with open_model(settings) as model:
        solver = _Solver(job, model, settings.name)
        try:
            await for_each(work, tasks, settings.concurrency)
        except ServerUnusable as error:
            summary.stopped = str(error)
    summary.tasks.sort(key=lambda report: report.name)
    states: list[str] = [report.state for report in summary.tasks]
    summary.written, summary.kept, summary.failed = map(states.count, ("written", "kept", "failed"))
    summary.input_tokens, summary.output_tokens = model.input_tokens, model.output_tokens
    if job.overwrite and not summary.stopped:
        solver.replaced.finish()
    return summary


class _Solver:
    def __init__(self, job: SolveOptions, model: SolverModel, model_name: str) -> None:
        self._job, self._model, self._bash = job, model, find_bash()
        self.replaced = files.OverwriteLog(job.out or job.source, model_name)

    async def solve(self, folder: folders.Folder) -> SolveResult:
        report = SolveResult(name=printable(folder.name), state="failed")
        try:
            with folders.file_errors():
                await self._solve(folder, report)
        except TaskError as error:
            report.errors.append(str(error))
        return report

    async def _solve(self, folder: folders.Folder, report: SolveResult) -> None:
        job, task = self._job, folder.path
        await asyncio.to_thread(files.refuse_steps, task)
        if job.out:
            task = job.out / folder.name
            await asyncio.to_thread(files.copy_task, folder.path, task, report.warnings)
        replacing = job.overwrite and folder.name not in self.replaced
        places = self._places(task, replacing)
        if not places and files.has_solution(task):
            report.state = "kept"
            return
        files.check_writable(task)
        instruction = await asyncio.to_thread(files.read_instruction, task)

        async def fill(place: Path) -> None:
            try:
                script = await asyncio.to_thread(
                    extract, await self._model.ask(instruction), self._bash, report.warnings
                )
                with folders.file_errors():
                    if replacing and not report.scripts:  # only now: a failure must not cost the old one
                        if backup := files.set_aside(task):
                            report.warnings.append(f"its earlier solution is now in {backup}/")
                        files.write_script(task / SOLUTION, script.encode())
                        self.replaced.add(folder.name)
                    files.write_script(place, script.encode())
                report.scripts += 1
            except (NoScript, TaskError) as error:
                report.errors.append(str(error))

        await for_each(fill, places, job.candidates)
        fresh = report.scripts > 0 if replacing else not files.has_solution(task)
        if fresh and (found := candidates(task)):
            files.write_script(task / SOLUTION, found[0].read_bytes())
        if report.scripts or (not replacing and files.has_solution(task)):
            report.state = "written" if report.scripts or fresh else "kept"

    def _places(self, task: Path, replacing: bool) -> list[Path]:
        """The scripts to ask for. A solution without candidates may be a person's, so it stays."""
        found = [] if replacing else candidates(task)
        if self._job.candidates == 1:
            return [task / SOLUTION] if replacing or not (found or files.has_solution(task)) else []
        if not (replacing or found) and files.has_solution(task):
            return []
        wanted = (candidate(task, number + 1) for number in range(self._job.candidates))
        return [place for place in wanted if place not in found]
