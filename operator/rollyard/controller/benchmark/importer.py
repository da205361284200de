"""The program of an import pod: check out a commit, push its tasks, and say how it went.

The answer is the pod's termination message, the one channel that needs neither logs nor the store.
"""

import asyncio
import hashlib
import os
import sys
import tempfile
from pathlib import Path

from rollyard.controller.benchmark.git import Checkout, folder_in_repository
from rollyard.formats import codec
from rollyard.formats.codec import Message
from rollyard.formats.pod import TERMINATION_LOG
from rollyard.storage import layout
from rollyard.storage.store import Store, StoreError
from rollyard.tasks import datasets
from rollyard.util.errors import RollyardError

REQUEST_VARIABLE = "ROLLYARD_IMPORT"
SECRET_DIR = "/rollyard/git"

_MAX_ERROR = 900  # characters; a termination message holds 4096 bytes


class Request(Message, kw_only=True):
    format_version: int = 1
    url: str
    ref: str | None = None
    path: str | None = None
    secret: str | None = None  # the folder where secretRef is mounted
    prefix: str  # of the tenant's datasets
    store_options: dict[str, str] = {}

    def dataset(self, commit: str) -> str:
        """The same for the same commit, so that nightly runs of an unchanged repository store nothing new."""
        source = hashlib.sha256(f"{self.url}\0{folder_in_repository(self.path)}".encode()).hexdigest()[:16]
        return layout.join(self.prefix, "git", source, commit)


class Answer(Message, kw_only=True):
    format_version: int = 1
    commit: str | None = None
    error: str | None = None
    store_down: bool = False  # the error is the store's, so a later try may work


def run(request: Request, work: Path) -> Answer:
    try:
        checkout = Checkout(request.url, work, Path(request.secret) if request.secret else None)
        commit = checkout.fetch(request.ref)
        folder = checkout.unpack(commit, request.path)
        asyncio.run(_push(request, commit, folder))
    except (RollyardError, OSError) as error:
        text = str(error).replace(f"{work / 'tree'}/", "")
        return Answer(error=text[:_MAX_ERROR], store_down=isinstance(error, StoreError))
    return Answer(commit=commit)


async def _push(request: Request, commit: str, folder: Path) -> None:
    """`rollyard tasks push`, but with no variables for the tasks' templates: ours include credentials."""
    await datasets.push(Store(request.store_options), request.dataset(commit), folder, variables={})


def main() -> int:
    request = codec.decode(os.environ[REQUEST_VARIABLE], Request, REQUEST_VARIABLE)
    answer = run(request, Path(tempfile.mkdtemp()))
    Path(TERMINATION_LOG).write_bytes(codec.encode(answer))
    print(answer.error or f"imported commit {answer.commit}")
    return 1 if answer.error else 0


if __name__ == "__main__":
    sys.exit(main())
