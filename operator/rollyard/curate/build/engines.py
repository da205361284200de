"""docker, podman and buildah, behind the four things that a build needs of them."""

import json
import shlex
import shutil
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rollyard.tasks.images import Inherited
from rollyard.util import process
from rollyard.util.errors import RollyardError

KINDS = ("docker", "podman", "buildah")
_TAIL_LENGTH = 2000
_TRANSFER_TIMEOUT = 6 * 3600  # seconds to push, save or load


class BuildError(RollyardError):
    """One image could not be built or delivered."""


@dataclass(frozen=True)
class BuildEngine:
    """One of KINDS, and the command that starts it."""

    kind: str
    command: tuple[str, ...]

    def build(
        self, dockerfile: Path, context: Path, image: str, flags: Sequence[str], seconds: float
    ) -> None:
        # The OCI format has no SHELL, and podman and buildah would ignore the line. They would also hand
        # this shell's proxy variables, passwords and all, to every RUN.
        own = {
            "docker": ["build"],
            "podman": ["build", "--format", "docker", "--http-proxy=false"],
            "buildah": ["bud", "--format", "docker", "--http-proxy=false"],
        }[self.kind]
        command = [*self.command, *own, *flags, "--file", str(dockerfile), "--tag", image, str(context)]
        run(command, seconds, ": raise build_timeout_sec, or pass --timeout")

    def inspect(self, image: str) -> Inherited:
        verb = ["inspect", "--type", "image"] if self.kind == "buildah" else ["image", "inspect"]
        answer = run([*self.command, *verb, image])
        try:
            found = json.loads(answer)
            config = found["OCIv1"]["config"] if self.kind == "buildah" else found[0]["Config"]
            return Inherited(user=config.get("User") or None, entrypoint=config.get("Entrypoint") or [])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise BuildError(f"{self.kind} described {image} in an unknown way: {answer[:200]!r}") from error

    def push(self, image: str) -> None:
        run([*self.command, "push", image])

    def save(self, images: Sequence[str], archive: Path) -> None:
        """One archive for all, so that a shared base is written and loaded once."""
        if self.kind != "buildah":
            many = ["--multi-image-archive"] if self.kind == "podman" else []
            run([*self.command, "save", *many, "--output", str(archive), *images])
            return
        # For each image buildah compresses every layer anew, unless the layout has it uncompressed. Planting
        # the first image's layers takes ten images on one Debian base from 50 CPU-seconds to 5.
        layout = archive.with_suffix(".layout")
        blobs = layout / "blobs/sha256"
        blobs.parent.mkdir(parents=True)
        run([*self.command, "push", "--disable-compression", images[0], f"dir:{blobs}"])
        for name in ("manifest.json", "version"):
            (blobs / name).unlink(missing_ok=True)
        for image in images:
            run([*self.command, "push", image, f"oci:{layout}:{image}"])
        index = json.loads((layout / "index.json").read_text())
        for manifest in index["manifests"]:
            names = manifest["annotations"]
            names["io.containerd.image.name"] = names["org.opencontainers.image.ref.name"]
        (layout / "index.json").write_text(json.dumps(index))
        with tarfile.TarFile(archive, "w", copybufsize=1 << 20) as sink:
            for path in sorted(layout.iterdir()):
                sink.add(path, path.name)


def choose(given: str | None) -> BuildEngine:
    """The first engine that works, or `given`, which may carry options, as in `sudo buildah --root /data`."""
    if given:
        command = split(given, "--engine")
        kind = next((name for word in command if (name := Path(word).name) in KINDS), None)
        if kind is None:
            raise RollyardError(f"--engine {given}: it must be docker, podman or buildah")
        return BuildEngine(kind, tuple(command))
    for kind in filter(shutil.which, KINDS):
        try:
            run([kind, "info"], 60)  # a docker client may have no daemon
        except BuildError:
            continue
        return BuildEngine(kind, (kind,))
    raise RollyardError(
        "none of docker, podman and buildah works here: install or start one, or pass --engine"
    )


def split(command: str, option: str) -> list[str]:
    """The words of an option that holds a command."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise RollyardError(f"{option} {command}: {error}") from error
    if not words or not shutil.which(words[0]):
        raise RollyardError(f"{option} {command}: there is no such program")
    return words


def run(command: Sequence[str], seconds: float = _TRANSFER_TIMEOUT, advice: str = "") -> str:
    """The program's output, or a BuildError with the end of it. `advice` is for a timeout."""
    done = process.run(command, seconds=seconds)
    if done.code == 0:
        return done.stdout
    problem = f"was stopped after {seconds:g} s{advice}" if done.code is None else f"exited with {done.code}"
    said = (done.stdout[-_TAIL_LENGTH:] + done.stderr[-_TAIL_LENGTH:]).strip()
    raise BuildError(f"{Path(command[0]).name} {problem}\n{said}".strip())
