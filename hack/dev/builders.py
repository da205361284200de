"""Builds an image and puts it on the node with no registry: by buildah, or by Docker for kind."""

import hashlib
import json
import subprocess
import tarfile
import tempfile
from pathlib import Path

from hack.dev import nodes
from hack.dev.shell import CACHE, ROOT, DevError, locked, run, say, succeeds

CTR = ("ctr", "--namespace", "k8s.io")
_BLOBS = CACHE / "blobs/sha256"
_LOCAL_BASE = "localhost/rollyard/base:bookworm"
_PIP_TRUST = r"[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n"
_UNUSED_FILES = ("doc", "info", "locale", "man")


class Docker:
    engine: tuple[str, ...] = ("docker",)

    def base(self) -> str:
        return "debian:bookworm-slim"

    def has(self, image: str) -> bool:
        return succeeds("docker", "image", "inspect", image)

    def build(self, image: str, dockerfile: Path, context: Path, options: list[str]) -> None:
        run("docker", "build", "--tag", image, "--file", dockerfile, *options, context)

    def push(self, image: str, to: str) -> None:
        run("docker", "tag", image, to)
        run("docker", "push", to)

    def load(self, image: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            run("docker", "save", "--output", Path(folder, "image.tar"), image)
            load_archive(Path(folder, "image.tar"))


class Buildah:
    _storage = ("--root", str(CACHE / "buildah"), "--runroot", str(CACHE / "buildah-run"))
    _buildah = ("buildah", *_storage, "--storage-driver", "overlay")
    _registries = f"CONTAINERS_REGISTRIES_CONF={ROOT / 'hack/registries.conf'}"
    engine = ("env", "BUILDAH_ISOLATION=chroot", _registries, *_buildah)

    def base(self) -> str:
        """Debian, from this machine's own package sources and trusting what this machine trusts."""
        with locked("image-base"):
            if not self.has(_LOCAL_BASE):
                say("building the Debian base image")
                with tempfile.TemporaryDirectory() as folder:
                    _bootstrap(Path(folder, "root.tar"))
                    container = run(*self._buildah, "from", "scratch").strip()
                    run(*self._buildah, "add", container, Path(folder, "root.tar"), "/")
                path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
                run(*self._buildah, "config", "--env", path, container)
                run(*self._buildah, "commit", "--rm", container, _LOCAL_BASE)
        return _LOCAL_BASE

    def has(self, image: str) -> bool:
        return succeeds(*self._buildah, "inspect", "--type", "image", image)

    def build(self, image: str, dockerfile: Path, context: Path, options: list[str]) -> None:
        flags = ["--isolation", "chroot", "--layers", "--pull-never", "--force-rm"]
        run(*self._buildah, "bud", *flags, "--tag", image, "--file", dockerfile, *options, context)

    def push(self, image: str, to: str) -> None:
        run(*self.engine, "push", image, f"docker://{to}")

    def load(self, image: str) -> None:
        """Sends only the layers that the node lacks."""
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
            manifest = self._export(image, Path(temporary))
            present = set(nodes.on_node(*CTR, "content", "list", "--quiet").split())
            load_archive(_oci_archive(image, manifest, Path(temporary), without=present))

    def _export(self, image: str, folder: Path) -> bytes:
        """Puts an image's layers in _BLOBS, and returns its manifest.

        An export to `dir:` copies every layer. One to `oci:` skips those that are there, but gzips the
        rest, which is slow. So the first suits a new image, and the second a change of source.
        """
        _BLOBS.mkdir(parents=True, exist_ok=True)
        about = json.loads(run(*self._buildah, "inspect", "--type", "image", image))
        known = [_blob(digest).exists() for digest in about["OCIv1"]["rootfs"]["diff_ids"]]
        if 2 * sum(known) > len(known):
            (folder / "blobs").symlink_to(_BLOBS.parent)
            run(*self._buildah, "push", image, f"oci:{folder}")
            return _blob(
                json.loads((folder / "index.json").read_text())["manifests"][0]["digest"]
            ).read_bytes()
        run(*self._buildah, "push", "--disable-compression", "--format", "oci", image, f"dir:{folder}")
        for file in folder.glob("?" * 64):
            file.replace(_BLOBS / file.name)
        return (folder / "manifest.json").read_bytes()


def _blob(digest: str) -> Path:
    return _BLOBS / digest.removeprefix("sha256:")


def _oci_archive(image: str, manifest: bytes, folder: Path, without: set[str]) -> Path:
    digest, parts = hashlib.sha256(manifest).hexdigest(), json.loads(manifest)
    entry = {
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "digest": f"sha256:{digest}",
        "size": len(manifest),
        "annotations": {"io.containerd.image.name": image},
    }
    (folder / "manifest.json").write_bytes(manifest)
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    with tarfile.open(folder / "image.tar", "w", copybufsize=1 << 20) as archive:
        archive.add(folder / "index.json", "index.json")
        archive.add(folder / "oci-layout", "oci-layout")
        archive.add(folder / "manifest.json", f"blobs/sha256/{digest}")
        for blob in {part["digest"] for part in [parts["config"], *parts["layers"]]} - without:
            archive.add(_blob(blob), f"blobs/{blob.replace(':', '/')}")
    return folder / "image.tar"


def _bootstrap(archive: Path) -> None:
    options = [f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in _UNUSED_FILES]
    options += ["--dpkgopt=force-unsafe-io", '--aptopt=Acquire::Languages "none"']
    if any(Path("/usr/local/share/ca-certificates").glob("*.crt")):
        options += [
            '--setup-hook=mkdir -p "$1/usr/local/share"',
            "--setup-hook=copy-in /usr/local/share/ca-certificates /usr/local/share",
            f'--customize-hook=printf "{_PIP_TRUST}" >"$1/etc/pip.conf"',
        ]
    candidates = (Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list"))
    sources = [file for file in candidates if file.exists() and "bookworm" in file.read_text()][:1]
    run("mmdebstrap", "--variant=apt", "--include=ca-certificates", *options, "bookworm", archive, *sources)


def load_archive(archive: Path) -> str:
    """Imports an OCI or Docker archive, and returns what containerd said of it."""
    if not archive.is_file():
        raise DevError(f"{archive} is not a file: give an archive from `docker save` or `buildah push`")
    with archive.open("rb") as file:
        command = nodes.choose().command(*CTR, "images", "import", "--local", "-")
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    if done.returncode:
        raise DevError(f"cannot load {archive}: {done.stderr.strip()}")
    return done.stdout


def choose() -> Docker | Buildah:
    return Docker() if nodes.choose().kind == "kind" else Buildah()
