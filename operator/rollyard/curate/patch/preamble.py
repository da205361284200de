"""The set-up note, for runners that provide /setup_files and do not read placements.json."""

import posixpath
import shlex

from rollyard.tasks import contents, text
from rollyard.tasks import tree as trees
from rollyard.tasks.harbor import edits
from rollyard.tasks.placements import Place
from rollyard.tasks.tree import Tree

_OPENING = "Before you start, put this task's files in place:"


def prepend(task: Tree, places: list[Place], name: str) -> Tree:
    """The note goes into the instruction `name`, below any canary comment, which must stay at the top."""
    if not any(place.source for place in places) or contents.instruction(task, name).startswith(_OPENING):
        return task
    data = trees.read(task, name, contents.MAX_INSTRUCTION_BYTES) or b""
    commands = [_command(place, task) for place in places]
    note = [_OPENING, "", "```sh", *commands, "```", ""]
    edited = edits.edit_lines(
        data, name, add=note, at=contents.canary_length(text.plain(data, name).split("\n"))
    )
    return trees.rewritten(task, name, edited)


def _command(place: Place, task: Tree) -> str:
    is_file = place.source is not None and task[place.source].kind == "file"
    make = ["mkdir", "-p", posixpath.dirname(place.destination) if is_file else place.destination]
    copy = ["cp", "-RPf", f"/{place.source}" + ("" if is_file else "/."), place.destination]
    return " && ".join(map(shlex.join, [make, copy] if place.source else [make]))
