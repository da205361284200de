"""An attempt's files, with those inside outputs.tar.gz as if it were a folder."""

import asyncio
import codecs
import contextlib
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from rollyard.reports.outputs import downloaded_outputs, output_files
from rollyard.reports.page.data import Document
from rollyard.reports.page.transcripts import SERVED, without_controls
from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store
from rollyard.tasks.errors import TaskError

_INSIDE = f"{layout.OUTPUTS}/"


async def list_files(store: Store, attempt: str) -> Document:
    """Names and sizes. The journal's many pieces come last."""
    stored = sorted(
        [(each.uri.removeprefix(f"{attempt}/"), each.size) async for each in store.objects(attempt)]
    )
    journal = [each for each in stored if each[0].startswith(f"{layout.CALLS}/")]
    files, problem = [each for each in stored if not each[0].startswith(f"{layout.CALLS}/")], None
    try:
        async with downloaded_outputs(store, attempt) as archive:
            if archive:
                files += await asyncio.to_thread(_members, archive)
    except TaskError as error:
        problem = str(error)
    return {"files": [(without_controls(name), size) for name, size in files + journal], "problem": problem}


@contextlib.asynccontextmanager
async def local_copy(store: Store, attempt: str, name: str) -> AsyncIterator[Path]:
    """One file by the name that `list_files` gave, on disk until the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        if name.startswith(_INSIDE):
            async with downloaded_outputs(store, attempt) as archive:
                if archive:
                    await asyncio.to_thread(_extract, archive, name.removeprefix(_INSIDE), path)
        elif layout.is_under(layout.join("s3://attempt", name), "s3://attempt") and name:
            await store.download(layout.join(attempt, name), path)
        if not path.exists():
            raise NotFound(f"this attempt has no file {name!r}")
        yield path


def preview(path: Path) -> Document:
    """A file's start. Its `text` is None if it is not text."""
    with path.open("rb") as file:
        start = file.read(SERVED.text)
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(start)
    size = path.stat().st_size
    return {
        "text": None if b"\0" in start else without_controls(text),
        "size": size,
        "cut": size > len(start),
    }


def _members(archive: Path) -> list[tuple[str, int]]:
    with output_files(archive) as files:
        return sorted((_INSIDE + name, size) for name, size, _ in files)


def _extract(archive: Path, wanted: str, path: Path) -> None:
    with output_files(archive) as files:
        for name, _, content in files:
            if without_controls(name) == wanted:
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                return
