"""Installs an agent's Python dependencies for the cluster's nodes, on the user's machine.

Here it needs no network in any pod, and the user's own settings for a private index apply.
"""

import hashlib
import json
import logging
import sys
import tomllib
from pathlib import Path

from rollyard.client.agent_files import with_plain_modes
from rollyard.formats.codec import Message
from rollyard.tasks import text
from rollyard.tasks import tree as trees
from rollyard.tasks.tree import Tree
from rollyard.util import process
from rollyard.util.errors import RollyardError

log = logging.getLogger(__name__)

# Of the Python in images/rollyard.
_PYTHON, _PLATFORM = "3.11", "manylinux_2_36"
_MACHINES = ("x86_64", "aarch64")
_SECONDS = 20 * 60
_ERROR_CHARACTERS = 1500


class InstalledPackages(Message, kw_only=True):
    """What one list of requirements came to."""

    format_version: int = 1
    digests: dict[str, str]  # of a bundle, by the machine's name


def requirements_key(folder: Path) -> str | None:
    """A hash of all that decides what is installed, or None if the agent has no dependencies."""
    if (folder / "requirements.txt").is_file():
        parts = _with_named_files(folder / "requirements.txt", set())
    elif (project := _project(folder))["dependencies"]:
        lock = folder / "uv.lock"
        parts = [json.dumps(project, default=str).encode(), lock.read_bytes() if lock.is_file() else b""]
    else:
        return None
    return hashlib.sha256(b"\0".join([_PYTHON.encode(), _PLATFORM.encode(), *parts])).hexdigest()


def install(folder: Path, scratch: Path) -> dict[str, Tree]:
    """The installed files, which lie in `scratch`, for each kind of machine that has all the packages."""
    log.warning("installing the dependencies of %s, once", folder)
    source = "requirements.txt" if (folder / "requirements.txt").is_file() else "pyproject.toml"
    if source == "pyproject.toml" and (folder / "uv.lock").is_file():
        source = str(scratch / "locked.txt")
        _uv(folder, "export", "--locked", "--no-default-groups", "--no-emit-project", "--output-file", source)
    installs: dict[str, Tree] = {}
    errors: dict[str, RollyardError] = {}
    for machine in _MACHINES:
        try:
            installs[machine] = _install_for(machine, folder, source, scratch / machine)
        except RollyardError as error:
            errors[machine] = error
    if not installs:
        raise errors[_MACHINES[0]]
    for machine, failure in errors.items():
        log.warning("the agent will not run on %s nodes: %s", machine, failure)
    return installs


def _install_for(machine: str, folder: Path, source: str, target: Path) -> Tree:
    target.mkdir()
    platform = ["--python-version", _PYTHON, "--python-platform", f"{machine}-{_PLATFORM}"]
    _uv(folder, "pip", "install", "--requirements", source, "--target", str(target), *platform)
    for record in target.glob("*.dist-info"):
        name, origin = record.name.partition("-")[0], record / "direct_url.json"
        if origin.is_file() and "dir_info" in json.loads(origin.read_bytes()):
            raise RollyardError(
                f"the dependency {name} is a local folder, whose edits would be missed: "
                "put its code in the agent's folder, which is on the import path, or name a wheel"
            )
        if b"-linux_" in (record / "WHEEL").read_bytes():
            raise RollyardError(
                f"the dependency {name} has no wheel for Python {_PYTHON} on {machine}, and one compiled "
                "here would need this machine's libraries: choose a version that has one"
            )
    for script in target.glob("bin/*"):  # each would start this machine's Python
        if script.is_file() and script.read_bytes().startswith(b"#!"):
            script.unlink()
    return with_plain_modes(trees.scan(target))


def _uv(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "uv", "--quiet", "--directory", str(folder), *arguments]
    done = process.run([*command, "--python", sys.executable], seconds=_SECONDS)
    if done.code != 0:
        reason = " ".join(done.stderr.split())[:_ERROR_CHARACTERS] or "uv did not finish"
        raise RollyardError(f"cannot install the dependencies of {folder} for Python {_PYTHON}: {reason}")


def _with_named_files(path: Path, seen: set[Path]) -> list[bytes]:
    """A requirements file, and each file that it names: more requirements, constraints or a wheel."""
    seen.add(path.resolve())
    if path.suffix in (".whl", ".gz", ".zip"):
        return [path.read_bytes()]
    content = text.plain(path.read_bytes(), str(path))
    parts = [content.encode()]
    for word in content.replace("=", " ").split():
        named = path.parent / word.removeprefix("-r").removeprefix("-c").removeprefix("file://")
        if len(word) < 256 and named.is_file() and named.resolve() not in seen:
            parts += _with_named_files(named, seen)
    return parts


def _project(folder: Path) -> dict[str, object]:
    """What of pyproject.toml bears on an install."""
    path = folder / "pyproject.toml"
    try:
        fields = tomllib.loads(text.plain(path.read_bytes(), str(path))) if path.is_file() else {}
        project, tools = fields.get("project", {}), fields.get("tool", {})
        dependencies = project.get("dependencies")
        if "dependencies" in project.get("dynamic", ()) or (not dependencies and "poetry" in tools):
            raise RollyardError(f"{path} has no project.dependencies: list them there or in requirements.txt")
        return {"dependencies": dependencies, "uv": tools.get("uv")}
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        raise RollyardError(f"cannot read {path}: {error}") from None
