"""One task before and after, as a pure function of its files."""

from dataclasses import dataclass

from rollyard.curate.patch import compose, copies, preamble, workdirs
from rollyard.curate.patch.copies import Move
from rollyard.formats import codec
from rollyard.tasks import bundles, contents, text
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import build_context, parser
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.errors import TaskError, Unsupported
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import edits, environments, features, steps
from rollyard.tasks.harbor.environments import Definition, is_root
from rollyard.tasks.placements import PLACEMENTS, SETUP_FILES, Place, Placements, read_placements
from rollyard.tasks.task import read_config
from rollyard.tasks.tree import Tree

_DOCKERFILE = f"environment/{build_context.FILE}"
_MAX_MOVES = 200


@dataclass(frozen=True)
class Rewritten:
    """A patched task."""

    files: Tree
    moved: int  # COPY lines
    workdir: str | None  # the one that it was given
    reason: str | None  # why some or all of its data stays in the image
    before: list[Definition]
    after: list[Definition]
    warning: str | None = None


def rewrite(task: Tree, *, with_preamble: bool = False) -> Rewritten:
    """Moves what data can move out of the image. Patching the result again changes nothing."""
    config, _ = read_config(task)
    try:
        before = environments.definitions(config, task)
    except Unsupported as error:
        return Rewritten(task, 0, None, str(error), [], [])
    if needs := features.unsupported(config, task):
        return Rewritten(task, 0, None, str(Unsupported(needs)), before, before)
    steps.instructions(config, task)
    files, build = task, before[0].build
    moves: list[Move] = []
    reason = warning = None
    project = before[0].project
    workdir = (
        None if project and compose.sets_up_main(project, task) else workdirs.needed(task, config, build)
    )
    if build:
        contents.refuse_pointers(build.used)  # in the copy, `git lfs pull` could no longer mend it
        user = build.dockerfile.final.user if config.agent.user is None else config.agent.user
        moves, reason = copies.movable(build)
        try:
            if moves and project:
                compose.check_moves(project, task, moves)
            if moves and with_preamble:
                _check_preamble(build, moves, user)
            files = _moved(task, build, moves, workdir) if moves else task
        except (copies.CannotMove, TaskError) as why:
            moves, reason = [], str(why)
    if moves and project and not compose.reads_the_same(task, files):
        files, moves, reason = task, [], "its compose file reads the same files"
    if moves and config.environment.docker_image:
        files = _with_key(files, "docker_image", None)
    if workdir:
        files = _with_workdir(files, config, build, workdir, rebuilt=bool(moves) or not before[0].named)
        warning = workdirs.left_behind(build, moves, workdir) if build else None
    if with_preamble:
        files = preamble.prepend(files, read_placements(files), steps.first_instruction(config))
    after = before if files is task else environments.definitions(read_config(files)[0], files)
    return Rewritten(files, len(moves), workdir, reason, before, after, warning)


def _check_preamble(build: BuildContext, moves: list[Move], user: str | int | None) -> None:
    """With the note, it is the agent who copies the files, and only once it has started."""
    if build.dockerfile.final.entrypoint:
        raise copies.CannotMove("ENTRYPOINT would start before the agent has followed the set-up note")
    if not is_root(user) or any(move.chown for move in moves):
        raise copies.CannotMove("an agent that follows the set-up note could not give the files their owners")
    if any(move.chmod for move in moves):
        raise copies.CannotMove("the set-up note would not apply --chmod")


def _moved(task: Tree, build: BuildContext, moves: list[Move], workdir: str | None) -> Tree:
    earlier = read_placements(task)
    text.refuse_foreign(task, PLACEMENTS, Placements)
    if any(task[path].kind == "link" for path in ("environment", _DOCKERFILE, SETUP_FILES) if path in task):
        raise copies.CannotMove("its environment/, Dockerfile or setup_files/ is a symbolic link")
    if any(place.source == SETUP_FILES for place in earlier):
        raise copies.CannotMove("it was patched before and has a new COPY: patch the original task")
    if len(moves) > _MAX_MOVES:
        raise copies.CannotMove(f"it has more than {_MAX_MOVES} COPY lines to move, the limit")
    drop = {number for move in moves for number in move.instruction.lines}
    files = trees.rewritten(task, _DOCKERFILE, edits.edit_lines(build.source, _DOCKERFILE, drop=drop))
    remaining = build_context.read(files, "environment")
    if remaining is None or build_context.FILE in remaining.used:
        raise copies.CannotMove("another line may read the whole context, which holds the Dockerfile itself")

    gone = _no_longer_read(task, build.used.keys() - remaining.used.keys())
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
        if workdir and workdirs.follows(build, move.instruction):
            destination = workdir + move.destination
            places.append(Place(source=source, destination=destination, chown=move.chown, chmod=move.chmod))
    if places:
        listed = codec.encode(Placements(placements=places + earlier), pretty=True)
        files[PLACEMENTS] = trees.file(listed)
    bundles.check(contents.folder(files, SETUP_FILES))
    return files


def _no_longer_read(task: Tree, unused: set[str]) -> set[str]:
    """A file stays if it defines the build or a link leads to it, and a folder if anything in it stays."""
    gone = {f"environment/{path}" for path in unused - {build_context.FILE, *build_context.IGNORE_FILES}}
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
    files: Tree, config: configs.TaskConfig, build: BuildContext | None, workdir: str, *, rebuilt: bool
) -> Tree:
    final = build.dockerfile.final if build else None
    # In the Dockerfile every runner makes the folder, but it would also move a relative ENTRYPOINT.
    if final and rebuilt and not final.entrypoint and not config.environment.workdir:
        source = trees.read(files, _DOCKERFILE, parser.MAX_BYTES) or b""
        edited = edits.edit_lines(source, _DOCKERFILE, add=[f"WORKDIR {workdir}"])
        if parser.parse(edited, _DOCKERFILE).final.workdir == workdir:  # not after an open continuation
            return trees.rewritten(files, _DOCKERFILE, edited)
    return _with_key(files, "workdir", workdir)


def _with_key(files: Tree, key: str, value: str | None) -> Tree:
    data = trees.read(files, configs.FILE, configs.MAX_BYTES) or b""
    return trees.rewritten(files, configs.FILE, edits.set_key(data, "environment", key, value))
