"""Publishes a release: every image, a chart that names them by digest, and the wheel."""

import hashlib
import json
import os
import platform
import re
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

from hack.dev import builders, images, releases, tools
from hack.dev.api import Object
from hack.dev.shell import ROOT, TOOLS, DevError, run, say, succeeds
from rollyard import __version__
from rollyard.api.presets import MODEL_PRESETS

ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_NOT_OURS_TO_PUBLISH = ("claude-code",)
_REGISTRY = re.compile(r"[-a-zA-Z0-9]+[.:][-a-zA-Z0-9.:]+(/[a-z0-9][-a-z0-9._]*)*")


def release(registry: str, toolchains: list[str] | None, out: Path) -> None:
    """Pushes to HOST[/PATH] with the engine's and Helm's own logins, and leaves the files in `out`."""
    registry = registry.rstrip("/")
    if not _REGISTRY.fullmatch(registry):
        raise DevError("name a registry, in lower case and with no scheme: make release REGISTRY=HOST/PATH")
    if toolchains is None:
        toolchains = [name for name in MODEL_PRESETS if name not in _NOT_OURS_TO_PUBLISH]
    if unknown := sorted(set(toolchains) - set(MODEL_PRESETS)):
        raise DevError(f"there is no toolchain {unknown[0]}: choose from {', '.join(MODEL_PRESETS)}")
    publisher = Buildx() if succeeds("docker", "info") else Buildah()
    pushed = {}
    for name in ("rollyard", "builder", *toolchains):
        tag = f"{registry}/{name}:{__version__}"
        say(f"publishing {tag} for {', '.join(publisher.architectures)}")
        pushed[name] = f"{tag}@{publisher.publish(name, tag)}"
    store = publisher.store_image(registry)
    out.mkdir(parents=True, exist_ok=True)
    archive = _package(pinned_values(pushed, store), out)
    plain = ["--plain-http"] if re.match(r"(localhost|127\.0\.0\.1):", registry) else []
    run(tools.helm(), "push", archive, f"oci://{registry}/charts", *plain)
    run(
        Path(sys.executable).with_name("uv"),
        "build",
        "--quiet",
        "--wheel",
        "--system-certs",
        "--out-dir",
        out,
        ROOT,
    )
    files = [archive, out / f"rollyard-{__version__}-py3-none-any.whl"]
    listing = {
        "images": pushed | {"store": store},
        "architectures": publisher.architectures,
        "chart": f"oci://{registry}/charts/rollyard",
        "files": {file.name: f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}" for file in files},
    }
    (out / "release.json").write_text(json.dumps(listing, indent=2) + "\n")
    for missing in ARCHITECTURES.keys() - set(publisher.architectures):
        say(f"no image for {missing}: that takes Docker's buildx with QEMU")
    install = ["helm install rollyard", listing["chart"], "--version", __version__, *plain]
    print(*install, "--namespace rollyard --create-namespace --wait")
    print("pip install", os.path.relpath(files[1]))


def pinned_values(pushed: dict[str, str], store: str) -> dict[str, str]:
    """The lines of values.yaml that name an image, each with what replaces it."""
    repository, tag = pushed["rollyard"].partition("@")[0].rsplit(":", 1)
    toolchains = {name: image for name, image in pushed.items() if name not in ("rollyard", "builder")}
    return {
        r"  repository: localhost/rollyard/rollyard": f"  repository: {repository}",
        r'  tag: "".*': f'  tag: "{tag}@{pushed["rollyard"].partition("@")[2]}"',
        r"toolchains: \{\}": f"toolchains: {json.dumps(toolchains)}",
        r"  image: localhost/rollyard/builder.*": f"  image: {pushed['builder']}",
        r"    image: \S*seaweedfs.*": f"    image: {store}",
    }


def pin(values: str, lines: dict[str, str]) -> str:
    """Edits the text, so that `helm show values` keeps its comments."""
    for pattern, line in lines.items():
        values, count = re.subn(f"(?m)^{pattern}$", line, values)
        if count != 1:
            raise DevError(f"values.yaml has {count} lines like {pattern!r}: update hack/dev/publish.py")
    return values


def _package(lines: dict[str, str], out: Path) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(shutil.copytree(releases.CHART, Path(folder, "rollyard")))
        (chart / "values.yaml").write_text(pin((chart / "values.yaml").read_text(), lines))
        versions = ["--version", __version__, "--app-version", __version__]
        run(tools.helm(), "package", chart, *versions, "--destination", out)
    return out / f"rollyard-{__version__}.tgz"


class Buildx:
    """Docker, for each architecture that its builder has, natively or through QEMU."""

    def __init__(self) -> None:
        known = run("docker", "buildx", "inspect", "--bootstrap")
        self.architectures = [name for name in ARCHITECTURES if f"linux/{name}" in known]

    def publish(self, name: str, tag: str) -> str:
        """Returns the digest of the image's index."""
        folder = ROOT / "images" / name
        platforms = ",".join(f"linux/{each}" for each in self.architectures)
        with tempfile.NamedTemporaryFile("r") as metadata:
            options = ["--platform", platforms, "--tag", tag, "--push", "--metadata-file", metadata.name]
            context = ROOT if name == "rollyard" else folder
            run("docker", "buildx", "build", *options, "--file", folder / "Dockerfile", context)
            return json.loads(Path(metadata.name).read_text())["containerimage.digest"]

    def store_image(self, registry: str) -> str:
        """The makers' own, by its digest."""
        image = yaml.safe_load((releases.CHART / "values.yaml").read_text())["store"]["bundled"]["image"]
        about: Object = json.loads(
            run("docker", "buildx", "imagetools", "inspect", image, "--format", "{{json .Manifest}}")
        )
        return f"{image}@{about['digest']}"


class Buildah:
    """The development images, for this machine's architecture. It pulls nothing."""

    def __init__(self) -> None:
        self.architectures = [
            name for name, machine in ARCHITECTURES.items() if machine == platform.machine()
        ]
        tools.system_packages("native")

    def publish(self, name: str, tag: str, extra: images.Extra = None) -> str:
        """Returns the digest of the image's manifest."""
        with tempfile.NamedTemporaryFile("r") as digest:
            image = images.build(name, extra)
            run(*builders.Buildah.engine, "push", "--digestfile", digest.name, image, f"docker://{tag}")
            return Path(digest.name).read_text().strip()

    def store_image(self, registry: str) -> str:
        """One made of conda-forge's SeaweedFS."""
        tools.cluster_programs("native")
        tag = f"{registry}/seaweedfs:{__version__}"
        return f"{tag}@{self.publish('seaweedfs', tag, {'weed': TOOLS / 'weed'})}"
