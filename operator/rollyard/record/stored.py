"""An attempt's samples and trajectory from the store, rebuilt from the journal if its sidecar died."""

import asyncio
import contextlib
import gzip
import shutil
import tempfile
import zlib
from collections.abc import AsyncIterator
from io import BytesIO
from pathlib import Path
from typing import Any, Self, TypeVar

from rollyard.formats import codec
from rollyard.record.atif import Heading, write_trajectory
from rollyard.record.graph import CallGraph
from rollyard.record.journal import Journal
from rollyard.record.samples import Sample, build_samples
from rollyard.record.trajectory import Trajectory
from rollyard.storage import layout
from rollyard.storage.store import Store

T = TypeVar("T")


def chunk_uri(attempt_uri: str, number: int) -> str:
    """Where a piece of the journal is stored. They are numbered from 1."""
    return layout.join(attempt_uri, layout.CALLS, f"{number:06d}.jsonl.gz")


class JournalTail:
    """A copy of a journal that may still be growing. Use it in a `with`."""

    def __init__(self, store: Store, attempt_uri: str) -> None:
        self._store, self._uri = store, attempt_uri
        self._chunks = self._chunks_given = 0

    def __enter__(self) -> Self:
        self._file = tempfile.NamedTemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    async def journal(self) -> Journal:
        """All that has been uploaded."""
        await self._fetch()
        return await asyncio.to_thread(self._read)

    async def grown(self) -> Trajectory | None:
        """The trajectory so far, or None if no call has been added since the last one was given."""
        await self._fetch()
        if self._chunks == self._chunks_given:
            return None
        self._chunks_given = self._chunks
        data = await asyncio.to_thread(lambda: _trajectory(self._read(), self._uri))
        return codec.decode(data, Trajectory, self._uri)

    async def _fetch(self) -> None:
        """Chunks are uploaded one after another, so the first that is missing is the end."""
        while (chunk := await self._store.find(uri := chunk_uri(self._uri, self._chunks + 1))) is not None:
            try:
                shutil.copyfileobj(gzip.GzipFile(fileobj=BytesIO(chunk)), self._file)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise codec.FormatError(f"{uri} is damaged: {error}") from error
            self._chunks += 1
        self._file.flush()

    def _read(self) -> Journal:
        return Journal(Path(self._file.name), layout.join(self._uri, layout.CALLS))


@contextlib.asynccontextmanager
async def open_journal(store: Store, attempt_uri: str) -> AsyncIterator[Journal]:
    """An attempt's journal as it is now."""
    with JournalTail(store, attempt_uri) as tail:
        yield await tail.journal()


async def load_samples(store: Store, attempt_uri: str) -> list[Sample]:
    """Empty for an attempt in Text mode."""
    uri = layout.join(attempt_uri, layout.SAMPLES)
    if (data := await store.find(uri)) is not None:
        return [codec.decode(line, Sample, uri) for line in BytesIO(data) if line.strip()]
    async with open_journal(store, attempt_uri) as journal:
        return await asyncio.to_thread(_samples, journal)


async def read_trajectory(store: Store, attempt_uri: str) -> Trajectory | None:
    """None if the attempt left neither a trajectory nor a model call."""
    return await _load_trajectory(store, attempt_uri, Trajectory)


async def load_trajectory(store: Store, attempt_uri: str) -> dict[str, Any] | None:
    """As `read_trajectory`, but as plain JSON."""
    return await _load_trajectory(store, attempt_uri, dict[str, Any])


async def _load_trajectory(store: Store, attempt_uri: str, kind: type[T]) -> T | None:
    uri = layout.join(attempt_uri, layout.TRAJECTORY)
    data = await store.find(uri)
    if data is None:
        async with open_journal(store, attempt_uri) as journal:
            if not journal.facts:
                return None
            data = await asyncio.to_thread(_trajectory, journal, attempt_uri)
    return codec.decode(data, kind, uri)


def run_name(attempt_uri: str) -> str:
    """ATIF's session id: the last two folders, as in hello-1a2b3c4d/attempt-1."""
    return "/".join(attempt_uri.rstrip("/").split("/")[-2:])


def _samples(journal: Journal) -> list[Sample]:
    return list(build_samples(CallGraph.replay(journal)))


def _trajectory(journal: Journal, attempt_uri: str) -> bytes:
    first, out = journal.facts[0], BytesIO()
    heading = Heading(run_name(attempt_uri), first.agent, model=first.model)
    write_trajectory(out, heading, CallGraph.replay(journal))
    return out.getvalue()
