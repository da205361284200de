"""The program of an import pod: check out a commit, push its tasks, and say how it went."""

import asyncio
import hashlib
import sys
import tempfile
from pathlib import Path

from rollyard.formats.codec import Message
from rollyard.helpers.git import Checkout, folder_in_repository
from rollyard.helpers.protocol import read_request, write_answer
from rollyard.storage import layout
from rollyard.storage.store import Store, StoreError
from rollyard.tasks import datasets
from rollyard.util.errors import RollyardError

_MAX_ERROR = 900  # characters; a termination message holds 4096 bytes


class ImportRequest(Message, kw_only=True):
    """Which folder of which repository to import, and to where."""

    format_version: int = 1
    url: str
    ref: str | None = None
    path: str | None = None
    secret: str | None = None  # the folder where secretRef is mounted
    prefix: str  # of the tenant's datasets
    store_options: dict[str, str] = {}
    retry_seconds: float = 5  # for a server that does not answer

    def dataset(self, commit: str) -> str:
        """The same for the same commit, so that nightly runs of an unchanged repository store nothing new."""
        source = hashlib.sha256(f"{self.url}\0{folder_in_repository(self.path)}".encode()).hexdigest()[:16]
        return layout.join(self.prefix, "git", source, commit)


class ImportAnswer(Message, kw_only=True):
    """The commit that was imported, or why none was."""

    format_version: int = 1
    commit: str | None = None
    error: str | None = None
    store_down: bool = False  # the error is the store's, so a later try may work


async def run(request: ImportRequest, work: Path) -> ImportAnswer:
    """Imports by way of the empty folder `work`."""
    try:
        checkout = Checkout(request.url, work, Path(request.secret) if request.secret else None)
        commit = await checkout.fetch(request.ref, request.retry_seconds, partial=bool(request.path))
        folder = await checkout.unpack(commit, request.path)
        await _push(request, commit, folder)
    except (RollyardError, OSError) as error:
        text = str(error).replace(f"{work / 'tree'}/", "")
        return ImportAnswer(error=text[:_MAX_ERROR], store_down=isinstance(error, StoreError))
    return ImportAnswer(commit=commit)


async def _push(request: ImportRequest, commit: str, folder: Path) -> None:
    """`rollyard tasks push`, but with no variables for the tasks' templates: ours include credentials."""
    await datasets.push(Store(request.store_options), request.dataset(commit), folder, variables={})


if __name__ == "__main__":
    answer = asyncio.run(run(read_request(ImportRequest), Path(tempfile.mkdtemp())))
    write_answer(answer)
    sys.exit(1 if answer.error else 0)
