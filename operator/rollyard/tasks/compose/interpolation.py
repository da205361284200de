"""Compose's `$NAME`, `${NAME:-default}` and their relatives.

A variable whose value is known when the task is read is replaced. Any other becomes a reference, which a
Rollout's `variables` fill.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from rollyard.formats.variables import MARK, VariableUse
from rollyard.tasks.errors import TaskError

MAX_NESTING = 6
MAX_VARIABLES = 500
MAX_GROWTH = 1 << 20  # characters that all of a file's variables may give, since they can double each other
_TOKEN = re.compile(
    r"\$\$|\$(?P<bare>[A-Za-z_]\w*+)|\$\{(?P<name>[A-Za-z_]\w*+)?(?P<op>:?[-+?]|\})?|\}", re.ASCII
)


@dataclass(frozen=True)
class Scope:
    """What a compose file's variables mean."""

    known: Mapping[str, str]  # Harbor's own, then task.toml's, then --env's
    fallbacks: Mapping[str, str] = field(default_factory=dict)  # from .env: a Rollout's variables win
    given: Counter[str] = field(default_factory=Counter)  # how many characters each variable has given

    def expand(self, text: str) -> str:
        """Raises TaskError for text that Compose would refuse."""
        if MARK in text:
            raise TaskError(f"{text[:40]!r} holds a NUL: remove it")
        return self._until_brace(text, 0, 0)[0] if "$" in text else text

    def passed_on(self, name: str) -> str:
        """The value of an `environment` entry that has only a name. Without one, the entry is left out."""
        if name in self.known or name in self.fallbacks:
            return self._value(name, "}", "")
        return str(VariableUse(name=name, if_unset="", drops=True))

    def _until_brace(self, text: str, start: int, depth: int) -> tuple[str, int]:
        """The expanded text up to the brace that closes it, and where the rest begins."""
        parts: list[str] = []
        while token := _TOKEN.search(text, start):
            before, start = text[start : token.start()], token.end()
            if token[0] == "}" and depth:
                return "".join([*parts, before]), start
            if token[0] in ("$$", "}"):
                value = token[0][0]
            elif token["bare"]:
                value = self._value(token["bare"], "}", "")
            elif not (token["name"] and token["op"]):
                raise TaskError(f"{text[token.start() :][:40]!r} is not a variable: write $$ for a dollar")
            elif depth == MAX_NESTING:
                raise TaskError(f"its variables are nested more than {MAX_NESTING} deep, the limit")
            else:
                other, start = (
                    ("", start) if token["op"] == "}" else self._until_brace(text, start, depth + 1)
                )
                value = self._value(token["name"], token["op"], other)
            parts += [before, value]
        if depth:
            raise TaskError(f"{text[:40]!r} lacks a closing brace")
        return "".join([*parts, text[start:]]), len(text)

    def _value(self, name: str, operator: str, other: str) -> str:
        use = VariableUse(name=name, if_unset={"-": other, "?": None}.get(operator[-1], ""))
        use.if_set = other if operator[-1] == "+" else None
        use.if_empty = use.if_unset if operator[0] == ":" else None
        if name in self.fallbacks:
            use.if_unset = _given(use, self.fallbacks[name])
        value = _given(use, self.known[name]) if name in self.known else str(use)
        self.given[name] += len(value)
        if len(self.given) > MAX_VARIABLES or self.given.total() > MAX_GROWTH:
            raise TaskError(
                f"it has more than {MAX_VARIABLES} variables, or they expand to more than "
                f"{MAX_GROWTH >> 20} MiB: these are the limits"
            )
        return value


def _given(use: VariableUse, value: str) -> str:
    if not value and use.if_empty is not None:
        return use.if_empty
    return value if use.if_set is None else use.if_set
