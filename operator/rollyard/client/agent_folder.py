"""Pushes an agent's folder, and turns its agent.yaml into the AgentSpec that names what was pushed."""

import asyncio
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollyard.agents.folder import gets_python
from rollyard.agents.prepare import prepare
from rollyard.api.agent import AgentFolder, AgentSpec
from rollyard.client import agent_files, agent_packages, specs
from rollyard.client.connection import Connection
from rollyard.formats import codec
from rollyard.formats.pod import AGENT_FOLDER
from rollyard.storage import layout
from rollyard.tasks import bundles
from rollyard.tasks import tree as trees
from rollyard.tasks.folders import file_errors
from rollyard.tasks.tree import Tree
from rollyard.util.documents import load_document
from rollyard.util.errors import RollyardError


def is_folder(agent: str) -> bool:
    """Whether the text is a path. No AgentSpec's name starts with a dot or holds a slash."""
    return agent.startswith((".", "~")) or "/" in agent or os.sep in agent


def name_of(folder: Path) -> str:
    """The agent's name in scores and results."""
    return specs.valid_name(folder.expanduser().resolve().name, 63) or "agent"


async def push(connection: Connection, folder: Path, overrides: Mapping[str, Any] | None = None) -> AgentSpec:
    """Stores what the store lacks. `overrides` are laid over agent.yaml, field by field."""
    folder, uri = folder.expanduser(), connection.dataset_uri("agents")
    spec, files = await asyncio.to_thread(read, folder, overrides or {})
    if not files:
        return spec
    spec.folder = AgentFolder(uri=uri, digest=await _upload(connection, uri, "folder", files))
    if gets_python(spec) and (key := agent_packages.requirements_key(folder)):
        spec.folder.packages = await _packages(connection, uri, folder, key)
    return spec


def read(folder: Path, overrides: Mapping[str, Any]) -> tuple[AgentSpec, Tree]:
    """The spec, whose arguments name the folder's files as the sandbox has them, and those files."""
    found = [folder / name for name in agent_files.SPEC_FILES if (folder / name).is_file()]
    if len(found) != 1:
        raise RollyardError(
            f"{folder} must be a folder with one agent.yaml, such as `command: [python, agent.py]`"
        )
    fields = load_document(found[0])
    if isinstance(fields, dict) and fields.get("kind") == "AgentSpec":
        fields = fields.get("spec")
    if not isinstance(fields, dict) or "folder" in fields:
        raise RollyardError(f"{found[0]} must hold an AgentSpec's spec without `folder`, which is filled in")
    spec = specs.validated(AgentSpec, _laid_over(fields, overrides), str(found[0]))
    prepare(spec, folder.name, toolchain=True)  # before anything is installed or pushed
    files = agent_files.read(folder)

    def placed(word: str) -> str:
        path = word.removeprefix("./")
        if path in files and files[path].kind != "folder":
            return f"{AGENT_FOLDER}/{path}"
        if path.endswith((".py", ".sh")) and not path.startswith("/") and (folder / path).is_file():
            raise RollyardError(
                f"{found[0]} names {word}, which is outside the folder or ignored: it would not be pushed"
            )
        return word

    spec.command = spec.command and list(map(placed, spec.command))
    spec.args = spec.args and list(map(placed, spec.args))
    if spec.command and (program := spec.command[0].removeprefix(f"{AGENT_FOLDER}/")) in files:
        files = agent_files.with_program(files, program)
    return spec, files


def _laid_over(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = (key for key in over if isinstance(over[key], Mapping) and isinstance(under.get(key), Mapping))
    return {**under, **over, **{key: _laid_over(under[key], over[key]) for key in both}}


async def _packages(connection: Connection, uri: str, folder: Path, key: str) -> dict[str, str]:
    """The digest for each kind of node. The first install of these requirements is the one for good."""
    store, record = connection.store, layout.join(uri, "requirements", f"{key}.json")
    if not await connection.retried(lambda: store.exists(record)):
        with tempfile.TemporaryDirectory(prefix="rollyard-") as scratch:
            installs = await asyncio.to_thread(agent_packages.install, folder, Path(scratch))
            digests = {
                machine: await _upload(connection, uri, "packages", files)
                for machine, files in installs.items()
            }
        installed = agent_packages.InstalledPackages(digests=digests)
        await connection.retried(lambda: store.put_if_absent(record, codec.encode(installed)))
    data = await connection.retried(lambda: store.get(record))
    return codec.decode(data, agent_packages.InstalledPackages, record).digests


async def _upload(connection: Connection, uri: str, top: str, files: Tree) -> str:
    """Stores a bundle that has the one folder `top`, unless it is there. Returns its digest."""
    bundle, store = {top: trees.FOLDER, **trees.under(top, files)}, connection.store
    bundles.check(bundle)
    digest = await asyncio.to_thread(trees.digest, bundle)
    place = layout.agent_bundle(uri, digest)
    if not await connection.retried(lambda: store.exists(place)):
        with tempfile.TemporaryDirectory(prefix="rollyard-") as scratch:
            archive = Path(scratch, "bundle.tar.gz")
            await asyncio.to_thread(_pack, bundle, digest, archive)
            await connection.retried(lambda: store.put(place, archive))
    return digest


def _pack(bundle: Tree, digest: str, archive: Path) -> None:
    with file_errors(), archive.open("wb") as sink:
        bundles.pack(bundle, sink)
        if trees.digest(bundle) != digest:
            raise RollyardError("the agent's files changed while they were being pushed: run it again")
