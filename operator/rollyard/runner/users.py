"""Users as a container runtime resolves them: from the image's files, since NSS would load its libraries."""

import os
from collections import namedtuple

from rollyard.runner.protocol import Refusal

_MAX_BYTES = 4 << 20

User = namedtuple("User", ["uid", "gid", "groups", "home"])


def find_user(spec: str, etc: str = "/etc") -> User:
    """`spec` is `user` or `user:group`, each a name or a number. A number needs no entry."""
    name, _, group = spec.partition(":")
    accounts = [row for row in _table(f"{etc}/passwd", 6) if row[3].isdecimal()]
    account = next((row for row in accounts if name in (row[0], row[2])), None)
    if account is None:
        number = _number(name, [], "user")
        account = ["", "", str(number), "0", "", "/"]
    groups = _table(f"{etc}/group", 4)
    gid = _number(group, groups, "group") if group else int(account[3])
    others = [int(row[2]) for row in groups if account[0] and not group and account[0] in row[3].split(",")]
    return User(int(account[2]), gid, sorted({gid, *others}), account[5] or "/")


def find_owner(spec: str, etc: str = "/etc") -> tuple[int, int]:
    """As `COPY --chown` reads it: a name alone brings its own group, and a number alone is both."""
    user = find_user(spec, etc)
    return user.uid, user.uid if spec.isdecimal() else user.gid


def _number(name: str, table: list[list[str]], kind: str) -> int:
    if name.isdecimal() and int(name) < 2**31:
        return int(name)
    for row in table:
        if row[0] == name:
            return int(row[2])
    if name == "root":
        return 0
    raise Refusal(f"the image has no {kind} {name!r}: add it to the image, or give its number")


def _table(path: str, columns: int) -> list[list[str]]:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # an agent may leave a FIFO
            text = (file.read(_MAX_BYTES) or b"").decode(errors="replace")
    except OSError:
        return []
    rows = (line.strip().split(":") for line in text.split("\n"))
    return [row for row in rows if len(row) >= columns and row[2].isdecimal()]
