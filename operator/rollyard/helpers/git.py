"""Checks out one commit of a repository that is not trusted.

In a pod git gets an environment of its own, so neither it nor ssh sees the store's credentials. The URL, ref
and path only ever stand after `--`.
"""

import asyncio
import contextlib
import functools
import os
import re
import shlex
from pathlib import Path, PurePosixPath
from urllib.parse import quote, urlsplit

from rollyard.util import process
from rollyard.util.durations import format_duration
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry
from rollyard.util.text import decode_text, printable

_FETCHED = "refs/rollyard/import"
_GIT_SECONDS = 3600
_RESOLVE_SECONDS = 20
_COMMIT = re.compile("[0-9a-f]{40}")
# git would erase a token that was refused, and then report that it has none.
_READ_ONLY_STORE = '!get() { test "$1" != get || git credential-store get; }; get'


class GitError(RollyardError):
    """The repository, the ref or the path cannot be read."""


def is_commit(ref: str) -> bool:
    """Whether a ref is a whole commit id."""
    return bool(_COMMIT.fullmatch(ref))


def folder_in_repository(path: str | None) -> str:
    """The folder without `./` and outer slashes; empty for the root."""
    parts = PurePosixPath((path or "").lstrip("/")).parts
    if ".." in parts or "\0" in (path or ""):
        raise GitError(f"the path {path!r} leaves the repository: name a folder inside it")
    return "/".join(parts)


