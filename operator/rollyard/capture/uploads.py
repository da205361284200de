"""Uploads the journal as it grows. It waits on disk, so an outage of the store costs no memory."""

import asyncio
import bisect
import gzip
import logging
from pathlib import Path

from rollyard.record.stored import chunk_uri
from rollyard.record.writer import JournalWriter
from rollyard.storage.store import Store, StoreError

log = logging.getLogger(__name__)

_CHUNK_BYTES = 4 << 20
_EVERY_SECONDS = 1
_AFTER_ERROR_SECONDS = 5


class JournalUploads:
    """Sends whole lines in numbered chunks, each exactly once."""

    def __init__(self, journal: JournalWriter, store: Store, attempt_uri: str) -> None:
        self._journal = journal
        self._store = store
        self._attempt_uri = attempt_uri
        self._sent = 0
        self._chunks = 0
        self._end: int | None = None  # fixed at the first try, which may yet land after a later one

    async def keep_up(self) -> None:
        failing = False
        while True:
            await asyncio.sleep(_AFTER_ERROR_SECONDS if failing else _EVERY_SECONDS)
            try:
                await self.flush()
            except StoreError as error:
                if not failing:
                    log.warning("the journal waits on disk until the store is back: %s", error)
                failing = True
            else:
                failing = False

    async def flush(self) -> None:
        size = self._journal.size
        while self._sent < size:
            ends = self._journal.line_ends
            self._end = (
                self._end or ends[min(bisect.bisect_left(ends, self._sent + _CHUNK_BYTES), len(ends) - 1)]
            )
            chunk = await asyncio.to_thread(_compress, self._journal.path, self._sent, self._end)
            await self._store.put(chunk_uri(self._attempt_uri, self._chunks + 1), chunk)
            self._sent, self._end, self._chunks = self._end, None, self._chunks + 1


def _compress(path: Path, start: int, end: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return gzip.compress(file.read(end - start), compresslevel=3, mtime=0)
