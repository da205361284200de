"""The program that reads an image's ENTRYPOINT and USER off the first process of a container beside it.

That container is given arguments that end in a mark, and the two share their processes. Its loader is told to
preload a FIFO, which holds it before its first instruction, so that ENTRYPOINT can neither act nor `exec`
its arguments. A static program is not held, and is only looked for very often.
"""

import contextlib
import os
import time
from pathlib import Path

from rollyard.formats import codec
from rollyard.formats.codec import Message
from rollyard.helpers.protocol import read_request, write_answer

MAX_ENTRYPOINT_BYTES = 3500  # as JSON, within the limit of a termination message

_IDLE_PAUSE, _BUSY_PAUSE = 0.01, 0.0005
_OWN_PROCESSES = 2  # this one, and the pod's first


class ImageRequest(Message, kw_only=True):
    """What to look for, and where to make the FIFO."""

    format_version: int = 1
    arguments: list[str]
    fifo: str


class ImageAnswer(Message, kw_only=True):
    """What the runtime put before the arguments, and as whom it ran them."""

    format_version: int = 1
    entrypoint: list[str] = []
    user: str | None = None  # None is root
    error: str | None = None


def describe(process: Path, arguments: list[str]) -> ImageAnswer | None:
    """None unless the folder is that of a process that was started with these arguments."""
    words = (process / "cmdline").read_bytes().decode(errors="replace").split("\0")[:-1]
    if words[-len(arguments) :] != arguments:
        return None
    lines = (line.partition(":") for line in (process / "status").read_text(errors="replace").splitlines())
    ids = {name: value.split() for name, _, value in lines}
    uid, gid = ids["Uid"][0], ids["Gid"][0]
    # A USER that names a group gets no others, and one that has others finds them again by its number.
    user = uid if set(ids["Groups"]) - {gid} else f"{uid}:{gid}"
    answer = ImageAnswer(entrypoint=words[: -len(arguments)], user=None if uid == "0" else user)
    if len(codec.encode(answer)) > MAX_ENTRYPOINT_BYTES:
        return ImageAnswer(error=f"its ENTRYPOINT is over {MAX_ENTRYPOINT_BYTES} bytes")
    return answer


def watch(request: ImageRequest) -> ImageAnswer:
    """Makes the FIFO, which lets the other container start, and waits for its process."""
    os.mkfifo(request.fifo)
    Path(request.fifo).chmod(0o644)
    while True:
        processes = sorted(Path("/proc").glob("[0-9]*"), key=lambda path: int(path.name))
        for process in processes:
            with contextlib.suppress(OSError):
                if answer := describe(process, request.arguments):
                    return answer
        time.sleep(_BUSY_PAUSE if len(processes) > _OWN_PROCESSES else _IDLE_PAUSE)


if __name__ == "__main__":
    write_answer(watch(read_request(ImageRequest)))
