"""Reads tar archives that nobody vouches for, in one pass and in bounded memory.

`tarfile`'s own filters need Python 3.11.4, and bound neither sizes nor headers.
"""

import contextlib
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import MAX_DEPTH

MAX_PATH_BYTES = 1024
_MAX_HEADER_BYTES = 256 << 10
_MAX_PADDING_BYTES = 16 << 20


class _Metered:
    """`tarfile` reads an extended header whole, however large it claims to be. This stops it first."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable
        self.close, self._read = stream.close, stream.read
        self.allowance: int | None = _MAX_HEADER_BYTES
        self.last = b""

    def read(self, size: int) -> bytes:
        if self.allowance is not None:
            self.allowance -= size
            if size < 0 or self.allowance < 0:
                raise tarfile.ReadError(f"a header is over the limit of {_MAX_HEADER_BYTES >> 10} KiB")
        self.last = self._read(size)
        return self.last


class _MeteredTarFile(tarfile.TarFile):
    """`open` finds the compression, and gives the constructor the plain stream to meter."""

    def __init__(self, name: Any, mode: Any, fileobj: IO[bytes], **options: Any) -> None:
        self.metered = _Metered(fileobj)
        super().__init__(name, mode, cast(Any, self.metered), **options)


def members(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each header, and a regular file's content, which can be read until the next is asked for."""
    with path.open("rb") as raw, _MeteredTarFile.open(fileobj=raw, mode="r:*", encoding="utf-8") as archive:
        metered = archive.metered
        while member := archive.next():
            if member.size < 0:
                raise tarfile.ReadError("a member has a negative size")
            metered.allowance = None
            yield member, archive.extractfile(member) if member.isreg() else None
            metered.allowance = _MAX_HEADER_BYTES
            cast(Any, archive).members.clear()  # it would remember every header
            cast(Any, archive).pax_headers.clear()
        if metered.last != bytes(tarfile.BLOCKSIZE):  # tarfile takes a damaged header for the end
            raise tarfile.ReadError("it is cut short, or a header is damaged")
        metered.allowance = None
        metered.read(_MAX_PADDING_BYTES)  # a compressor checks its sum only at the end


@contextlib.contextmanager
def reading(name: str, advice: str, *more: type[Exception]) -> Iterator[None]:
    """Gives one error for the many ways in which an archive can be damaged."""
    damage: tuple[type[Exception], ...]
    damage = (tarfile.TarError, zlib.error, EOFError, ValueError, OverflowError, RecursionError, *more)
    try:
        yield
    except damage as error:
        raise TaskError(
            f"{name} is not a sound tar archive ({' '.join(str(error).split())}): {advice}"
        ) from error


def safe_path(name: str) -> str:
    """A member's path without `./`. It is empty for the archive's own root."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise TaskError(f"{name[:200]!r} is an unsafe path: it must be relative, without '..'")
    sizes = [len(part.encode(errors="surrogateescape")) + 1 for part in parts]
    if len(parts) > MAX_DEPTH or sum(sizes) > MAX_PATH_BYTES or max(sizes, default=0) > 256:
        raise TaskError(
            f"{name[:200]!r} is too long: the limits are {MAX_PATH_BYTES} bytes, {MAX_DEPTH} levels "
            "and 255 bytes a name"
        )
    return "/".join(parts)


def link_stays_inside(path: str, target: str) -> bool:
    """Whether a link at `path`, relative to some folder, cannot lead out of that folder.

    `..` may only come first: after a name, which may be a link itself, its meaning is not in the text.
    """
    parts = [part for part in target.split("/") if part not in ("", ".")]
    ups = parts.count("..")
    plain = 0 < len(target) <= MAX_PATH_BYTES and not target.startswith("/") and "\0" not in target
    return plain and ".." not in parts[ups:] and ups <= path.count("/")
