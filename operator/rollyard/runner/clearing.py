"""Removes whatever an agent may have left in the way: folders without permissions, links, FIFOs."""

import contextlib
import os
import stat
from collections.abc import Collection


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def remove(path: str, *, tolerant: bool = False) -> None:
    """`tolerant` leaves what cannot be removed, such as another user's files and mounts."""
    try:
        if is_folder(path):
            empty(path, tolerant=tolerant)
            os.rmdir(path)
        else:
            os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        if not tolerant:
            raise


def empty(folder: str, *, tolerant: bool = False) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        with contextlib.suppress(PermissionError):
            os.chmod(folder, 0o700)
    for name in os.listdir(folder):
        remove(os.path.join(folder, name), tolerant=tolerant)


def reset(folder: str, only: Collection[str] | None = None) -> list[str]:
    """Leaves a real folder that anyone can write to, and returns the names that it held.

    With `only`, plain files of other names stay.
    """
    if not is_folder(folder):
        remove(folder)
        os.makedirs(folder)
    with contextlib.suppress(PermissionError):  # a volume's root is not ours, and is open already
        os.chmod(folder, 0o777)
    names = os.listdir(folder)
    for name in names:
        path = os.path.join(folder, name)
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(path)
            if only is None or name in only or not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                remove(path)
            else:
                _open_to_all(path)
    return names


def provide(shared: list[str], others: list[str]) -> list[str]:
    """Makes the folders that are missing, open to all, and returns those where only a volume can be written.

    A volume would hide what a folder holds, so that is asked for only where it is `shared` or empty.
    """
    volumes = []
    for folder in (*shared, *others):
        with contextlib.suppress(OSError):
            if folder in shared or not _holds_files(folder):
                os.makedirs(folder, exist_ok=True)
                os.chmod(folder, 0o777)
        if not os.access(folder, os.W_OK) and (folder in shared or not _holds_files(folder)):
            parent = os.path.dirname(folder)
            volumes.append(folder if parent == "/" or _holds_files(parent) else parent)
    return list(dict.fromkeys(volumes))


def _holds_files(folder: str) -> bool:
    try:
        return bool(os.listdir(folder))
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def _open_to_all(path: str) -> None:
    """Through a descriptor, since a surviving process could swap the file for a link."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            os.fchmod(file.fileno(), 0o666)
    except OSError:
        remove(path)
