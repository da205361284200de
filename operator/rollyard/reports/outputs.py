"""Reads an attempt's outputs.tar.gz, for the viewer and for a Harbor job."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from gzip import BadGzipFile
from pathlib import Path
from typing import IO

from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store
from rollyard.tasks import archives


@contextlib.asynccontextmanager
async def downloaded_outputs(store: Store, attempt: str) -> AsyncIterator[Path | None]:
    """The archive, on disk until the block ends, or None if the attempt has none."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, layout.OUTPUTS)
        try:
            await store.download(layout.join(attempt, layout.OUTPUTS), path)
        except NotFound:
            path.unlink()
        yield path if path.exists() else None


@contextlib.contextmanager
def output_files(archive: Path) -> Iterator[Iterator[tuple[str, int, IO[bytes]]]]:
    """Each regular file's name, size and content. Damage that shows within the block is a TaskError."""
    with archives.reading(layout.OUTPUTS, "the attempt's other files are not affected", BadGzipFile):
        yield (
            (member.name.encode(errors="replace").decode(), member.size, content)
            for member, content in archives.members(archive)
            if content
        )
