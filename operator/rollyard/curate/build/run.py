"""Builds, delivers and records. A task names an image only once a pod could get it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from rollyard.curate.build import engines, record
from rollyard.curate.build.engines import BuildEngine, BuildError
from rollyard.curate.build.plan import CHANGED, ImageGroup, TaskProblem
from rollyard.formats.codec import Message
from rollyard.tasks import contents, folders, text
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import build_context
from rollyard.tasks.errors import TaskError
from rollyard.util.text import printable

_LOAD_BATCH = 16  # bounds the archive on disk, and the work that a kill loses


class BuildStatus(StrEnum):
    """How far an image got."""

    BUILT = "Built"
    REUSED = "Reused"
    PLANNED = "Planned"
    FAILED = "Failed"


class BuildResult(Message, kw_only=True):
    """What became of one image."""

    digest: str
    image: str
    status: BuildStatus
    tasks: int
    reason: str | None = None
    unrecorded: list[TaskProblem] = []
    replaced: dict[str, str] = {}  # the image that each task named before; on a dry run, names now


@dataclass(frozen=True)
class Builder:
    """Builds images a few at a time, and yields each result once its tasks have it."""

    engine: BuildEngine
    flags: Sequence[str] = ()
    push: bool = False
    load: Sequence[str] = ()  # a command that takes an archive's path
    record: bool = True
    jobs: int = 1
    seconds: float | None = None
    tick: Callable[[str], None] = lambda _: None

    def run(self, groups: Sequence[ImageGroup]) -> Iterator[BuildResult]:
        yield from (self._finish(group, BuildStatus.REUSED) for group in groups if group.inherited)
        needed = [group for group in groups if not group.inherited]
        built: list[ImageGroup] = []
        pool = ThreadPoolExecutor(self.jobs)
        try:
            for group, error in zip(needed, pool.map(self._build, needed), strict=True):
                if error:
                    yield build_result(group, BuildStatus.FAILED, error)
                else:
                    built.append(group)
                if built and (not self.load or len(built) == _LOAD_BATCH or group is needed[-1]):
                    error = self._load(built) if self.load else None
                    for each in built:
                        yield (
                            build_result(each, BuildStatus.FAILED, error)
                            if error
                            else self._finish(each, BuildStatus.BUILT)
                        )
                    built = []
        finally:
            pool.shutdown(cancel_futures=True)

    def _build(self, group: ImageGroup) -> str | None:
        """From a copy of just what the digest covers, so that every engine sees the same context."""
        first = group.waiting[0]
        self.tick(f"building {group.image} for {first.task.name}")
        try:
            with folders.file_errors(), tempfile.TemporaryDirectory(prefix="rollyard-") as scratch:
                if (build := first.build_context()).digest != group.digest:
                    raise TaskError(CHANGED)
                contents.refuse_pointers(build.used)
                dockerfile, context = Path(scratch, build_context.FILE), Path(scratch, "context")
                dockerfile.write_bytes(text.plain(build.source, build_context.FILE).encode())
                trees.write(build.empty_folders() | build.used, context)
                seconds = min(self.seconds or group.seconds, 1e6)
                self.engine.build(dockerfile, context, group.image, self.flags, seconds)
            group.inherited = self.engine.inspect(group.image)
            if self.push:
                self.engine.push(group.image)
        except (BuildError, TaskError) as error:
            return f"{first.task.name}: {error}"
        return None

    def _load(self, groups: list[ImageGroup]) -> str | None:
        self.tick(f"loading {len(groups)} of the images")
        try:
            with folders.file_errors(), tempfile.TemporaryDirectory(prefix="rollyard-") as scratch:
                archive = Path(scratch, "images.tar")
                self.engine.save([group.image for group in groups], archive)
                engines.run([*self.load, str(archive)])
        except (BuildError, TaskError) as error:
            return f"it was built and could not be loaded: {error}"
        return None

    def _finish(self, group: ImageGroup, status: BuildStatus) -> BuildResult:
        done = build_result(group, status)
        if not self.record:
            done.replaced = {}
            if group.inherited and group.inherited != group.declared:
                done.reason = "its USER or ENTRYPOINT is the base's, which its tasks learn only if recorded"
        for use in group.waiting if self.record else []:
            try:
                with folders.file_errors():
                    record.image(use, group)
            except TaskError as error:
                done.replaced.pop(use.task.name, None)
                done.unrecorded.append(TaskProblem(name=use.task.name, reason=printable(str(error))))
        return done


def build_result(group: ImageGroup, status: BuildStatus, reason: str | None = None) -> BuildResult:
    """A group's result, before anything is recorded."""
    uses = [] if status == BuildStatus.FAILED else group.waiting
    return BuildResult(
        digest=group.digest,
        image=group.image,
        status=status,
        tasks=group.tasks,
        reason=reason,
        replaced={use.task.name: use.named for use in uses if use.named and use.named != group.image},
    )
