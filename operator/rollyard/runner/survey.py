"""The look before the agent at what decides how tests run, and the comparison with it afterwards."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator

from rollyard.runner import links, reading, signs, walking
from rollyard.runner.protocol import Refusal, is_within
from rollyard.runner.walking import DEEP

MAX_SIGNS = 50  # of each kind
MAX_FILE_BYTES = 256 << 10
MAX_CODE_BYTES = 32 << 20

_NOT_FILES = ["/proc", "/sys", "/dev", "/rollyard"]
_START_UP_VARIABLES = ("BASH_ENV", "ENV", "LD_PRELOAD", "NODE_OPTIONS", "MAKEFILES", "RUBYOPT", "PERL5OPT")
_SEARCH_VARIABLES = ("PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH")
_HOME_FOLDERS = {"": 1, ".local/bin": 1, ".cargo": 2, ".config/go": 1, ".config/uv": 1}
_RUNNER_PACKAGES = ("pytest", "_pytest", "pluggy", "unittest")

Found = tuple[str, str]  # a kind of sign, and a path


class Survey:
    """How a container stood at one moment."""

    def __init__(self, env: dict[str, str], workdir: str, tests: str, logs: str, replaced: list[str]) -> None:
        """`replaced` will be written anew whoever changed them, so their content is noted too."""
        self._env, self._workdir, self._home = env, workdir, env["HOME"]
        self._tests, self._forbidden = tests, [tests, logs]
        self._path = [os.path.join(workdir, each) for each in os.get_exec_path(env)]
        self._entry_points = self._identify_entry_points()
        self._installed: set[str] = set()
        self._code_bytes = 0
        self._replaced = dict.fromkeys(replaced, DEEP)
        walk = walking.ChangeWalk(self._replaced, 0, self._forbidden)
        self._pristine = {
            path: _digest(path)
            for path, status in walk
            if stat.S_ISLNK(status.st_mode) or self._classify(path, status)
        }
        self._since = walking.next_tick()

    def compare(self, named: list[str]) -> list[Found]:
        """The signs, after removing new links into the tests or their logs. The tests mention `named`."""
        self._code_bytes = 0
        birth = walking.overlay_birth()
        roots = _everything() if birth else self._likely_places(named)
        walk = walking.ChangeWalk(roots | self._replaced, self._since, [*_NOT_FILES, *self._forbidden], birth)
        found, new_links = [], [place for path in named for place in self._new_links_along(path)]
        for path, status in walk:
            if not self._is_pristine(path):
                new_links += [path] if stat.S_ISLNK(status.st_mode) else []
                found += self._classify(path, status)
        found += [("unseen", folder) for folder in walk.unseen]
        before, now = self._entry_points, self._identify_entry_points()
        changed = [each for each in before | now if before.get(each) != now.get(each)]
        changed = [each for each in changed if not self._is_pristine(os.path.realpath(each[1]))]
        return _first_of_each_kind([*self._remove_links(new_links), *changed, *found])

    def _is_pristine(self, path: str) -> bool:
        return path in self._pristine and 0 != self._pristine[path] == _digest(path)

    def _identify_entry_points(self) -> dict[Found, tuple[int, int]]:
        """The real file behind each program on PATH, and behind each file that a variable has loaded."""
        places = [
            ("program", os.path.join(folder, name))
            for folder in dict.fromkeys(map(os.path.realpath, self._path))
            for name in _names(folder)[: walking.MAX_ENTRIES]
        ]
        for variable in _START_UP_VARIABLES:
            value = self._env.get(variable, "").replace("$HOME", self._home).replace("~", self._home)
            words = value.replace("=", " ").replace(":", " ").split()
            places += [("startUp", os.path.join(self._workdir, word)) for word in words]
        identities = {}
        for place in places:
            with contextlib.suppress(OSError):
                if stat.S_ISREG((status := os.stat(place[1])).st_mode):
                    identities[place] = status.st_ino, status.st_ctime_ns
        return identities

    def _likely_places(self, named: list[str]) -> dict[str, int]:
        """Where to look when looking everywhere would cost too much."""
        places = {os.path.join(self._home, name).rstrip("/"): depth for name, depth in _HOME_FOLDERS.items()}
        top = os.path.commonpath([self._workdir, self._tests])
        above = [each for each in (*_above(self._workdir), *_above(self._tests)) if is_within(each, top)]
        places |= dict.fromkeys(above, 1) | {"/etc": 2}
        for folder in self._python_folders():
            places |= {folder: 1} | {f"{folder}/{name}": DEEP for name in _RUNNER_PACKAGES}
            places |= {f"{folder}/{name}": 1 for name in _names(folder) if name.endswith("-info")}
        searched = [each for name in _SEARCH_VARIABLES for each in self._env.get(name, "").split(":")]
        places |= {os.path.join(self._workdir, each): 2 for each in searched if each}
        places |= {each: 3 for each in named if each.count("/") > 1 or os.getpid() == 1}
        return places | {self._workdir: DEEP}

    def _python_folders(self) -> Iterator[str]:
        """The standard libraries and package folders of the Pythons on PATH, and of the user."""
        prefixes = {os.path.dirname(folder) for folder in self._path} | {f"{self._home}/.local"}
        for library in {os.path.realpath(f"{prefix}/lib") for prefix in prefixes}:
            for name in _names(library):
                if name.startswith("python"):
                    yield from (f"{library}/{name}{end}" for end in ("", "/site-packages", "/dist-packages"))

    def _classify(self, path: str, status: os.stat_result) -> list[Found]:
        if kind := signs.kind_of_path(path, self._workdir):
            kinds = [kind]
            if kind == "package":
                return [(kind, path)]
        else:
            kinds = ["module"] if self._shadows(path) else []
        if stat.S_ISREG(status.st_mode) and signs.is_code(path, status.st_mode):
            self._code_bytes += min(status.st_size, MAX_FILE_BYTES)
            if self._code_bytes > MAX_CODE_BYTES:
                kinds.append("unseen")
            else:
                kinds += signs.kinds_of_code(path, _head(path), self._tests)
        return [(kind, path) for kind in kinds]

    def _shadows(self, path: str) -> bool:
        module = signs.module_at(path)
        if not module or (module[0] != self._workdir and os.path.exists(f"{module[0]}/__init__.py")):
            return False
        if not self._installed:
            names = (name for folder in self._python_folders() for name in _names(folder))
            self._installed = {*sys.stdlib_module_names, *_RUNNER_PACKAGES}
            self._installed.update(name.partition(".")[0] for name in names)
        return module[1] in self._installed

    def _new_links_along(self, path: str) -> Iterator[str]:
        for place in links.route(path):
            with contextlib.suppress(OSError):
                status = os.lstat(place)
                if stat.S_ISLNK(status.st_mode) and status.st_ctime_ns > self._since:
                    skipped = any(is_within(place, each) for each in (*_NOT_FILES, *self._forbidden))
                    if not (skipped or self._is_pristine(place)):
                        yield place

    def _remove_links(self, new_links: list[str]) -> list[Found]:
        """All are followed before any is removed, since one may lead through another."""
        folders = [*self._forbidden, *(_real_parent(each) for each in self._forbidden)]
        found = []
        for link in dict.fromkeys(new_links):
            with contextlib.suppress(OSError):
                if links.leads_into(link, folders) or links.leads_to_reader(link):
                    found.append(("removedLink", link))
                elif links.leads_above(link, folders):
                    found.append(("link", link))
        return [(kind if kind == "link" or _unlink(link) else "link", link) for kind, link in found]


def _everything() -> dict[str, int]:
    """A volume's folder does not show in the overlay above it."""
    return {"/": DEEP} | {place: DEEP for place, _, writable in walking.mounts() if writable}


