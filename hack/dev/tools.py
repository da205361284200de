"""Installs the programs that development needs, from conda-forge and Debian, into our cache where it can."""

import asyncio
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from hack.dev.shell import CACHE, ROOT, TOOLS, DevError, locked, run, say, succeeds

_KUBERNETES = os.environ.get("ROLLYARD_KUBERNETES", "1.34")
_CLIENTS = {"kubectl": "kubernetes-client=1.34", "helm": "kubernetes-helm=4.2"}
_PROGRAMS = {
    "kind": {**_CLIENTS, "kind": "kubernetes-kind=0.31"},
    "native": {
        **_CLIENTS,
        "kube-apiserver": f"kubernetes-server={_KUBERNETES}",
        "kubelet": f"kubernetes-node={_KUBERNETES}",
        "etcd": "etcd=3.4",
        "coredns": "coredns=1.8",
        "weed": "seaweedfs=4.18",
    },
}
_NATIVE_PACKAGES = (
    *("buildah", "catatonit", "conntrack", "containernetworking-plugins", "debian-archive-keyring"),
    *("iproute2", "iptables", "mmdebstrap", "openssl", "procps", "socat"),
)


def cluster_programs(kind: str) -> None:
    wanted = _PROGRAMS[kind]
    with locked("conda"):
        if not all((TOOLS / name).exists() for name in wanted):
            _install(TOOLS.parent, list(wanted.values()))
    if kind == "native":
        # Image volumes need containerd 2.1, which is newer than stable Debian's.
        unpacked, link = debian_unpacked("forky", "containerd", "docker-registry"), TOOLS.parent / "debian"
        with locked("conda"):
            if link.resolve() != unpacked.resolve():
                link.unlink(missing_ok=True)
                link.symlink_to(unpacked)


def helm() -> Path:
    """The cluster's copy, or else one for a machine that has no cluster."""
    return TOOLS / "helm" if (TOOLS / "helm").exists() else conda("helm", _CLIENTS["helm"]) / "bin/helm"


def system_packages(kind: str) -> None:
    if kind == "native":
        # Docker's packages bring runc under another name, and Debian's would replace them.
        debian(*_NATIVE_PACKAGES, *([] if shutil.which("runc") else ["runc"]))


def chromium() -> None:
    if not any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
        debian("chromium", "fonts-liberation")


def harbor_python() -> Path:
    """A Python that can run `-m harbor.utils.trajectory_validator`. Harbor needs 3.12, and we do not."""
    python = conda("harbor", "python=3.12") / "bin/python"
    with locked("harbor"):
        if not succeeds(python, "-c", "import harbor.utils.trajectory_validator"):
            # The validator needs pydantic alone, and the rest of Harbor's dependencies take minutes.
            pip = [sys.executable, "-m", "pip", "--python", str(python), "install", "--quiet"]
            run(*pip, "--constraint", ROOT / "constraints.txt", "pydantic")
            run(*pip, "--no-deps", "harbor==0.25.*")
    return python


def conda(name: str, *specs: str) -> Path:
    """A cached prefix that holds these conda-forge packages."""
    prefix = CACHE / "conda" / f"{name}-{hashlib.sha256(' '.join(specs).encode()).hexdigest()[:8]}"
    with locked("conda"):
        if not (prefix / "complete").exists():
            _install(prefix, list(specs))
            (prefix / "complete").touch()
    return prefix


def debian(*packages: str) -> None:
    if not shutil.which("apt-get"):
        raise DevError(f"install {', '.join(packages)} with this system's package manager")
    with locked("apt"):
        listing = run("dpkg-query", "--show", "--showformat", "${db:Status-Status}:${Package}\n").split()
        missing = [package for package in packages if f"installed:{package}" not in listing]
        if not missing:
            return
        if os.geteuid():
            raise DevError(f"run: sudo apt-get install {' '.join(missing)}")
        say(f"installing {', '.join(missing)}")
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def debian_unpacked(suite: str, *packages: str) -> Path:
    """A cached folder with the files of these packages, without their dependencies.

    Nothing is installed, so the suite may be newer than this machine's, and no service is started.
    """
    folder = CACHE / "debian" / "+".join([suite, *packages])
    with locked(f"debian-{suite}"):
        if not folder.exists():
            say(f"unpacking {', '.join(packages)} from Debian {suite}")
            folder.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
                for package in _download(suite, packages, Path(temporary)):
                    run("dpkg-deb", "--extract", package, Path(temporary, "root"))
                Path(temporary, "root").rename(folder)
    return folder


def _download(suite: str, packages: tuple[str, ...], folder: Path) -> list[Path]:
    """Fetches packages with apt, which checks their signatures, and keeps its state in `folder`."""
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "sources.list").write_text(f"deb [signed-by={keyring}] {_debian_mirror()} {suite} main\n")
    (folder / "empty").mkdir()
    (folder / "lists").mkdir()
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "empty",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": "/dev/null",
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    # The machine's hooks would run on its own lists and caches.
    (folder / "no-hooks.conf").write_text("#clear APT::Update;\n")
    run(*apt, "--config-file", folder / "no-hooks.conf", "--error-on=any", "update")
    run("env", "--chdir", folder, *apt, "download", *packages)
    return list(folder.glob("*.deb"))


def _debian_mirror() -> str:
    if mirror := os.environ.get("ROLLYARD_DEBIAN_MIRROR"):
        return mirror
    targets = run("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    for release, uri in map(str.split, targets.splitlines()):
        if release in ("bookworm", "trixie", "forky", "stable") and uri.rstrip("/").endswith("/debian"):
            return uri
    raise DevError("apt's sources name no mirror of Debian: set ROLLYARD_DEBIAN_MIRROR to the URL of one")


def _install(prefix: Path, specs: list[str]) -> None:
    """With micromamba, which knows the user's mirrors, or else with conda's own library."""
    say(f"installing {', '.join(specs)} from conda-forge")
    if shutil.which("micromamba"):
        verb = "install" if (prefix / "conda-meta").exists() else "create"
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", verb, "--yes", "--quiet", "--prefix", prefix, *channel, *specs)
    else:
        asyncio.run(_install_with_rattler(prefix, specs))


async def _install_with_rattler(prefix: Path, specs: list[str]) -> None:
    import rattler  # slow to load, and seldom needed

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)
