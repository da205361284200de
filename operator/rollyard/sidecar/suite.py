"""A task's tests as text, from which controls are built."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from rollyard.runner import protocol
from rollyard.sidecar import scripts

MAX_FILE_BYTES = 1 << 20
MAX_BYTES = 8 << 20
MAX_FILES = 2000

SCRIPT = "test.sh"

Files = dict[str, str]  # by path below /tests. Bytes that are not UTF-8 are kept as surrogates.


def read_suite(folder: Path, snapshot: Path) -> Files:
    """The task's files over the image's, code first. What is over the limits stays out, and so unchanged."""
    files: Files = {}
    room = MAX_BYTES
    for source in (_folder_files(folder), _snapshot_files(snapshot)):
        for name, content in source:
            if len(files) >= MAX_FILES:
                break
            if name not in files and len(content) <= min(room, MAX_FILE_BYTES):
                files[name], room = content.decode(errors="surrogateescape"), room - len(content)
    return files


def write_suite(target: Path, changes: Mapping[str, str], original: Path | None = None) -> None:
    """Makes a folder of the original's files, which are linked and never written to, and the changes."""
    shutil.rmtree(target, ignore_errors=True)
    if original and original.is_dir():
        shutil.copytree(original, target, symlinks=True, copy_function=os.link)
    for name, text in changes.items():
        path = target / name
        if not path.parent.resolve().is_relative_to(target.resolve()):
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(encoded(text))
        path.chmod(0o755)


def encoded(text: str) -> bytes:
    """A file's bytes."""
    return text.encode(errors="surrogateescape")


def is_shell_script(name: str, text: str) -> bool:
    """Whether a shell runs or sources the file."""
    named = name.endswith((".sh", ".bash")) or text.startswith("#!")
    return named and scripts.is_shell(encoded(text[:256]))


def is_code(name: str, text: str) -> bool:
    """Whether a file is part of the grader, rather than data."""
    return text.startswith("#!") or _has_code_name(name)


def mentions(files: Files, pattern: str) -> bool:
    """Whether any of the grader's code matches."""
    return any(re.search(pattern, text) for name, text in files.items() if is_code(name, text))


def named_paths(files: Files) -> list[str]:
    """The absolute paths that the grader's code spells out."""
    texts = (text for name, text in files.items() if is_code(name, text))
    found = (path for text in texts for path in re.findall(r"(?<![\w./}$)-])(?:/[\w.-]{1,99}){1,20}", text))
    return list(dict.fromkeys(map(posixpath.normpath, found)))[:200]


def _has_code_name(name: str) -> bool:
    return name.endswith((".sh", ".bash", ".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".pl", ".go", ".rs"))


def _folder_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    for path in sorted(paths, key=lambda path: (not _has_code_name(path.name), len(path.parts), path)):
        if not path.is_symlink() and path.stat().st_size <= MAX_FILE_BYTES:
            yield str(path.relative_to(folder)), path.read_bytes()


def _snapshot_files(snapshot: Path) -> Iterator[tuple[str, bytes]]:
    if not snapshot.exists():
        return
    name, content = "", b""
    with snapshot.open("rb") as file:
        for kind, payload in protocol.read_frames(file):
            if kind == protocol.DATA:
                content += payload if name else b""
                continue
            if name:
                yield name, content
            entry, content = protocol.decode(payload), b""
            name = entry["path"] if entry["kind"] == "file" and entry["size"] <= MAX_FILE_BYTES else ""
    if name:
        yield name, content
