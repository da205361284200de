"""Other people's text: reading it from bytes, and quoting it in our messages."""

import json
import re
from collections.abc import Sequence

# Control characters (a terminal obeys them) and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode_text(data: bytes, errors: str = "strict") -> str:
    """A file as editors save it: UTF-8, or UTF-16 or UTF-32, without its byte order mark."""
    return data.decode(json.detect_encoding(data), errors)


def printable(text: str, keep: str = "") -> str:
    """One line, with anything that a terminal would act on spelled out as an escape, except for `keep`."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else m[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as 1 task or 2,000 tasks."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], limit: int = 5) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
