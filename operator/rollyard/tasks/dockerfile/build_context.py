"""What an image is built from: a Dockerfile, and the part of its context that it reads."""

import posixpath
import re
from dataclasses import dataclass, replace
from functools import cached_property

from rollyard.tasks import archives, scripts, text, wildcards
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import parser, patterns
from rollyard.tasks.dockerfile.parser import Dockerfile, Instruction
from rollyard.tasks.images import Inherited
from rollyard.tasks.tree import Tree

FILE = "Dockerfile"
IGNORE_FILES = ("Dockerfile.dockerignore", ".dockerignore")  # the first that exists counts
_PLAIN_FLAGS = {"chown", "chmod", "link", "checksum"}
_OWN_TAG = re.compile(r":env-[0-9a-f]{24}(-[0-9a-f]{8})?$")


@dataclass(frozen=True)
class BuildContext:
    """A Dockerfile with the files beside it."""

    source: bytes
    dockerfile: Dockerfile
    files: Tree  # without what .dockerignore hides

    @cached_property
    def used(self) -> Tree:
        """When in doubt, everything: two images that differ must never get one digest."""
        roots: set[str] = set()
        for instruction in self.dockerfile.instructions:
            read = self._reads(instruction)
            if read is None or "" in read:
                return self.files
            roots.update(read)
        inside = (path for path in self.files if not roots.isdisjoint((path, *trees.parents(path))))
        return trees.pick(self.files, inside)

    @cached_property
    def digest(self) -> str:
        """Leaves out the group's write bit, which depends on the umask of whoever checked the task out."""
        used = {path: replace(entry, mode=entry.mode & ~0o020) for path, entry in self.used.items()}
        steps = trees.file("\0".join(self.dockerfile.canonical()).encode())
        return trees.digest({FILE: steps, **trees.under("context", used)})

    @property
    def tag(self) -> str:
        return f"env-{self.digest.removeprefix('sha256:')[:24]}"

    def outdates(self, image: str) -> bool:
        """Whether `tasks build` made this image from an earlier state of the recipe."""
        return is_built(image) and f":{self.tag}" not in image

    @property
    def declared(self) -> Inherited:
        final = self.dockerfile.final
        return Inherited(user=final.user, entrypoint=list(final.entrypoint or ()))

    def empty_folders(self) -> Tree:
        """Sources such as `files/` that are missing, because Git and many archivers drop an empty folder."""
        copies = (each for each in self.dockerfile.instructions if each.keyword == "COPY")
        sources = (
            each for copy in copies if "from" not in dict(copy.flags) for each in copy.arguments()[:-1]
        )
        paths = [patterns.clean(each) for each in sources if each and each.endswith("/")]
        missing = [path for path in paths if not patterns.is_wild(path) and self.matches(path) == []]
        return {each: trees.FOLDER for path in missing for each in (*trees.parents(path), path)}

    def matches(self, source: str) -> list[str] | None:
        """The paths that a COPY source names, or None if a link is on the way or it is absurdly long."""
        path = patterns.clean(source)
        if len(path) > archives.MAX_PATH_BYTES or path.count("/") > trees.MAX_DEPTH:
            return None
        if patterns.is_wild(path):
            found = patterns.glob(self.files, path)
            passed = [each for part in trees.parents(path) for each in patterns.glob(self.files, part)]
        else:
            found = [path] if path in self.files or not path else []
            passed = trees.parents(path)
        linked = any(each in self.files and self.files[each].kind == "link" for each in found + passed)
        return None if linked else found

    def _reads(self, instruction: Instruction) -> list[str] | None:
        flags = dict(instruction.flags)
        if instruction.keyword == "ONBUILD":
            return None
        if instruction.keyword == "RUN":
            mounts = [value for name, value in instruction.flags if name == "mount"]
            elsewhere = re.compile(r"(^|,)(from=|type=(cache|tmpfs|secret|ssh))")
            return [] if all(map(elsewhere.search, mounts)) else None
        if instruction.keyword not in ("COPY", "ADD") or "from" in flags:
            return []
        read: list[str] = []
        for source in instruction.arguments()[:-1]:
            found = None if source is None or set(flags) - _PLAIN_FLAGS else self.matches(source)
            if found is None:
                return None
            read += found
        return read


def is_built(image: str) -> bool:
    """Whether `tasks build` named it."""
    return bool(_OWN_TAG.search(image))


def read(
    task: Tree, folder: str, path: str | None = None, source: bytes | None = None
) -> BuildContext | None:
    """A folder of a task, with its Dockerfile, or the one at `path`, or `source`. None if there is none."""
    path = path or f"{folder}/{FILE}"
    source = source or trees.read(task, path, parser.MAX_BYTES)
    if source is None:
        return None
    context = trees.below(task, trees.follow(task, folder))
    for name in (f"{path}.dockerignore", posixpath.join(folder, ".dockerignore")):
        if (rules := trees.read(task, name, wildcards.MAX_IGNORE_BYTES)) is not None:
            context = patterns.without_ignored(context, text.plain(rules, name))
            break
    return BuildContext(source, parser.parse(source, path), scripts.mended(task, folder, context))
