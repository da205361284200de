"""Which COPY lines can leave a Dockerfile without changing what the agent finds."""

import posixpath
import stat
from collections.abc import Sequence
from dataclasses import dataclass

from rollyard.tasks import archives, bundles
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import patterns
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.dockerfile.parser import Instruction
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor.environments import MOUNTED, is_root, is_within
from rollyard.tasks.placements import SETUP_FILES, is_octal
from rollyard.tasks.tree import Tree, TreeEntry

# The container runtime mounts or reads these before the runner starts.
_RUNTIME = (
    "/proc",
    "/sys",
    "/dev",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/etc/passwd",
    "/etc/group",
)


class CannotMove(Exception):
    """Why a COPY must stay."""


@dataclass(frozen=True)
class Move:
    """One COPY: either a single file, or `data` to merge into the folder `destination`."""

    instruction: Instruction
    sources: list[str]
    destination: str
    data: Tree
    single: str | None  # the file's name in `data`
    chown: str | None
    chmod: str | None

    def written(self) -> list[str]:
        """Every path that it may write. Whether a destination is a folder can depend on the image."""
        inside = [posixpath.join(self.destination, path) for path in self.data]
        return [self.destination, *inside]


def movable(build: BuildContext) -> tuple[list[Move], str | None]:
    """The last COPY lines, in order, and why the one before them stays.

    Placed files arrive after everything that remains, so the search runs backwards and ends at the first
    line that touches the file system and cannot move.
    """
    stage = build.dockerfile.last_stage()
    moves: list[Move] = []
    reason = None
    for index in reversed(range(len(stage))):
        instruction = stage[index]
        if instruction.keyword not in ("COPY", "ADD", "RUN"):
            continue
        if not _takes_from_context(instruction):
            if earlier := next(filter(_takes_from_context, reversed(stage[:index])), None):
                verb = "use" if instruction.keyword == "RUN" else "overwrite"
                later = f"the {instruction.keyword} on line {instruction.lines.start + 1}"
                reason = _because(earlier, f"{later} may {verb} its files")
            break
        try:
            move = _move(build, instruction)
            _check_destination(move, stage[index + 1 :])
        except (CannotMove, TaskError) as why:
            reason = _because(instruction, str(why))
            break
        moves.insert(0, move)
    return moves, reason


def _because(instruction: Instruction, why: str) -> str:
    return f"line {instruction.lines.start + 1}, `{str(instruction)[:100]}`: {why}"


def _takes_from_context(instruction: Instruction) -> bool:
    inline = instruction.heredocs or "from" in dict(instruction.flags)
    return instruction.keyword in ("COPY", "ADD") and not inline


def _move(build: BuildContext, instruction: Instruction) -> Move:
    state = instruction.before
    flags = {name: state.expand(value) for name, value in instruction.flags}
    arguments = [each for each in instruction.arguments() if each]
    if instruction.keyword == "ADD":
        raise CannotMove("ADD may download or unpack; write COPY if it does neither")
    if unknown := sorted(set(flags) - {"chown", "chmod"}):
        raise CannotMove(f"--{unknown[0]} is not reproduced")
    if dict(build.dockerfile.directives).get("escape", "\\") != "\\":
        raise CannotMove("the Dockerfile changes the escape character")
    if len(arguments) < len(instruction.arguments()) or not all(flags.values()):
        raise CannotMove("it uses a variable or quoting whose value the Dockerfile does not show")
    if len(arguments) < 2:
        raise CannotMove("it needs a source and a destination")
    if (chmod := flags.get("chmod")) and not is_octal(chmod):
        raise CannotMove("only an octal --chmod is reproduced")
    *patterns_given, given = arguments
    destination = state.absolute(given)
    if destination is None:
        raise CannotMove("its destination is relative, and only the base image knows the working directory")
    into_folder = posixpath.basename(given) in ("", ".")
    sources = [path for source in patterns_given for path in _sources(build, source)]
    if max(len(sources), len(patterns_given)) > 1 and not into_folder:
        raise CannotMove("it has several sources, so its destination must end with /")
    data = _merge(build.files, sources)
    is_file = len(sources) == 1 and build.files.get(sources[0], trees.FOLDER).kind == "file"
    if (into_folder or not is_file) and destination != "/":
        destination += "/"
    single = posixpath.basename(sources[0]) if is_file else None
    return Move(instruction, sources, destination, data, single, flags.get("chown"), chmod)


def _sources(build: BuildContext, source: str) -> list[str]:
    found = build.matches(source)
    if found is None:
        raise CannotMove(f"{source} is, or lies behind, a symbolic link")
    if ".." in source.split("/") or "**" in source:
        raise CannotMove(f"builders differ on what {source} means")
    if not found and (patterns.is_wild(source) or not source.endswith("/")):
        raise CannotMove(f"nothing in environment/ matches {source}")
    return found  # a missing `files/` was empty: Git and many archivers drop empty folders


def _merge(context: Tree, sources: list[str]) -> Tree:
    """Of a folder COPY takes the contents, and of a file the name."""
    data: Tree = {}
    for source in sources:
        entry = context.get(source, trees.FOLDER)
        brought = (
            trees.below(context, source) if entry.kind == "folder" else {posixpath.basename(source): entry}
        )
        for path, each in brought.items():
            _check_entry(path, each)
            if path in data and (
                data[path].kind != each.kind or (each.kind == "folder" and data[path] != each)
            ):
                raise CannotMove(f"two of its sources disagree on what {path} is")
            data[path] = each
    return data


def _check_entry(path: str, entry: TreeEntry) -> None:
    archives.safe_path(f"{SETUP_FILES}/copy-000/{path}")
    if entry.kind == "special":
        raise CannotMove(f"{path} is not a regular file")
    if entry.kind == "link" and not archives.link_stays_inside(path, entry.target):
        raise CannotMove(f"{path} is a link that leads out of the copied files")
    if entry.mode != bundles.safe_mode(entry.kind, entry.mode):
        raise CannotMove(f"a bundle cannot keep the mode of {path}, {stat.filemode(entry.mode)[1:]}")


def _check_destination(move: Move, later: Sequence[Instruction]) -> None:
    for path in move.written():
        if reserved := next((each for each in (*MOUNTED, *_RUNTIME) if is_within(path, each)), None):
            raise CannotMove(f"the pod itself provides {reserved}")
    # A later WORKDIR stays behind and would make, with its own owner and mode, a folder that COPY made.
    before = move.instruction.before
    for instruction in (each for each in later if each.keyword in ("WORKDIR", "VOLUME")):
        state = instruction.before
        folder = state.absolute(state.expand(instruction.value)) if instruction.keyword == "WORKDIR" else None
        if folder and (any(is_within(made, folder) for made in before.folders) or not _share(folder, move)):
            continue
        links = [move.destination + path for path, entry in move.data.items() if entry.kind == "link"]
        has_links = any(not folder or is_within(folder, link) for link in links)
        if move.chown or move.chmod or has_links or not is_root(state.user) or (move.single and not folder):
            where = f"the {instruction.keyword} on line {instruction.lines.start + 1}"
            raise CannotMove(f"{where} would make its folder first, and differently")


def _share(folder: str, move: Move) -> bool:
    top = "/".join(folder.split("/")[:2])
    return folder != "/" and any(is_within(path, top) for path in move.written())
