"""What a task's script says about itself: its interpreter, and the reports that it has test runners write."""

import os
import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

HEAD_BYTES = 256 << 10

_SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")
# Options whose value is a file that the runner writes at its end, whether or not the tests pass.
_REPORT_OPTIONS = (
    *("--ctrf", "--junitxml", "--junit-xml", "--json-report-file", "--report-log", "--html"),  # pytest
    *("--outputFile", "--outputFile.json", "--outputFile.junit"),  # jest, vitest
    *("--test-reporter-destination", "--junitfile", "--jsonfile"),  # node, gotestsum
    *("--output-junit", "--log-junit", "--gtest_output"),  # ctest, PHPUnit, GoogleTest
)
_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"';&|<>()])+"""
_REPORT = re.compile(rf"""(?<![\w-])({"|".join(map(re.escape, _REPORT_OPTIONS))})(?:=|[ \t]+)({_WORD})""")
_ASSIGNMENT = re.compile(rf"(?:export |readonly |local )?\s*([A-Za-z_]\w*)=({_WORD})")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})")
_REMOVAL = re.compile(r"(?<![\w-])(?:rm|mv|gzip)\s([^;&|]*)")
_NOT_A_RUN = re.compile(r"(echo|printf|:)\s[^;&|]*$")


class PromisedReport(NamedTuple):
    """A file that a command of the script is told to write."""

    option: str
    path: str


def script_command(head: bytes, path: str, shell: str, *, traced: bool = False) -> list[str]:
    """Starts a script by its shebang, as Harbor does, or with the image's shell if it has none.

    `shell` also stands in for bash, since the image may keep it elsewhere or have only sh.
    """
    interpreter = _interpreter(head) or [shell]
    if interpreter[0] == "bash" or interpreter[0].endswith("/bash"):
        interpreter = [shell, *interpreter[1:]]
    return [*interpreter, *(["-x"] if traced and is_shell(head) else []), path]


def promised_reports(head: bytes, env: Mapping[str, str]) -> list[PromisedReport]:
    """The reports that a shell script asks for, where its text settles the path and it leaves them there."""
    found: dict[str, PromisedReport] = {}
    variables = dict(env)
    text = head.decode(errors="replace").replace("\\\n", " ") if is_shell(head) else ""
    for whole_line in text.splitlines():
        line = re.split(r"(?:^|\s)#", whole_line.strip(), maxsplit=1)[0]
        if assigned := _ASSIGNMENT.fullmatch(line):
            variables[assigned[1]] = _expand(assigned[2], variables)
        for match in _REPORT.finditer(line):
            path = _expand(match[2], variables).removeprefix("xml:").removeprefix("json:")
            fallback = re.search(r"\|\|.*\b(pytest|jest|vitest|python3?)\b", line[match.end() :])
            if re.fullmatch(r"/(?!dev/|proc/)[^$`*?]*[^$`*?/]", path) and not (
                fallback or _NOT_A_RUN.match(line)
            ):
                found[path] = PromisedReport(match[1], path)
        for removal in _REMOVAL.finditer(line):
            removed = _expand(removal[1], variables) if not _REPORT.search(line, removal.end()) else ""
            found = {path: each for path, each in found.items() if not _names(removed, path)}
    return list(found.values())


def was_started(report: PromisedReport, trace: bytes) -> bool:
    """Whether a shell's trace shows the command that was to write the report."""
    command = rb"^\++ (?!\w+=\S*$|\w+='|echo |printf ).*" + re.escape(report.option.encode())
    return re.search(command, trace, re.MULTILINE) is not None


def _interpreter(head: bytes) -> list[str]:
    if not head.startswith(b"#!"):
        return []
    words = os.fsdecode(head[2:256].partition(b"\n")[0]).split()
    if words and posixpath.basename(words[0]) == "env":
        program = words[2:] if words[1:2] == ["-S"] else words[1:]
        return program if program[:1] and program[0] in _SHELLS else words
    return words


def is_shell(head: bytes) -> bool:
    """Whether a shell runs the script."""
    return posixpath.basename((_interpreter(head) or ["sh"])[0]) in _SHELLS


def _expand(word: str, variables: Mapping[str, str]) -> str:
    """A variable that is not known stays as it is written."""

    def value(match: re.Match[str]) -> str:
        return variables.get(match[1] or match[2]) or match[3] or match[0]

    return _VARIABLE.sub(value, re.sub("[\"']", "", word))[:4096]


def _names(line: str, path: str) -> bool:
    """Whether a command names the file, its folder, or a pattern in that folder."""
    folder = re.escape(posixpath.dirname(path))
    return path in line or re.search(rf"{folder}/?(\S*\*\S*)?(\s|;|$)", line) is not None
