"""Harbor's registry.json, which says where the tasks of each named set are."""

import asyncio
import difflib
from collections import Counter
from pathlib import Path
from typing import Any

import httpx
import msgspec
from packaging.version import InvalidVersion, Version

from rollyard.util.documents import parse_json
from rollyard.util.errors import RollyardError
from rollyard.util.text import decode_text, listed

HARBOR = "https://raw.githubusercontent.com/laude-institute/harbor/main/registry.json"

MAX_BYTES = 128 << 20
_TIMEOUT = 30  # seconds of silence


class RegistryError(RollyardError):
    """The registry cannot be read, or has no such task set."""


class RegistryTask(msgspec.Struct, frozen=True):
    """Where one task is: in a repository, or without `git_url` on this machine."""

    name: str
    path: str
    git_url: str | None = None
    git_commit_id: str | None = None


class RegistrySet(msgspec.Struct):
    """One version of a task set."""

    name: str
    version: str
    tasks: list[RegistryTask]
    metrics: list[dict[str, Any]] = []

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


def is_url(registry: str) -> bool:
    """Whether a registry is on a server, and not a file."""
    return registry.lower().startswith(("http://", "https://"))


async def look_up(registry: str, name: str, version: str | None) -> RegistrySet:
    """Without a version it takes, as Harbor does, `head` or else the highest."""
    data = await _download(registry) if is_url(registry) else await asyncio.to_thread(_read, Path(registry))
    if len(data) > MAX_BYTES:
        raise RegistryError(f"{registry} is larger than {MAX_BYTES >> 20} MiB, the limit")
    try:
        rows = parse_json(decode_text(data), registry)
    except UnicodeDecodeError as error:
        raise RegistryError(f"cannot read {registry} ({error}): save it as UTF-8") from error
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise RegistryError(f"{registry} is not a registry: it must be a list of task sets")
    return _choose(rows, registry, name, version)


def _choose(rows: list[dict[str, Any]], registry: str, name: str, version: str | None) -> RegistrySet:
    """Checks only the rows of that name, so that one bad entry does not close a whole registry."""
    try:
        sets = [msgspec.convert(row, RegistrySet) for row in rows if row.get("name") == name]
    except msgspec.ValidationError as error:
        raise RegistryError(f"{registry}: the entry for {name} is not valid: {error}") from error
    if not sets:
        known = sorted({str(row.get("name")) for row in rows})
        near = difflib.get_close_matches(name, known) or known
        raise RegistryError(f"{registry} has no task set {name!r}: it has {listed(near) or 'none'}")
    versions = sorted({each.version for each in sets}, key=_rank, reverse=True)
    matches = [each for each in sets if each.version == (version or versions[0])]
    if not matches:
        raise RegistryError(f"{registry} has no version {version!r} of {name}: it has {listed(versions, 10)}")
    chosen = matches[0]
    if any(each.tasks != chosen.tasks for each in matches):
        raise RegistryError(f"{registry} lists {chosen.label} twice, with different tasks: keep one")
    if twice := [
        task for task, count in Counter(each.name for each in set(chosen.tasks)).items() if count > 1
    ]:
        raise RegistryError(f"{registry}: {chosen.label} has two tasks named {twice[0]!r}: rename one")
    if not chosen.tasks:
        raise RegistryError(f"{registry} lists no task for {chosen.label}")
    return chosen


def _rank(version: str) -> tuple[bool, bool, Version, str]:
    try:
        return False, True, Version(version), version
    except InvalidVersion:
        return version == "head", False, Version("0"), version


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RegistryError(f"cannot read {path}: {error.strerror or error}; check --registry") from error


async def _download(url: str) -> bytes:
    data = bytearray()
    try:
        async with (
            httpx.AsyncClient(timeout=_TIMEOUT, follow_redirects=True) as http,
            http.stream("GET", url) as response,
        ):
            if response.is_error:
                raise RegistryError(f"{url} answers {response.status_code}: check --registry")
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > MAX_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = str(error) or type(error).__name__
        raise RegistryError(
            f"cannot fetch {url} ({reason}): give a copy of it with --registry FILE"
        ) from error
    return bytes(data)
