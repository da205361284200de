"""One task before and after, as a pure function of its files."""

from dataclasses import dataclass

from rollyard.curate.patch import copies, preamble
from rollyard.curate.patch.copies import Move
from rollyard.formats import codec
from rollyard.tasks import bundles, contents, dockerfile, edits, environments, features, notes, recipes
from rollyard.tasks import config as configs
from rollyard.tasks import tree as trees
from rollyard.tasks.environments import Definition, is_root
from rollyard.tasks.errors import TaskError, Unsupported
from rollyard.tasks.notes import SETUP_FILES, Place
from rollyard.tasks.recipes import Recipe
from rollyard.tasks.task import read_config
from rollyard.tasks.tree import Tree

WORKDIR = "/app"
_DOCKERFILE = f"environment/{recipes.FILE}"
_MAX_MOVES = 200


@dataclass(frozen=True)
class Rewritten:
    files: Tree
    moved: int  # COPY lines
    workdir: str | None  # the one that it was given
    reason: str | None  # why some or all of its data stays in the image
    before: list[Definition]
    after: list[Definition]


def rewrite(task: Tree, *, with_preamble: bool = False) -> Rewritten:
    config, _ = read_config(task)
    before = environments.definitions(config, task)
    if needs := features.unsupported(config, task):
        return Rewritten(task, 0, None, str(Unsupported(needs)), before, before)
    contents.instruction(task)
    files, recipe = task, before[0].recipe
    moves: list[Move] = []
    reason = None
    if recipe:
        contents.refuse_pointers(recipe.used)  # in the copy, `git lfs pull` could no longer mend it
        user = recipe.dockerfile.final.user if config.agent.user is None else config.agent.user
        moves, reason = copies.movable(recipe)
        try:
            if moves and with_preamble:
                _check_preamble(recipe, moves, user)
            files = _moved(task, recipe, moves) if moves else task
        except (copies.Stays, TaskError) as why:
            moves, reason = [], str(why)
    if moves and config.environment.docker_image:
        files = _with_key(files, "docker_image", None)
    files, workdir = _with_workdir(files, config, recipe, rebuilt=bool(moves) or not before[0].named)
    if with_preamble:
        files = preamble.prepend(files, notes.placements(files))
    after = before if files is task else environments.definitions(read_config(files)[0], files)
    return Rewritten(files, len(moves), workdir, reason, before, after)


def _check_preamble(recipe: Recipe, moves: list[Move], user: str | int | None) -> None:
    """With the note, it is the agent who copies the files, and only once it has started."""
    if recipe.dockerfile.final.entrypoint:
        raise copies.Stays("ENTRYPOINT would start before the agent has followed the set-up note")
    if not is_root(user) or any(move.chown for move in moves):
        raise copies.Stays("an agent that follows the set-up note could not give the files their owners")
    if any(move.chmod for move in moves):
        raise copies.Stays("the set-up note would not apply --chmod")


def _moved(task: Tree, recipe: Recipe, moves: list[Move]) -> Tree:
    earlier = notes.placements(task)
    if any(task[path].kind == "link" for path in ("environment", _DOCKERFILE, SETUP_FILES) if path in task):
        raise copies.Stays("its environment/, Dockerfile or setup_files/ is a symbolic link")
    if any(place.source == SETUP_FILES for place in earlier):
        raise copies.Stays("it was patched before and has a new COPY: patch the original task")
    if len(moves) > _MAX_MOVES:
        raise copies.Stays(f"it has more than {_MAX_MOVES} COPY lines to move, the limit")
    drop = {number for move in moves for number in move.instruction.lines}
    files = trees.rewritten(task, _DOCKERFILE, edits.edit_lines(recipe.source, _DOCKERFILE, drop=drop))
    remaining = recipes.read(files, "environment")
    if remaining is None or recipes.FILE in remaining.used:
        raise copies.Stays("another line may read the whole context, which holds the Dockerfile itself")

    gone = _no_longer_read(task, recipe.used.keys() - remaining.used.keys())
    files = {path: entry for path, entry in files.items() if path not in gone}
    places = []
    for move in moves:
        alone = len(moves) == 1 and not trees.below(task, SETUP_FILES)
        folder = SETUP_FILES if alone else _free_folder(files)
        source = f"{folder}/{move.single}" if move.single else folder if move.data else None
        if source:
            files = {
                SETUP_FILES: trees.FOLDER,
                folder: trees.FOLDER,
                **files,
                **trees.under(folder, move.data),
            }
        if source or not any(
            made == move.destination.rstrip("/") for made in move.instruction.before.folders
        ):
            places.append(
                Place(source=source, destination=move.destination, chown=move.chown, chmod=move.chmod)
            )
    if places:
        listed = codec.encode(notes.Placements(placements=places + earlier), pretty=True)
        files[notes.PLACEMENTS] = trees.file(listed)
    bundles.check(contents.folder(files, SETUP_FILES))
    return files


def _no_longer_read(task: Tree, unused: set[str]) -> set[str]:
    """A file stays if it defines the build or a link leads to it, and a folder if anything in it stays."""
    gone = {f"environment/{path}" for path in unused - {recipes.FILE, *recipes.IGNORE_FILES}}
    links = (path for path, entry in task.items() if entry.kind == "link" and path not in gone)
    for link in links:
        try:
            target = trees.follow(task, link)
        except TaskError:
            continue  # it leads to nothing of ours
        gone = {path for path in gone if not environments.is_within(path, target)}
    return gone - {parent for path in task.keys() - gone for parent in trees.parents(path)}


def _free_folder(files: Tree) -> str:
    names = (f"{SETUP_FILES}/copy-{number}" for number in range(1, len(files) + 2))
    return next(name for name in names if name not in files)


def _with_workdir(
    files: Tree, config: configs.Config, recipe: Recipe | None, *, rebuilt: bool
) -> tuple[Tree, str | None]:
    """Many graders refuse to run in /."""
    final = recipe.dockerfile.final if recipe else None
    if (config.environment.workdir or (final and final.workdir)) != "/":
        return files, None
    privileged = is_root(config.agent.user) and is_root(final.user if final else None)
    workdir = WORKDIR if privileged else "/tmp"
    # In the Dockerfile every runner makes the folder, but it would also move a relative ENTRYPOINT.
    if final and rebuilt and not final.entrypoint and not config.environment.workdir:
        source = trees.read(files, _DOCKERFILE, dockerfile.MAX_BYTES) or b""
        edited = edits.edit_lines(source, _DOCKERFILE, add=[f"WORKDIR {workdir}"])
        if dockerfile.parse(edited, _DOCKERFILE).final.workdir == workdir:  # not after an open continuation
            return trees.rewritten(files, _DOCKERFILE, edited), workdir
    return _with_key(files, "workdir", workdir), workdir


def _with_key(files: Tree, key: str, value: str | None) -> Tree:
    data = trees.read(files, configs.FILE, configs.MAX_BYTES) or b""
    return trees.rewritten(files, configs.FILE, edits.set_key(data, "environment", key, value))
