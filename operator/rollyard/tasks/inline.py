"""A task that is written out in a Rollout. It never touches the operator's disk or its environment."""

import asyncio
from collections.abc import Mapping

from rollyard.formats.task import TaskManifest
from rollyard.storage.store import Store
from rollyard.tasks import archives, contents, datasets
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config, ignore
from rollyard.tasks.task import assemble
from rollyard.tasks.tree import Tree

NAME = "inline"


async def push_inline(
    store: Store, dataset_uri: str, *, image: str, instruction: str, files: Mapping[str, str]
) -> TaskManifest:
    """Stores one version, which `datasets.resolve` finds by NAME and its digest."""
    task = await asyncio.to_thread(assemble, NAME, _tree(instruction, files), {}, image=image)
    if not await store.exists(datasets.manifest_uri(dataset_uri, task.manifest.digest)):
        await datasets.upload(store, dataset_uri, task)
    return task.manifest


def _tree(instruction: str, files: Mapping[str, str]) -> Tree:
    tree: Tree = {}
    for name, content in [(contents.INSTRUCTION, instruction), *files.items()]:
        path = archives.safe_path(name)
        above = [tree.setdefault(parent, trees.FOLDER) for parent in trees.parents(path)]
        if not path or path in tree or any(entry.kind != "folder" for entry in above):
            raise TaskError(f"files: {name!r} clashes with the instruction, another file or a folder")
        if path.rpartition("/")[2] == ignore.FILE:  # rules times files is too much work for the operator
            raise TaskError(f"files: an inline task takes no {ignore.FILE}; leave the ignored files out")
        # YAML has no modes, so a script is known by its first line or its name.
        runs = content.removeprefix("\ufeff").startswith("#!") or path.endswith(".sh")
        tree[path] = trees.file(content.encode(errors="replace"), 0o755 if runs else 0o644)
    return {config.FILE: trees.file(b""), **tree}
