"""What a model is asked, and how a script is taken from its reply. Scripts are parsed here, never run."""

import itertools
import re
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from rollyard.util import process
from rollyard.util.errors import RollyardError

SYSTEM_PROMPT = """\
You write the reference solution of a task for a Linux container. The next message is the whole task.

Your script will be run once, by bash, in the task's working directory. Nobody will see its output or answer \
a prompt, and you cannot look at the container first, so have the script inspect whatever it needs. The \
network may be off: prefer tools that the task names or that any image has. Do the work for real, and leave \
any service that the task asks for running in the background.

Reply with exactly one ```bash code block that holds the whole script and starts with #!/bin/bash."""

_FENCE = re.compile(r"( {0,3})(`{3,}|~{3,})[ \t]*([^\s`]*)[^`]*")
_SHELLS = ("", "bash", "sh", "shell", "shellscript")
_OUTPUT = ("text", "txt", "plaintext", "console", "output", "log")
_DATA = ("", "json", "csv", "yaml")
_SHOWS = re.compile(r"output|print|result|example|looks? like|will (contain|hold)", re.IGNORECASE)
_ALTERNATIVE = re.compile(r"alternativ|instead|^\W*or\b|option \w\b|corrected", re.IGNORECASE)
_STARTS_SCRIPT = re.compile(
    r"(?:chmod \+x \S+ && )?(?:chmod \+x |(?:ba)?sh |\./)(?:\S*/)?((?:solve|solution|script)\.sh).*"
)
_THOUGHTS = re.compile(r"\A\s*<think>.*?(</think>|\Z)|\A.*?^</think>$", re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"[A-Z][a-z'\u2019]*[\s,.:!]")  # bash would parse "I cannot do that" as a command
_MAX_FENCES = 100
_PARSE_TIMEOUT = 60


class NoScript(RollyardError):
    """This request gave nothing usable. Another may."""


class _CodeBlock(NamedTuple):
    text: str
    error: str | None = None  # what bash says of it
    language: str = "bash"
    lead: str = ""  # the line of prose before it


def find_bash() -> str:
    """The path of bash."""
    bash = shutil.which("bash")
    if bash is None:
        raise RollyardError("bash is not on PATH, and it checks each script's syntax: install it")
    return bash


def extract(reply: str, bash: str, warnings: list[str]) -> str:
    """The reply's script. A block that may be a part of the solution is joined or refused, never left out."""
    text = _THOUGHTS.sub("", reply.replace("\r\n", "\n"), count=1).strip()
    if not text:
        raise NoScript("the reply is empty")
    lines = text.split("\n")
    if text.startswith("#!") or not (_SENTENCE.match(text) or any(map(_FENCE.fullmatch, lines))):
        blocks = [_parsed(text, bash)]
    else:
        blocks = list(_blocks(lines, bash))
    if not any(block.language in _SHELLS for block in blocks):
        raise NoScript(f"the reply holds no bash code block: {text[:200]}")
    script = _joined(
        [block for block in blocks if len(blocks) == 1 or not _is_aside(block, blocks)], warnings
    )
    if not _commands(script):
        raise NoScript("the script is empty")
    return script if script.startswith("#!") else f"#!/bin/bash\n{script}"


def _is_aside(block: _CodeBlock, blocks: list[_CodeBlock]) -> bool:
    """Whether it only shows output, how to start the script, or an excerpt of it."""
    others = [each.text for each in blocks if each is not block]
    if block.language in _OUTPUT or (block.language in _DATA and _SHOWS.search(block.lead)):
        return True
    if any(other.startswith("#!") and f"\n{block.text}" in other for other in others):
        return True
    started = [_STARTS_SCRIPT.fullmatch(line) for line in _commands(block.text)]
    return all(match and not any(match[1] in other for other in others) for match in started)


def _joined(parts: list[_CodeBlock], warnings: list[str]) -> str:
    for part in parts:
        if part.language not in _SHELLS:
            raise NoScript(f"the reply has a {part.language[:20]} block beside its script, which may need it")
        if part.error:
            raise NoScript(f"the script is not valid bash: {part.error}")
    for before, after in itertools.pairwise(parts):
        ends = re.search(r"^exit\b", before.text, re.MULTILINE)
        if ends or after.text.startswith("#!") or _ALTERNATIVE.search(after.lead):
            raise NoScript(f"the reply has {len(parts)} code blocks, which are not steps of one script")
    if len(parts) > 1:
        warnings.append(f"the reply's {len(parts)} code blocks were joined into one script")
    return "\n".join(part.text for part in parts)


def _commands(script: str) -> list[str]:
    return [line.strip() for line in script.split("\n") if line.strip()[:1] not in ("", "#")]


def _blocks(lines: list[str], bash: str) -> Iterator[_CodeBlock]:
    """The fenced blocks. A script may write Markdown, so it ends at the first fence where it parses."""
    fences = [(number, match) for number, line in enumerate(lines) if (match := _FENCE.fullmatch(line))]
    if len(fences) > _MAX_FENCES:
        raise NoScript(f"the reply has more than {_MAX_FENCES} code fences")
    done = -1
    for start, opening in fences:
        if start <= done:
            continue
        indent, marks, language = opening.groups()
        ends = [end for end, fence in fences if end > start and fence[2].startswith(marks) and not fence[3]]
        ends = ends or [len(lines)]
        lead = next((line for line in reversed(lines[done + 1 : start]) if line.strip()), "")[-500:]
        texts = ("\n".join(line.removeprefix(indent) for line in lines[start + 1 : end]) for end in ends)
        tried = []
        for text in texts:
            tried.append(_parsed(text, bash) if language.lower() in _SHELLS else _CodeBlock(f"{text}\n"))
            if tried[-1].error is None:
                break
        chosen = 0 if tried[-1].error else len(tried) - 1
        done = ends[chosen]
        yield tried[chosen]._replace(language=language.lower(), lead=lead)


def _parsed(text: str, bash: str) -> _CodeBlock:
    script = text.strip() + "\n"
    if "\0" in script:
        return _CodeBlock(script, "it holds a NUL character")
    # extglob, because -n does not run the `shopt` that would turn it on.
    command = [bash, "-n", "-O", "extglob"]
    check = process.run(command, seconds=_PARSE_TIMEOUT, stdin=script.encode(), env={})
    # An unclosed here-document is only a warning, so any complaint counts.
    complaint = check.stderr.partition("\n")[0].removeprefix(f"{bash}: ")
    return _CodeBlock(script, complaint[:300] or ("bash cannot parse it" if check.code != 0 else None))