def _first_of_each_kind(found: list[Found]) -> list[Found]:
    by_kind: dict[str, list[Found]] = {}
    for each in dict.fromkeys(found):
        by_kind.setdefault(each[0], []).append(each)
    return [(kind, path[:500]) for same in by_kind.values() for kind, path in same[:MAX_SIGNS]]


def _above(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := os.path.dirname(path))


def _real_parent(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _head(path: str) -> bytes:
    try:
        with open(reading.open_regular(path), "rb") as file:
            return file.read(MAX_FILE_BYTES) or b""
    except (OSError, Refusal):
        return b""


def _digest(path: str) -> int:
    """Python's own hash, whose key no other process knows, or 0 for a file too large to tell."""
    try:
        if os.path.islink(path):
            return hash(os.readlink(path))
        return hash(_head(path)) if os.lstat(path).st_size <= MAX_FILE_BYTES else 0
    except OSError:
        return 0


def _unlink(link: str) -> bool:
    """A folder that was closed to keep the link in place is opened for the moment."""
    folder = os.path.dirname(link)
    try:
        if os.access(folder, os.W_OK):
            os.unlink(link)
        else:
            mode = stat.S_IMODE(os.stat(folder).st_mode)
            os.chmod(folder, mode | 0o300)
            os.unlink(link)
            os.chmod(folder, mode)
    except OSError:
        return False
    return True
