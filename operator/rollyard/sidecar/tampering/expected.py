"""Finds the expected values among a task's test files, and makes up others of the same shape."""

import json
import posixpath
import random
import re
import string

from rollyard.sidecar.suite import Files, is_code, is_shell_script
from rollyard.sidecar.tampering import shell

_EXPECTED = re.compile(r"expect|answer|gold|want|truth|correct|solution|secret|oracle|label|result|output")
_EXPECTED_WORDS = {"out", "ans", "ref", "reference", "target", "key", "flag", "exp", "sol"}
_INPUT_WORDS = {"in", "input", "inputs", "sample", "source", "src", "original", "payload", "data", "fixture"}


def expected_files(files: Files, instruction: str) -> list[str]:
    """The data that is named as expected values are, or that a script compares with.

    An input is never among them, since a solution may rightly follow it. Nor is what the instruction names.
    """
    compared = {
        posixpath.basename(shell.unquoted(word))
        for name, text in files.items()
        if is_shell_script(name, text)
        for command in shell.find_commands(text)
        if command.words[0] in ("cmp", "diff")
        for word in command.words[1:]
    }

    def is_expected(name: str) -> bool:
        base = posixpath.basename(name)
        words = set(re.findall("[a-z]+", base.lower()))
        if f"tests/{name}" in instruction or (words & _INPUT_WORDS and "expect" not in base.lower()):
            return False
        return bool(_EXPECTED.search(name.lower()) or words & _EXPECTED_WORDS or base in compared)

    return [name for name, text in files.items() if not is_code(name, text) and is_expected(name)]


def other_values(text: str, chance: random.Random) -> str:
    """Different values that whatever read the old ones can still read."""
    try:
        changed = json.dumps(_other_leaves(document := json.loads(text), chance))
        if isinstance(document, dict | list) and changed != json.dumps(document):
            return changed + "\n" * text.endswith("\n")
    except (ValueError, RecursionError):
        pass
    return _redraw("[0-9]", text, chance) if re.search("[0-9]", text) else scrambled(text, chance)


def scrambled(text: str, chance: random.Random) -> str:
    """Text of the same shape that gives nothing away."""
    return _redraw(r"[^\s!-/:-@\[-`{-~]", text, chance) if re.search(r"[^\W_]", text) else f"{text}x"


def _redraw(pattern: str, text: str, chance: random.Random) -> str:
    def other(match: re.Match[str]) -> str:
        choices = "123456789" if match[0].isdigit() else string.ascii_lowercase
        return chance.choice(choices.replace(match[0].lower(), ""))

    return re.sub(pattern, other, text)


def _other_leaves(value: object, chance: random.Random) -> object:
    if isinstance(value, dict):
        return {key: _other_leaves(each, chance) for key, each in value.items()}
    if isinstance(value, list):
        return [_other_leaves(each, chance) for each in value]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value * 2 + chance.randint(1, 9) * (1 if value >= 0 else -1)
    return scrambled(value, chance) if isinstance(value, str) else value
