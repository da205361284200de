"""Gives a new volume what an image has at its mount point, as Docker does and Kubernetes does not."""

import os

from rollyard.runner import reading, writing


def seed(source: str, volume: str) -> None:
    """The first image that has files there wins. The volume also gets the folder's owner and mode."""
    if not os.path.isdir(source) or os.listdir(volume):
        return
    source = os.path.realpath(source)
    writing.Restore(volume).write(iter(reading.Walk(source)))
    status = os.stat(source)
    os.chown(volume, status.st_uid, status.st_gid)
    os.chmod(volume, status.st_mode & 0o7777)
