"""A container's folder, kept on the sidecar's disk as the frames that the runner sends and takes."""

from pathlib import Path

from rollyard.runner import protocol
from rollyard.runner.protocol import Frame
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import RunnerRefused

MAX_BYTES = 1 << 30
MAX_ENTRIES = 200_000


async def take(container: Container, folder: str, archive: Path) -> None:
    """Writes no archive for an empty folder."""
    frames = 0
    with archive.open("wb") as file:

        async def keep(frame: Frame) -> None:
            nonlocal frames
            frames += 1
            file.write(protocol.frame(*frame))

        limits = {"max_bytes": MAX_BYTES, "max_entries": MAX_ENTRIES}
        reply = await container.runner.fetch("get", keep, source=folder, exclude=[], links=True, **limits)
    if reply["omitted"]:
        raise RunnerRefused(
            f"the image's own {folder} cannot be kept safe from the agent ({reply['notes'][0]}): it may hold "
            f"{MAX_BYTES >> 30} GiB in {MAX_ENTRIES:,} readable files, so move the rest elsewhere"
        )
    if frames <= 1:
        archive.unlink()


async def restore(container: Container, folder: str, archive: Path) -> None:
    """Leaves the folder with what `take` found in it, and nothing else."""
    await container.reset(folder)
    if archive.exists():
        with archive.open("rb") as file:
            await container.runner.send("restore", protocol.read_frames(file), destination=folder)
