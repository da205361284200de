"""Writes a job's folder: a trial for each slot with a result, and the files of the attempt that counted."""

import asyncio
import contextlib
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from rollyard.formats import codec
from rollyard.formats.codec import FormatError, Message
from rollyard.ledger.slots import SlotResult
from rollyard.record.stored import load_trajectory
from rollyard.record.trajectory import Trajectory
from rollyard.reports.harbor.stats import JobStats
from rollyard.reports.harbor.steps import split_log, split_trajectory
from rollyard.reports.harbor.trials import HarborTrial, agent_config, dataset_name, trial_of
from rollyard.reports.outputs import downloaded_outputs, output_files
from rollyard.reports.results import RunResults
from rollyard.reports.summarize import summarize
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.tasks.archives import safe_path
from rollyard.tasks.errors import TaskError
from rollyard.util.concurrency import prefetched
from rollyard.util.errors import RollyardError

_READS_AT_ONCE = 8
_LOGS = {layout.AGENT_LOG: "agent/agent.log", layout.GRADER_LOG: "verifier/test-stdout.txt"}
_TRAJECTORY = "agent/trajectory.json"
_FOLDERS = ("agent", "verifier", "artifacts", "steps")  # of outputs.tar.gz, which are Harbor's too


class JobSummary(Message, kw_only=True):
    """What was written."""

    format_version: int = 1
    trials: int = 0
    unscored: int = 0  # written as trials with no valid reward
    not_ended: int = 0
    doubtful: int = 0
    tampered: int = 0
    errors: list[str] = []  # a line for each damaged file


def check_free(folder: Path) -> None:
    """Raises unless a job can go there. Even an earlier export stays, as Harbor may have added to it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RollyardError(
            f"{folder} is in use: --harbor-job takes the job's own folder, which must be new or empty"
        )


async def write_job(
    store: Store, run: RunResults, folder: Path, on_trial: Callable[[int], None]
) -> JobSummary:
    """The folder appears whole or not at all. `on_trial` is told how many trials have been written."""
    plan, report = run.plan, summarize(run)
    if not report.done:
        raise RollyardError(f"{plan.name} has no result yet, so there is no trial to export")
    stats = JobStats(plan, report.scores)
    summary = JobSummary(
        unscored=sum(score.unscored for score in report.scores),
        not_ended=report.total - report.done,
        doubtful=len(report.doubtful),
        tampered=len(report.tampered),
        errors=[*filter(None, [run.plan_damage]), *run.damaged],
    )
    with _drafting(folder) as draft:

        async def write(ended: SlotResult) -> HarborTrial:
            trial = trial_of(plan, report.scores[ended.slot.agent], ended)
            errors = await _write_trial(store, ended, trial, draft / trial.name)
            summary.errors += errors
            return trial

        async with contextlib.aclosing(prefetched(write, run.ended, _READS_AT_ONCE)) as trials:
            async for trial in trials:
                stats.add(trial)
                summary.trials += 1
                on_trial(summary.trials)
        config = {
            "job_name": folder.resolve().name,
            "n_attempts": plan.rollouts_per_task,
            "agents": list(map(agent_config, report.scores)),
            "datasets": [{"path": dataset_name(plan)}],
        }
        _write_json(draft / "config.json", config)
        _write_json(draft / "result.json", stats.result(report.replaced))
    return summary


async def _write_trial(store: Store, ended: SlotResult, trial: HarborTrial, folder: Path) -> list[str]:
    """Returns what was damaged. Our record is written last, so no file of the agent's takes its place."""
    errors = []
    for name in ("agent", "verifier"):
        (folder / name).mkdir(parents=True)
    if number := ended.result.attempt:
        attempt = layout.Artifacts(ended.result.artifacts).attempt(number)
        try:
            async with downloaded_outputs(store, attempt) as archive:
                if archive:
                    await asyncio.to_thread(_unpack, archive, folder)
        except TaskError as error:
            errors.append(f"{attempt}: {error}")
        steps = [safe_path(step.name) for step in ended.result.steps]
        for name, path in _LOGS.items():
            if (log := await store.find(layout.join(attempt, name))) is not None:
                _write(folder / path, log)
                for step, part in split_log(log, steps).items():
                    _write(folder / "steps" / step / path, part)
        try:
            if trajectory := await load_trajectory(store, attempt):
                msgspec.convert(trajectory, Trajectory)
                _write_json(folder / _TRAJECTORY, trajectory)
                for step, turns in split_trajectory(trajectory, steps).items():
                    _write_json(folder / "steps" / step / _TRAJECTORY, turns)
        except msgspec.ValidationError as error:
            errors.append(f"{layout.join(attempt, layout.TRAJECTORY)}: {error}")
        except FormatError as error:
            errors.append(str(error))
    _write_json(folder / "config.json", trial.config)
    _write_json(folder / "result.json", trial.result)
    return errors


def _unpack(archive: Path, folder: Path) -> None:
    with output_files(archive) as files:
        for name, _, content in files:
            inner = safe_path(name)
            is_harbors = "/" in inner and inner.partition("/")[0] in _FOLDERS
            path = folder / (inner if is_harbors else f"artifacts/{inner}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
            except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
                raise TaskError(f"{layout.OUTPUTS} has both a file and a folder at {inner!r}") from error


def _write_json(path: Path, value: object) -> None:
    _write(path, codec.encode(value, pretty=True))


def _write(path: Path, data: bytes) -> None:
    """What the agent left under the same name is kept beside it."""
    if path.exists():
        path.rename(path.with_name(f"{path.stem}.own{path.suffix}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@contextlib.contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    target = folder.resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.rename(target)  # it fails unless the target is absent or empty
    except OSError as error:
        raise RollyardError(f"cannot write {folder}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
