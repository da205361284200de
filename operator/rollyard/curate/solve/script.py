"""What a model is asked, and how a script is taken from its reply. Scripts are parsed here, never run."""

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
_THOUGHTS = re.compile(r"\A\s*<think>.*?(</think>|\Z)|\A.*?^</think>$", re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"[A-Z][a-z'\u2019]*[\s,.:!]")  # bash would parse "I cannot do that" as a command
_MAX_FENCES = 100
_PARSE_TIMEOUT = 60


class NoScript(RollyardError):
    """This request gave nothing usable. Another may."""


class _CodeBlock(NamedTuple):
    text: str
    error: str | None


def find_bash() -> str:
    """The path of bash."""
    bash = shutil.which("bash")
    if bash is None:
        raise RollyardError("bash is not on PATH, and it checks each script's syntax: install it")
    return bash


def extract(reply: str, bash: str) -> str:
    """Of several blocks, the answer is the last with a shebang, or else the longest."""
    text = _THOUGHTS.sub("", reply.replace("\r\n", "\n"), count=1).strip()
    if not text:
        raise NoScript("the reply is empty")
    lines = text.split("\n")
    if text.startswith("#!") or not (_SENTENCE.match(text) or any(map(_FENCE.fullmatch, lines))):
        blocks = [_parsed(text, bash)]
    else:
        blocks = list(_blocks(lines, bash))
    if not blocks:
        raise NoScript(f"the reply holds no bash code block: {text[:200]}")
    whole = [block for block in blocks if block.text.startswith("#!")]
    script, error = whole[-1] if whole else max(blocks, key=lambda block: len(block.text))
    if error:
        raise NoScript(f"the script is not valid bash: {error}")
    if all(line.strip()[:1] in ("", "#") for line in script.split("\n")):
        raise NoScript("the script is empty")
    return script if whole else f"#!/bin/bash\n{script}"


def _blocks(lines: list[str], bash: str) -> Iterator[_CodeBlock]:
    """A script may write Markdown, so its block ends at the first fence before which it parses."""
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
        done = ends[0]
        if language.lower() not in _SHELLS:
            continue
        failures = []
        for end in ends:
            block = _parsed("\n".join(line.removeprefix(indent) for line in lines[start + 1 : end]), bash)
            if block.error is None:
                done = end
                yield block
                break
            failures.append(block)
        else:
            yield failures[0]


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
