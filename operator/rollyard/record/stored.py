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
from typing import Any, TypeVar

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


@contextlib.asynccontextmanager
async def open_journal(store: Store, attempt_uri: str) -> AsyncIterator[Journal]:
    """Chunks are uploaded one after another, so the first that is missing is the end."""
    with tempfile.NamedTemporaryFile() as file:
        number = 1
        while (chunk := await store.find(chunk_uri(attempt_uri, number))) is not None:
            try:
                shutil.copyfileobj(gzip.GzipFile(fileobj=BytesIO(chunk)), file)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise codec.FormatError(f"{chunk_uri(attempt_uri, number)} is damaged: {error}") from error
            number += 1
        file.flush()
        yield await asyncio.to_thread(Journal, Path(file.name), layout.join(attempt_uri, layout.CALLS))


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