class Checkout:
    """One commit's files, below the empty folder `work`. `secret` is a folder with `secretRef`'s keys.

    With `as_user`, git has this user's settings and credentials instead, and may read this machine's files.
    """

    def __init__(self, url: str, work: Path, secret: Path | None = None, *, as_user: bool = False) -> None:
        self._url, self._secret, self._as_user = url, secret, as_user
        self._filter: list[str] = []
        self._home = work / "home"
        self._home.mkdir(mode=0o700)
        # A task at the repository's root is named after its folder, as it would be in a clone.
        name = re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git").strip(".")
        self._tree = work / "tree" / (name or "repository")
        self._tree.mkdir(parents=True)
        alone = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(self._home),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self._env = (dict(os.environ) if as_user else alone) | {
            "GIT_DIR": str(work / "git"),
            "GIT_INDEX_FILE": str(work / "git/index"),
            "GIT_WORK_TREE": str(self._tree),
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:git" + ":file" * as_user,
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_HTTP_LOW_SPEED_LIMIT": "1",
            "GIT_HTTP_LOW_SPEED_TIME": "120",
        }

    async def resolve(self, ref: str | None) -> str | None:
        """The commit that a ref names, without fetching it. None if the repository cannot be read."""
        wanted = "HEAD" if ref is None or is_commit(ref) else ref
        try:
            await self._git("init", "--quiet", "--template=")
            text = await self._git(
                "ls-remote", "--", self._url, wanted, f"{wanted}^{{}}", seconds=_RESOLVE_SECONDS
            )
        except GitError:
            return None
        if ref and is_commit(ref):
            return ref
        commits = {name: commit for commit, name in map(str.split, text.splitlines())}
        for name in (wanted, f"refs/{wanted}", f"refs/tags/{wanted}", f"refs/heads/{wanted}"):  # git's order
            if name in commits:
                return commits.get(f"{name}^{{}}", commits[name])
        raise GitError(f"{self._url} has no ref {wanted!r}: give a branch, a tag or a whole commit id")

    async def fetch(self, ref: str | None, retry_seconds: float = 5, *, partial: bool = False) -> str:
        """Fetches a branch, a tag or a commit, by default the server's HEAD, and returns its commit.

        With `partial`, files come only as `unpack` needs them: one repository may hold many large task sets.
        """
        await self._git("init", "--quiet", "--template=")
        if self._as_user:
            await self._git(
                "config", "core.autocrlf", "false"
            )  # a task's digest must not depend on who ran it
            await self._git("config", "core.eol", "lf")
            await self._git("config", "--", "remote.origin.url", self._url)  # for Git LFS
        elif self._url.startswith(("http://", "https://")):
            await self._use_token(self._secret)
        elif not self._url.startswith("git://"):
            self._use_key(self._secret)
        self._filter = ["--filter=blob:none"] if partial and ":" in self._url else []
        refspec = f"{ref or 'HEAD'}:{_FETCHED}"
        try:
            await self._git(
                "fetch", "--quiet", "--no-tags", "--depth=1", *self._filter, "--", self._url, refspec
            )
        except GitError:
            self._filter = []
            await self._reach(retry_seconds)
            return await self._fetch_history(ref, refspec)
        return await self._commit(_FETCHED)

    async def unpack(self, commit: str, path: str | None) -> Path:
        """Writes out the folder `path` alone, and returns it."""
        folder = folder_in_repository(path)
        inside = f"{folder}/" if folder else "."
        if not await self._git("ls-tree", commit, "--", inside):
            raise GitError(f"commit {commit[:12]} has no folder {folder or '/'!r}: check the path")
        if self._filter:
            await self._fetch_files(commit, inside)
        await self._git("checkout", "--quiet", commit, "--", folder or ".")
        for entry in (await self._git("ls-tree", "-r", "-d", "-z", commit, "--", inside)).split("\0"):
            name = PurePosixPath(entry.partition("\t")[2])
            if entry.startswith("160000") and any(
                (self._tree / up / "task.toml").exists() for up in name.parents
            ):
                raise GitError(
                    f"{name} is a submodule, and those are not fetched: clone the repository, "
                    "run `rollyard tasks push` and use spec.dataset"
                )
        return self._tree / folder

    async def _fetch_files(self, commit: str, folder: str) -> None:
        """In one request. `checkout` would fetch them one by one, as it still does if this fails."""
        listing = await self._git("ls-tree", "-r", "-z", commit, "--", folder)
        blobs = "\n".join(set(re.findall(r"(?:^|\0)\d+ blob ([0-9a-f]+)\t", listing)))
        fetch = ["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags", *self._filter]
        with contextlib.suppress(GitError):
            await self._git(*fetch, "--stdin", "--", self._url, stdin=blobs)

    async def _reach(self, seconds: float) -> None:
        """Tells a repository that cannot be read from a ref that is not in it, and outlasts a blip."""
        ask = functools.partial(self._git, "ls-remote", "--", self._url, "HEAD")
        try:
            await retry(ask, when=lambda error: isinstance(error, GitError), seconds=seconds, first_pause=1)
        except GitError as error:
            fix = "that `git clone` can read it" if self._as_user else "git.url and git.secretRef"
            raise GitError(f"cannot read {self._url}: {error}; check {fix}") from error

    async def _fetch_history(self, ref: str | None, refspec: str) -> str:
        """For a server that has no shallow fetches, or hands out no commit by its id."""
        by_id = ref is not None and _COMMIT.fullmatch(ref)
        try:
            await self._git(
                "fetch", "--quiet", "--no-tags", "--", self._url, "refs/*:refs/all/*" if by_id else refspec
            )
            return await self._commit(ref if ref and by_id else _FETCHED)
        except GitError as error:
            raise GitError(
                f"cannot fetch ref {ref or 'HEAD'!r} from {self._url} ({error}): "
                "give a branch, a tag or a whole commit id"
            ) from error

    async def _commit(self, name: str) -> str:
        return (await self._git("rev-parse", "--verify", f"{name}^{{commit}}")).strip()

    async def _use_token(self, secret: Path | None) -> None:
        if secret is None:
            return
        password, authority = _read(secret, "password"), _read(secret, "ca.crt")
        if not (password or authority):
            raise GitError("the Secret of git.secretRef has no `password`: put the token under that key")
        if authority:
            self._env["GIT_SSL_CAINFO"] = self._keep("ca.crt", authority)
        if password:
            # git's own store offers the token to this host alone, wherever the server redirects to.
            url, user = urlsplit(self._url), _read(secret, "username") or "x-access-token"
            login = f"{quote(user, safe='')}:{quote(password, safe='')}"
            self._keep(".git-credentials", f"{url.scheme}://{login}@{url.netloc}")
            await self._git("config", "credential.helper", _READ_ONLY_STORE)

    def _use_key(self, secret: Path | None) -> None:
        identity = _read(secret, "identity") or _read(secret, "ssh-privatekey")
        known_hosts = _read(secret, "known_hosts")
        if not (identity and known_hosts):
            raise GitError("an ssh URL needs git.secretRef, with the keys `identity` and `known_hosts`")
        options = {
            "IdentityFile": self._keep("identity", identity),
            "UserKnownHostsFile": self._keep("known_hosts", known_hosts),
            "IdentitiesOnly": "yes",
            "StrictHostKeyChecking": "yes",
            "BatchMode": "yes",
            "ConnectTimeout": "30",
        }
        flags = [f"-o{key}={value}" for key, value in options.items()]
        self._env["GIT_SSH_COMMAND"] = shlex.join(["ssh", "-F", os.devnull, *flags])

    def _keep(self, name: str, text: str) -> str:
        path = self._home / name
        path.touch(mode=0o600)
        path.write_text(text + "\n")
        return str(path)

    async def _git(self, *arguments: str, seconds: float = _GIT_SECONDS, stdin: str = "") -> str:
        command = ["git", "-C", str(self._tree), *arguments]
        # Files' modes are part of a task's digest.
        try:
            done = await asyncio.to_thread(
                process.run, command, seconds=seconds, stdin=stdin.encode(), env=self._env, umask=0o022
            )
        except FileNotFoundError as error:
            raise GitError("git is not installed") from error
        if done.code is None:
            raise GitError(f"git {arguments[0]} did not end within {format_duration(seconds)}")
        if done.code:
            raise GitError(printable(" ".join(done.stderr.split()))[:400])
        return done.stdout


def _read(secret: Path | None, key: str) -> str:
    """Reads a token or a key as people save it: with a BOM, CRLF, or a newline too many or too few."""
    if secret is None or not (secret / key).is_file():
        return ""
    return decode_text((secret / key).read_bytes(), "replace").replace("\r\n", "\n").strip()
