"""A dataset's build contexts, for builds in the cluster. Tasks that share an environment share one."""

import asyncio
import tempfile
from collections import defaultdict
from pathlib import Path

from rollyard.formats import codec
from rollyard.formats.build import StoredRecipe
from rollyard.storage.store import Store
from rollyard.tasks import bundles, folders
from rollyard.tasks import tree as trees
from rollyard.tasks.datasets.read import context_uri, recipe_uri
from rollyard.tasks.errors import TaskError
from rollyard.tasks.recipes import Recipe
from rollyard.tasks.tree import Tree


class ContextWriter:
    """Stores the recipes of one push, each with the longest time limit that any of its tasks gives it."""

    def __init__(self, store: Store, dataset_uri: str) -> None:
        self._store, self._dataset = store, dataset_uri
        self._seconds: dict[str, float] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def add(self, recipe: Recipe) -> None:
        """A context that cannot travel breaks no task, which may get its image in another way."""
        async with self._turns[recipe.digest]:
            if recipe.seconds <= self._seconds.get(recipe.digest, -1):
                return
            stored = StoredRecipe(seconds=recipe.seconds)
            try:
                with folders.file_errors():
                    stored.archive = await self._upload(recipe.files)
            except TaskError as error:
                stored.problem = str(error)
            await self._store.put(recipe_uri(self._dataset, recipe.digest), codec.encode(stored))
            self._seconds[recipe.digest] = recipe.seconds

    async def _upload(self, files: Tree) -> str:
        bundles.check(files)
        digest = await asyncio.to_thread(trees.digest, files)
        if not await self._store.exists(uri := context_uri(self._dataset, digest)):
            with tempfile.TemporaryDirectory(prefix="rollyard-") as scratch:
                path = Path(scratch, "context.tar.gz")
                with path.open("wb") as sink:
                    await asyncio.to_thread(bundles.pack, files, sink)
                await self._store.put(uri, path)
        return digest
