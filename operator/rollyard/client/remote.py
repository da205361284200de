"""Tasks that are named by a git URL or in a registry, pinned to their commits.

The cluster imports a repository that anyone can read, so that the Benchmark works in any cluster. What only
this machine can read, such as a file:// URL or a private repository, is checked out here with the user's own
git settings, and pushed like a folder.
"""

import ipaddress
import posixpath
import re
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from rollyard.api.benchmark import MAX_NAMES, DatasetOrigin, GitSource
from rollyard.client import registry
from rollyard.client.specs import validated
from rollyard.helpers.git import Checkout, GitError, folder_in_repository
from rollyard.tasks import folders
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder

_GIT = re.compile(
    r"git\+(?P<host>[a-z]+://[^/#]*|[^/:#]+:)(?P<rest>[^#]+?)(@(?P<ref>[^@#]*))?(#(?P<path>.*))?"
)
_NAME = re.compile(r"(?P<name>\w[\w.+-]*(/\w[\w.+-]*)?)(@(?P<version>[^@\s]+))?")
_LOGIN = re.compile(r"^(https?://)[^/]*@")


@dataclass(frozen=True)
class RemoteFolder:
    """A folder of one repository, and which of the folders below it are tasks."""

    url: str
    ref: str | None = None
    path: str = ""
    tasks: dict[str, str] | None = None  # by name, their paths below `path`; None means all

    @property
    def shown_url(self) -> str:
        """Without any password, which must reach neither the cluster nor a report."""
        return _LOGIN.sub(r"\1", self.url)


@dataclass
class RemoteTasks:
    """What a git URL or a name stands for."""

    hint: str  # for the Benchmark's name
    repositories: list[RemoteFolder]
    label: str | None = None  # NAME@VERSION
    local: list[Folder] = field(default_factory=list)  # what a registry file lists on this machine
    warnings: list[str] = field(default_factory=list)


async def find(text: str, registry_location: str | None) -> RemoteTasks | None:
    """None for a folder or a dataset's URI. A folder wins over a name, unless a registry is given."""
    if text.startswith("git+"):
        folder = parse_git(text)
        hint = re.split("[/:]", folder.path or folder.url.rstrip("/"))[-1].removesuffix(".git")
        return RemoteTasks(hint, [folder])
    if re.match(r"(https?|ssh|git)://|git@", text):
        raise TaskError(f"write a repository as git+URL[@REF][#PATH], as in git+{_LOGIN.sub('', text)}")
    name = _NAME.fullmatch(text)
    if not name or (not registry_location and ("/" in text or Path(text).exists())):
        return None
    location = registry_location or registry.HARBOR
    try:
        return _listed(await registry.look_up(location, name["name"], name["version"]), location)
    except registry.RegistryError as error:
        if registry_location:
            raise
        raise registry.RegistryError(f"there is no folder {text}, and {error}") from error


def parse_git(text: str) -> RemoteFolder:
    """Reads git+URL[@REF][#PATH]. The path may also be written as for pip."""
    found = _GIT.fullmatch(text)
    if not found or found["ref"] == "":
        raise TaskError("write a repository as git+URL[@REF][#PATH], as in git+https://HOST/tasks@v1#easy")
    path = folder_in_repository((found["path"] or "").removeprefix("subdirectory="))
    return RemoteFolder(found["host"] + found["rest"], found["ref"], path)


def _listed(chosen: registry.RegistrySet, location: str) -> RemoteTasks:
    found = RemoteTasks(chosen.name, [], chosen.label)
    groups: defaultdict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
    for task in sorted(set(chosen.tasks), key=lambda each: each.name):
        if registry.is_url(location) and (not task.git_url or _is_file(task.git_url)):
            raise TaskError(f"{location} names files of this machine for {task.name}: only a local one may")
        if task.git_url:
            groups[task.git_url, task.git_commit_id][task.name] = folder_in_repository(task.path)
        else:  # Harbor reads it from the working directory
            path = Path(task.path).expanduser()
            found.local.append(Folder(task.name, path if path.exists() else Path(location).parent / path))
    for (url, ref), paths in groups.items():
        top = posixpath.commonpath([posixpath.dirname(path) for path in paths.values()])
        below = {name: posixpath.relpath(path or ".", top or ".") for name, path in paths.items()}
        found.repositories.append(RemoteFolder(url, ref or None, top, below))
    if others := sorted({str(metric.get("type", "mean")) for metric in chosen.metrics} - {"mean"}):
        found.warnings.append(f"{chosen.label} defines its score by {', '.join(others)}; ours is the mean")
    return found


async def for_cluster(tasks: RemoteTasks, secret: str | None) -> GitSource | None:
    """The `git` of a Benchmark, at a commit where that can be told from here. None if it cannot be one."""
    if tasks.local or len(tasks.repositories) != 1:
        return None
    (folder,) = tasks.repositories
    names = folder.tasks or {}
    if len(names) > MAX_NAMES or any(name != path for name, path in names.items()):
        return None
    if is_on_this_machine(folder.url) or folder.url != folder.shown_url:
        return None
    anonymous = folder.url.startswith(("http://", "https://", "git://"))
    commit = await _commit(folder, as_user=False) if anonymous else None
    if not commit:
        commit = await _commit(folder, as_user=True)
        if not secret and (commit or not anonymous):
            return None
    fields = {"url": folder.url, "ref": commit or folder.ref, "path": folder.path or None}
    return validated(GitSource, fields | {"secretRef": secret and {"name": secret}}, "the repository")


async def check_out(tasks: RemoteTasks, work: Path) -> tuple[list[Folder], list[DatasetOrigin]]:
    """Fetches each repository into `work`, and returns the tasks and where they came from."""
    found, origins = list(tasks.local), []
    for folder in tasks.repositories:
        checkout = Checkout(folder.url, Path(tempfile.mkdtemp(dir=work)), as_user=True)
        try:
            commit = await checkout.fetch(folder.ref, retry_seconds=0, partial=bool(folder.path))
            root = await checkout.unpack(commit, folder.path)
        except GitError as error:
            raise GitError(str(error).replace(folder.url, folder.shown_url)) from error
        if folder.tasks is None:
            found += folders.find(root)
        for name, path in (folder.tasks or {}).items():
            if not (root / path).resolve().is_relative_to(root.resolve()):
                raise TaskError(f"{path} of {folder.shown_url} is a link that leaves the repository")
            found.append(Folder(name, root / path))
        origins.append(
            DatasetOrigin(url=folder.shown_url, ref=folder.ref, path=folder.path or None, commit=commit)
        )
    return found, origins


def is_on_this_machine(url: str) -> bool:
    """Whether a URL would mean something else in a pod."""
    if _is_file(url):
        return True
    try:
        host = urlsplit(url).hostname or ""
        address = ipaddress.ip_address("127.0.0.1" if f".{host}".endswith(".localhost") else host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def _is_file(url: str) -> bool:
    return url.startswith("file:") or ":" not in url.partition("/")[0]


async def _commit(folder: RemoteFolder, *, as_user: bool) -> str | None:
    with tempfile.TemporaryDirectory(prefix="rollyard-") as work:
        return await Checkout(folder.url, Path(work), as_user=as_user).resolve(folder.ref)
