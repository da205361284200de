"""docker, podman and buildah, behind the four things that a build needs of them."""

import json
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rollyard.tasks.images import Inherited
from rollyard.util.errors import RollyardError

KINDS = ("docker", "podman", "buildah")
_TAIL_BYTES = 2000


class BuildError(RollyardError):
    """One image could not be built or delivered."""


@dataclass(frozen=True)
class BuildEngine:
    kind: str
    command: tuple[str, ...]

    def build(
        self, dockerfile: Path, context: Path, image: str, flags: Sequence[str], seconds: float
    ) -> None:
        # The OCI format has no SHELL, and podman and buildah would ignore the line.
        own = {
            "docker": ["build"],
            "podman": ["build", "--format", "docker"],
            "buildah": ["bud", "--format", "docker"],
        }[self.kind]
        run([*self.command, *own, *flags, "--file", str(dockerfile), "--tag", image, str(context)], seconds)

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
    """`given` may carry the engine's own options, as in `sudo buildah --root /data`."""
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
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise RollyardError(f"{option} {command}: {error}") from error
    if not words or not shutil.which(words[0]):
        raise RollyardError(f"{option} {command}: there is no such program")
    return words


def run(command: Sequence[str], seconds: float | None = None) -> str:
    """Output goes to files: a build's log can be large, and its children can hold a pipe open."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err) as process:
            try:
                problem = process.wait(seconds) and f"exited with {process.returncode}"
            except subprocess.TimeoutExpired:
                problem = f"was stopped after {seconds:g} s: raise build_timeout_sec, or pass --timeout"
            finally:
                _stop(process)
        if not problem:
            out.seek(0)
            return out.read(16 << 20).decode(errors="replace")
        for file in (out, err):
            file.seek(max(0, file.tell() - _TAIL_BYTES))
        said = (out.read() + err.read()).decode(errors="replace").strip()
    raise BuildError(f"{Path(command[0]).name} {problem}\n{said}".strip())


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()  # does nothing if it has ended
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
