"""Writes what an agent left into a grader's pristine filesystem, and nowhere but at the carried paths.

Links wait until every file is written, so that nothing is ever written through one of the agent's.
"""

import os
from collections.abc import Iterator

from rollyard.runner import clearing
from rollyard.runner.protocol import Fields
from rollyard.runner.writing import Restore, make_folders


class Mirror(Restore):
    """Replaces the destination, so that what the agent deleted is gone for the grader too."""

    def __init__(self, destination: str) -> None:
        super().__init__(destination)
        self._links: list[tuple[str, Fields]] = []

    def add_links(self) -> None:
        for place, entry in self._links:
            parent = os.path.dirname(place)
            if os.path.realpath(parent) == parent and os.access(parent, os.W_OK):
                super()._link(place, entry)
        super()._finish()

    def _begin(self, entry: Fields) -> str:
        parent, name = os.path.split(self._destination.rstrip("/"))
        root = os.path.join(os.path.realpath(parent), name)
        if entry["kind"] != "folder":
            make_folders(os.path.dirname(root), None)
            return root
        if not clearing.is_folder(root):
            clearing.remove(root)
            make_folders(root, None)
        clearing.empty(root, tolerant=True)
        self._folders.append((root, entry))
        return root

    def _finish(self) -> None:
        """Not before the links."""

    def _file(self, place: str, entry: Fields, content: Iterator[bytes]) -> None:
        try:
            super()._file(place, entry, content)
        except PermissionError:
            # What the runner's user cannot write here, the agent could not have changed there.
            if os.lstat(place).st_size != entry["size"]:
                raise

    def _link(self, place: str, entry: Fields) -> None:
        self._links.append((place, entry))
