"""A Dockerfile with a build's arguments and target written into it.

Its digest then tells the variants apart, and every builder gives the same image with no flags.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from rollyard.tasks import text
from rollyard.tasks.dockerfile import parser
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.dockerfile.expand import split_words
from rollyard.tasks.errors import TaskError


def specialised(build: BuildContext, name: str, args: Mapping[str, str], target: str | None) -> BuildContext:
    """`name` is the Dockerfile's, for errors. An argument that it does not declare has no effect."""
    lines = text.plain(build.source, name).split("\n")
    escape = dict(build.dockerfile.directives).get("escape", "\\")
    reached = False
    for each in build.dockerfile.instructions:
        if each.keyword == "FROM":
            if reached:
                del lines[each.lines.start :]
                break
            reached = bool(target) and each.value.lower().split()[1:] == ["as", (target or "").lower()]
        elif each.keyword == "ARG":
            words = [_argument(word, args, escape) for word in split_words(each.value)]
            blank = [""] * (len(each.lines) - 1)  # so that later instructions keep their numbers
            lines[each.lines.start : each.lines.stop] = [" ".join(["ARG", *words]), *blank]
    if target and not reached:
        raise TaskError(f"{name} has no stage {target[:100]}, which is the build's target")
    source = "\n".join(lines).encode()
    return replace(build, source=source, dockerfile=parser.parse(source, name))


def _argument(word: str, args: Mapping[str, str], escape: str) -> str:
    name = word.partition("=")[0]
    if name not in args:
        return word
    if re.search(r"[\r\n]", args[name]):
        raise TaskError(f"the build argument {name} has several lines: put it in a file, and COPY that")
    return name + '="' + "".join(escape * (each in f'"${escape}') + each for each in args[name]) + '"'
