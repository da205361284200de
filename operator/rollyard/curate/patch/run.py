"""Patches every task of every source, one at a time, so that memory stays flat."""

import errno
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from rollyard.curate.files import remove
from rollyard.curate.patch import output, tarballs
from rollyard.curate.patch.image_counts import ImageCounts
from rollyard.curate.patch.merge import fingerprints, merge
from rollyard.curate.patch.rewrite import rewrite
from rollyard.formats.codec import Message
from rollyard.tasks import folders
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree
from rollyard.util.errors import RollyardError
from rollyard.util.text import listed, printable

_SUFFIX = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.IGNORECASE)


class PatchStatus(StrEnum):
    """What a patch made of a task."""

    PATCHED = "Patched"
    UNCHANGED = "Unchanged"  # it has no data in its image
    LEFT_ALONE = "LeftAlone"  # it has, and none can move safely
    FAILED = "Failed"


class PatchResult(Message, kw_only=True):
    """What became of one task, or of a source that could not be read."""

    name: str
    status: PatchStatus
    reason: str | None = None
    workdir: str | None = None
    written: bool = False
    warnings: list[str] = []


@dataclass(frozen=True)
class PatchOptions:
    """The options of `tasks patch`."""

    out: Path
    preamble: bool = False
    dry_run: bool = False
    overwrite: bool = False
    max_unpacked_bytes: int | None = None


@dataclass
class Patcher:
    """One run, with its counts so far."""

    options: PatchOptions
    tick: Callable[[str], None] = lambda _: None  # told what is going on while a tarball is unpacked
    counts: Counter[PatchStatus] = field(default_factory=Counter)
    written: int = 0
    workdirs: int = 0
    before: ImageCounts = field(default_factory=ImageCounts)
    after: ImageCounts = field(default_factory=ImageCounts)

    def run(self, sources: Sequence[Path]) -> Iterator[PatchResult]:
        _check_sources(sources, self.options.out)
        with output.scratch(self.options.out, dry_run=self.options.dry_run) as work:
            for source, prefix in zip(sources, prefixes(sources), strict=True):
                for outcome in self._source(source, prefix, work):
                    self.counts[outcome.status] += 1
                    self.written += outcome.written
                    self.workdirs += outcome.workdir is not None
                    yield outcome

    def _source(self, source: Path, prefix: str, work: Path) -> Iterator[PatchResult]:
        root = source if source.is_dir() else work / "shard"
        refused: dict[str, str] = {}
        found = False
        try:
            if root != source:
                limit, doing = self.options.max_unpacked_bytes, f"unpacking {source.name}"
                refused = tarballs.extract(source, root, max_bytes=limit, tick=lambda: self.tick(doing))
            spoiled = {
                each: why for path, why in refused.items() for each in ("", *trees.parents(path), path)
            }
            for path in folders.walk(root):
                found = True
                inside = path.relative_to(root).as_posix() if path != root else ""
                name = "/".join(filter(None, [prefix, inside])) or source.resolve().name
                if inside in spoiled:
                    refused = {
                        at: why for at, why in refused.items() if not f"{at}/".startswith(f"{inside}/")
                    }
                yield _failed(name, spoiled[inside]) if inside in spoiled else self._task(name, path, work)
            yield from (_failed(str(source), why) for why in refused.values())
            if not found:
                raise TaskError("it holds no task: a task is a folder with task.toml and instruction.md")
        except (TaskError, OSError) as error:
            yield _failed(str(source), _explain(error))
        finally:
            remove(work / "shard")

    def _task(self, name: str, path: Path, work: Path) -> PatchResult:
        try:
            folders.check_name(name)
            original = trees.scan(path)
            done = rewrite(original, with_preamble=self.options.preamble)
            written, warnings = self._write(output.OutputTask(self.options.out, name), done.files, work)
            self.before.add(name, done.before, describe=False)
            self.after.add(name, done.after, describe=True)
        except (TaskError, OSError) as error:
            return _failed(name, _explain(error))
        status = PatchStatus.PATCHED if done.files is not original else PatchStatus.UNCHANGED
        return PatchResult(
            name=name,
            status=PatchStatus.LEFT_ALONE if done.reason and not done.moved else status,
            reason=done.reason and printable(done.reason),
            workdir=done.workdir,
            written=written,
            warnings=[printable(line) for line in (done.warning, *warnings) if line],
        )

    def _write(self, task: output.OutputTask, patched: Tree, work: Path) -> tuple[bool, list[str]]:
        """Whether it wrote the task, and what it did to an earlier version."""
        files, notes = patched, []
        if (found := task.read()) is not None:
            merged = merge(patched, found, task.written())
            if not merged.changed and task.path.exists():
                return False, []
            if merged.changed and not self.options.overwrite:
                raise TaskError(
                    f"{task.path} holds another version of it, which differs in {listed(merged.changed)}: "
                    "pass --overwrite to update it. Solutions and added files are kept"
                )
            files, notes = merged.files, [f"updates {listed(merged.changed)}"] * bool(merged.changed)
            if merged.saved:
                notes.append(f"keeps what was not this command's own as {listed(merged.saved)}")
            if merged.kept_solution:
                notes.append("keeps its solution, and not the source's: to take that, delete solution/")
        if not self.options.dry_run:
            task.write(files, fingerprints(patched), work)
        return not self.options.dry_run, notes


def prefixes(sources: Sequence[Path]) -> list[str]:
    """The folder of the output for each source: as much of its path as tells it from the others."""
    if len(sources) == 1 and sources[0].is_dir():
        return [""]
    paths = [source.absolute() if source.is_file() else source.resolve() for source in sources]
    stems = [(*path.parent.resolve().parts[1:], _SUFFIX.sub("", path.name)) for path in paths]
    found = []
    for index, stem in enumerate(stems):
        others = stems[:index] + stems[index + 1 :]
        sizes = (
            size for size in range(1, len(stem) + 1) if all(stem[-size:] != each[-size:] for each in others)
        )
        if not (size := next(sizes, 0)):
            raise RollyardError(f"{sources[index]} is given twice, or beside a source of the same name")
        found.append("/".join(part.lstrip(".") or "shard" for part in stem[-size:]))
    return found


def _check_sources(sources: Sequence[Path], out: Path) -> None:
    for source in sources:
        if not (source.is_dir() or source.is_file()):
            raise RollyardError(f"{source} is neither a folder nor a file")
        ours, theirs = out.resolve(), source.resolve()
        if source.is_dir() and (ours.is_relative_to(theirs) or theirs.is_relative_to(ours)):
            raise RollyardError(
                f"--out {out} overlaps the source {source}, which stays untouched: choose another"
            )


def _explain(error: TaskError | OSError) -> str:
    if isinstance(error, TaskError):
        return str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise RollyardError("the disk is full: free some space and run the same command to go on") from error
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def _failed(name: str, reason: str) -> PatchResult:
    return PatchResult(name=printable(name), status=PatchStatus.FAILED, reason=printable(reason))
