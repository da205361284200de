"""Quotes, escapes and variables in a Dockerfile's arguments.

The parser library turns an unknown variable into nothing. Here it may come from the base image, and a
guess would put files in the wrong place, so the answer is None.
"""

import re
from collections.abc import Mapping

MAX_LENGTH = 4096  # of a path; variables that double each other would otherwise fill the memory
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::([-+])([^${}'\"\\]*))?\})")
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)+""")

Variables = Mapping[str, str | None]


def split_words(value: str) -> list[str]:
    """At whitespace outside quotes, which are kept."""
    return _WORD.findall(value)


def expand_word(word: str, variables: Variables) -> str | None:
    parts: list[str] = []
    quote, index = "", 0
    while index < len(word):
        character, following = word[index], word[index + 1 : index + 2]
        index += 1
        if character == quote or (not quote and character in "'\""):
            quote = "" if quote else character
        elif character == "\\" and (not quote or (quote == '"' and following in '"$\\')):
            parts.append(following)
            index += 1
        elif character == "$" and quote != "'" and (following == "{" or re.match(r"\w", following)):
            match = _VARIABLE.match(word, index - 1)
            if not match or (value := variables.get(match[1] or match[2])) is None:
                return None
            parts.append({"-": value or match[4], "+": value and match[4], None: value}[match[3]])
            index = match.end()
        else:
            parts.append(character)
    return None if quote or sum(map(len, parts)) > MAX_LENGTH else "".join(parts)
