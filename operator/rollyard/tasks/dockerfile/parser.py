"""A Dockerfile's instructions, each with what is known of the image at that point."""

import io
import json
import posixpath
import re
from collections import ChainMap
from dataclasses import dataclass, field, replace

from dockerfile_parse import DockerfileParser

from rollyard.formats.task import Healthcheck
from rollyard.tasks import text
from rollyard.tasks.dockerfile.expand import MAX_LENGTH, expand_word, split_words
from rollyard.tasks.dockerfile.health import read_healthcheck
from rollyard.tasks.errors import TaskError

MAX_BYTES = 1 << 20
MAX_INSTRUCTIONS = 2000
MAX_LINES = 20_000
MAX_VARIABLES = 500
MAX_COPY_WORDS = 10_000
_KEYWORDS = frozenset(
    {"FROM", "RUN", "COPY", "ADD", "ENV", "ARG", "WORKDIR", "USER", "SHELL", "ENTRYPOINT", "CMD", "VOLUME"}
    | {"LABEL", "MAINTAINER", "EXPOSE", "ONBUILD", "STOPSIGNAL", "HEALTHCHECK"}
)
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([^<"'\s]+)\2""")
_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(.*)", re.IGNORECASE)
_FLAG = re.compile(r"--([\w-]+)(?:=(\S*))?\s+")
# Official images that set no WORKDIR. Any other base may, and only a registry could tell.
_ROOTED = re.compile(
    r"((docker\.io|mirror\.gcr\.io|public\.ecr\.aws/docker)/)?(library/)?"
    r"(scratch|busybox|alpine|debian|ubuntu|fedora|python|node|ruby|rust|gcc|buildpack-deps)([:@].*)?"
)


@dataclass(frozen=True)
class ImageState:
    """What the instructions so far have set. None stands for what the base image decides."""

    workdir: str | None = None
    folders: tuple[str, ...] = ()  # made by WORKDIR so far
    user: str | None = None
    entrypoint: tuple[str, ...] | None = None
    healthcheck: Healthcheck | None = None
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    env: dict[str, str | None] = field(default_factory=dict)
    args: dict[str, str | None] = field(default_factory=dict)

    def expand(self, word: str) -> str | None:
        return expand_word(word, ChainMap(self.env, self.args)) if set(word) & set("$'\"\\") else word

    def absolute(self, path: str | None) -> str | None:
        if path is None or not (path.startswith("/") or self.workdir):
            return None
        joined = "/" + posixpath.normpath(posixpath.join(self.workdir or "/", path)).lstrip("/")
        return joined if len(joined) <= MAX_LENGTH else None


@dataclass(frozen=True)
class Instruction:
    """One instruction, with what is known of the image before it."""

    keyword: str
    flags: tuple[tuple[str, str], ...]
    value: str  # after the flags, with continued lines joined
    heredocs: str
    lines: range  # from 0
    before: ImageState

    def __str__(self) -> str:
        return " ".join([self.keyword, *(f"--{name}={value}" for name, value in self.flags), self.value])

    def words(self) -> list[str]:
        """Of COPY and ADD, which split at every space, quoted or not."""
        return _json_list(self.value) or self.value.split()

    def arguments(self) -> list[str | None]:
        """`words`, expanded. None stands for one that the base image decides."""
        return [self.before.expand(word) for word in self.words()]


@dataclass(frozen=True)
class Dockerfile:
    """A parsed Dockerfile."""

    instructions: tuple[Instruction, ...]
    directives: tuple[tuple[str, str], ...]
    final: ImageState

    def last_stage(self) -> tuple[Instruction, ...]:
        start = max(index for index, each in enumerate(self.instructions) if each.keyword == "FROM")
        return self.instructions[start + 1 :]

    def canonical(self) -> list[str]:
        """What decides the image: no comments, blank lines or line endings."""
        directives = [f"# {name}={value}" for name, value in self.directives]
        return directives + [f"{each}{each.heredocs}" for each in self.instructions]


def parse(data: bytes, name: str) -> Dockerfile:
    """Raises TaskError, which calls the file `name`."""
    lines = text.plain(data, name).split("\n")
    if len(lines) > MAX_LINES:
        raise TaskError(f"{name} has more than {MAX_LINES:,} lines, the limit")
    directives = _directives(lines)
    masked, heredocs = _mask(lines, dict(directives).get("escape", "\\"), name)
    structure = DockerfileParser(fileobj=io.BytesIO("\n".join(masked).encode())).structure
    parsed = [each for each in structure if each["instruction"] != "COMMENT"]
    if len(parsed) > MAX_INSTRUCTIONS:
        raise TaskError(f"{name} has more than {MAX_INSTRUCTIONS:,} instructions, the limit")
    instructions: list[Instruction] = []
    state, outer, stage = ImageState(), None, ""
    stages: dict[str, ImageState] = {}
    for each in parsed:
        if each["instruction"] not in _KEYWORDS:
            raise TaskError(
                f"{name} line {each['startline'] + 1}: {each['instruction'][:40]} is not an instruction"
            )
        value, flags = each["value"].strip(), []
        if _NOT_TEXT.search("".join([value, *(_json_list(value[value.find("[") :]) or [])])):
            raise TaskError(f"{name} line {each['startline'] + 1} holds a NUL or half a character: remove it")
        start = 0
        while match := _FLAG.match(value, start):
            flags.append((match[1], match[2] or ""))
            start = match.end()
        value = value[start:]
        body = heredocs.get(each["endline"], [])
        span = range(each["startline"], each["endline"] + 1 + len(body))
        instruction = Instruction(
            each["instruction"], tuple(flags), value, "\n".join(["", *body]), span, state
        )
        instructions.append(instruction)
        if instruction.keyword == "FROM" and value:
            outer = outer or state
            stages[stage] = state
            base, *rest = value.split()
            base, stage = outer.expand(base) or "?", rest[-1].lower() if rest else ""
            state = stages.get(base.lower()) or ImageState(workdir="/" if _ROOTED.fullmatch(base) else None)
        else:
            state = _apply(state, instruction, outer or ImageState())
        if len(state.env) + len(state.args) > MAX_VARIABLES:
            raise TaskError(f"{name} sets more than {MAX_VARIABLES} variables, the limit")
    if sum(len(each.words()) for each in instructions if each.keyword in ("COPY", "ADD")) > MAX_COPY_WORDS:
        raise TaskError(f"{name} names more than {MAX_COPY_WORDS:,} paths in COPY and ADD, the limit")
    if outer is None:
        raise TaskError(f"{name} has no FROM line")
    return Dockerfile(tuple(instructions), directives, state)


def _directives(lines: list[str]) -> tuple[tuple[str, str], ...]:
    found = []
    for line in lines:
        if len(line) > 1000 or not (match := _DIRECTIVE.fullmatch(line.rstrip())):
            break
        found.append((match[1].lower(), match[2]))
    return tuple(found)


def _mask(lines: list[str], escape: str, name: str) -> tuple[list[str], dict[int, list[str]]]:
    """Turns into comments what the library misreads: here-documents, and blank lines in a continuation."""
    masked: list[str] = []
    heredocs: dict[int, list[str]] = {}
    pending: list[str] = []
    while len(masked) < len(lines):
        line = lines[len(masked)].rstrip()
        masked.append(line or "#")
        if not line or line.lstrip().startswith("#"):
            continue
        if not pending and len(line.split()) == 1:  # the library skips a keyword with no space after it
            masked[-1] = f"{line.removesuffix(escape)} {escape * line.endswith(escape)}"
        pending.append(line.removesuffix(escape))
        if line.endswith(escape):
            continue
        start = end = len(masked)
        for strips_tabs, marker in _markers("".join(pending)):
            while end < len(lines) and (lines[end].lstrip("\t") if strips_tabs else lines[end]) != marker:
                end += 1
            if end == len(lines):
                raise TaskError(f"{name} line {start}: the here-document {marker} never ends")
            end += 1
        heredocs[start - 1] = lines[start:end]
        masked += ["#"] * (end - start)
        pending = []
    if _markers("".join(pending)):
        raise TaskError(f"{name} ends before its last here-document begins")
    return [*masked, "", ""], heredocs  # a blank line ends a continuation that the file leaves open


def _markers(line: str) -> list[tuple[bool, str]]:
    if "<<" not in line or line.split()[0].upper() not in ("RUN", "COPY", "ADD", "ONBUILD"):
        return []
    matches = (
        _HEREDOC.fullmatch(word) for word in split_words(re.sub(r"<<(-?)\s+(?=['\"A-Za-z])", r"<<\1", line))
    )
    return [(bool(match[1]), match[3]) for match in matches if match]


def _apply(state: ImageState, instruction: Instruction, outer: ImageState) -> ImageState:
    value = instruction.value
    match instruction.keyword:
        case "WORKDIR":
            workdir = state.absolute(state.expand(value))
            return replace(
                state, workdir=workdir, folders=(*state.folders, workdir) if workdir else state.folders
            )
        case "USER":
            return replace(state, user=state.expand(value))
        case "SHELL":
            return replace(state, shell=tuple(_json_list(value) or state.shell))
        case "ENTRYPOINT":
            listed = _json_list(value)
            return replace(state, entrypoint=(*state.shell, value) if listed is None else tuple(listed))
        case "HEALTHCHECK":
            command = value[3:].strip() if value[:3].upper() == "CMD" else ""  # or else it is NONE
            flags = dict(instruction.flags)
            check = read_healthcheck(flags, _json_list(command) or command) if command else None
            return replace(state, healthcheck=check)
        case "ENV" if value and "=" not in value.split()[0]:
            key, *rest = value.split(maxsplit=1)
            return replace(state, env={**state.env, key: state.expand("".join(rest))})
        case "ENV":
            pairs = [word.partition("=") for word in split_words(value)]
            return replace(state, env={**state.env, **{key: state.expand(each) for key, _, each in pairs}})
        case "ARG":
            known = {**outer.args, **state.args}
            pairs = [word.partition("=") for word in split_words(value)]
            args = {key: state.expand(each) if given else known.get(key) for key, given, each in pairs}
            return replace(state, args={**state.args, **args})
    return state


def _json_list(value: str) -> list[str] | None:
    try:
        parsed = json.loads(value) if value.startswith("[") else None
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, list) and all(isinstance(each, str) for each in parsed) else None
