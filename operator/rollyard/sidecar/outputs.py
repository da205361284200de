"""Builds outputs.tar.gz from frames. It holds only plain files and folders, so it is safe to unpack."""

import posixpath
import tarfile
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rollyard.formats.task import Artifact
from rollyard.runner import protocol
from rollyard.runner.protocol import Frame
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import RunnerUnresponsive

MAX_BYTES = 128 << 20  # each of these for the artifacts, for the agent's folder and for the grader's
MAX_ENTRIES = 10_000
OMITTED = "OMITTED.txt"
OVERLAP = 8 << 10  # longer than any secret, so that one is found across two chunks


class Outputs:
    """Writes the archive as the frames arrive, without secrets, and counts what it leaves out."""

    def __init__(self, path: Path, redact: Callable[[bytes], bytes]) -> None:
        self._path, self._redact = path, redact
        self._archive = tarfile.open(path, "w:gz", compresslevel=1)  # noqa: SIM115
        self._content = tempfile.SpooledTemporaryFile(1 << 20, dir=str(path.parent))  # noqa: SIM115
        self._header: tarfile.TarInfo | None = None
        self._held = b""
        self._prefix = ""
        self._bytes = self._entries = 0
        self._notes: list[str] = []
        self.omitted = 0

    def has_secret(self, content: bytes) -> bool:
        return self._redact(content) != content

    async def add_artifacts(self, container: Container, artifacts: Sequence[Artifact], folder: str) -> None:
        self._bytes, self._entries = MAX_BYTES, MAX_ENTRIES
        for each in artifacts:
            name = posixpath.normpath("/" + (each.destination or each.source).lstrip("/"))
            await self._fetch(
                container, each.source, f"{folder}{name}".rstrip("/"), each.exclude, follow=True
            )

    async def add_folder(
        self, container: Container, folder: str, name: str, exclude: Sequence[str] = ()
    ) -> None:
        self._bytes, self._entries = MAX_BYTES, MAX_ENTRIES
        await self._fetch(container, folder, name, list(exclude))

    def add_file(self, name: str, content: bytes) -> None:
        self._begin(name, tarfile.REGTYPE, 0o644)
        self._held = self._redact(content)
        self._end()

    def close(self) -> Path:
        self._end()
        if self.omitted:
            lines = [f"{self.omitted} left out of this archive, among them:", *self._notes, ""]
            self.add_file(OMITTED, "\n".join(lines).encode(errors="replace"))
        self._archive.close()
        self._content.close()
        return self._path

    async def _fetch(
        self, container: Container, source: str, prefix: str, exclude: list[str], *, follow: bool = False
    ) -> None:
        self._prefix = prefix
        limits = {"max_bytes": self._bytes, "max_entries": self._entries}
        reply = await container.runner.fetch(
            "get", self._take, source=source, exclude=exclude, links=False, follow=follow, **limits
        )
        self._end()
        self._notes += reply["notes"]
        self.omitted += reply["omitted"]

    async def _take(self, frame: Frame) -> None:
        kind, payload = frame
        if kind == protocol.DATA:
            self._bytes -= len(payload)
            clean = self._redact(self._held + payload)
            self._content.write(clean[:-OVERLAP])
            self._held = clean[-OVERLAP:]
        else:
            self._entries -= 1
            entry = protocol.decode(payload)
            if not protocol.is_plain(entry["path"]):
                raise RunnerUnresponsive(f"a runner sent the unsafe path {entry['path'][:200]!r}")
            member = tarfile.DIRTYPE if entry["kind"] == "folder" else tarfile.REGTYPE
            mode = 0o755 if entry["kind"] == "folder" or entry["mode"] & 0o100 else 0o644
            self._begin(f"{self._prefix}/{entry['path']}".rstrip("/"), member, mode)
        if self._bytes < 0 or self._entries < 0:
            raise RunnerUnresponsive("a runner sent more than it was asked for")

    def _begin(self, name: str, kind: bytes, mode: int) -> None:
        self._end()
        header = tarfile.TarInfo(self._redact(name.encode(errors="surrogateescape")).decode(errors="replace"))
        header.type, header.mode, header.mtime = kind, mode, int(time.time())
        self._header = header

    def _end(self) -> None:
        if self._header:
            self._content.write(self._held)
            self._header.size = self._content.tell()
            self._content.seek(0)
            self._archive.addfile(self._header, self._content)
            self._content.seek(0)
            self._content.truncate()
        self._header, self._held = None, b""
