"""A compose file's volumes, bind mounts, tmpfs, configs and secrets, as volumes of a pod."""

import hashlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rollyard.formats.pod import MOUNTED
from rollyard.formats.task import Mount
from rollyard.runner.protocol import is_within
from rollyard.tasks import bundles, contents, scripts
from rollyard.tasks import tree as trees
from rollyard.tasks.compose.document import HOST_LOGS, ComposeFile
from rollyard.tasks.compose.refusals import refused
from rollyard.tasks.compose.schema import MAIN, MAX_MOUNTS, Declared, FileEntry, VolumeEntry, VolumeOptions
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree

_FROM_TASK = f"{MOUNTED}/task"
_OURS = ("/rollyard", "/proc", "/sys")
_STAGED = ("/tests", "/solution", "/setup_files")
_TIME_ZONE = ("/etc/localtime", "/etc/timezone")


@dataclass
class Mounts:
    """What each service mounts, and the files that the bundle needs for that."""

    by_service: dict[str, list[Mount]] = field(default_factory=dict)
    files: Tree = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_mounts(file: ComposeFile, task: Tree) -> Mounts:
    """Raises Unsupported for a mount that only a host could give."""
    found = Mounts()
    wanted = {name: list(_wanted(file, name, task, found)) for name in file.services}
    if sum(map(len, wanted.values())) > MAX_MOUNTS:
        raise TaskError(f"{file.path} has more than {MAX_MOUNTS} mounts, the limit")
    for log in ("verifier", "agent", "artifacts"):
        usual = Mount(target=f"/logs/{log}", volume=_volume("host", f"{HOST_LOGS}/{log}"))
        wanted[MAIN] = [each for each in wanted[MAIN] if each != usual]
        if any(each.volume == usual.volume for mounts in wanted.values() for each in mounts):
            wanted[MAIN].append(usual)  # only now does the folder have to be a volume
    for name, mounts in wanted.items():
        by_target = {each.target: each for each in mounts}
        found.by_service[name] = [by_target[target] for target in sorted(by_target)]
    return found


def _volume(kind: str, name: str) -> str:
    return f"{kind}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:12]}"


def _wanted(file: ComposeFile, name: str, task: Tree, found: Mounts) -> Iterator[Mount]:
    service = file.services[name]
    entries = [_short_syntax(each) if isinstance(each, str) else each for each in service.volumes]
    folders = [service.tmpfs] if isinstance(service.tmpfs, str) else service.tmpfs
    entries += [VolumeEntry(type="tmpfs", target=each.partition(":")[0]) for each in folders]
    # A pod's containers would otherwise share one, which the agent can read and the runner empties.
    if not service.ipc and (service.shm_size or name != MAIN):
        entries.insert(0, VolumeEntry(type="tmpfs", target="/dev/shm"))
    entries += _file_entries(file, name, found)
    for entry in entries:
        if not entry.target.startswith("/") or not entry.target.strip("/."):
            raise TaskError(
                f"{file.path}: services.{name}.volumes: {entry.target!r} is not an absolute folder"
            )
        entry.target = "/" + posixpath.normpath(entry.target).lstrip("/")
        if any(is_within(entry.target, each) for each in _OURS):
            raise refused(name, "volumes", f"the pod keeps {entry.target} for itself")
        if name == MAIN and any(is_within(entry.target, each) for each in _STAGED):
            if entry.type != "bind" or f"/{file.in_task(entry.source or '')}" != entry.target:
                raise refused(name, "volumes", f"{entry.target} is filled when its turn comes")
            found.warnings.append(
                f"{file.path}: {entry.target} is not mounted: it is filled when its turn comes"
            )
        elif mount := _mount(file, name, entry, task, found):
            yield mount


def _short_syntax(text: str) -> VolumeEntry:
    source, target, options = (*text.split(":", 2), "", "")[:3]
    if not target:
        return VolumeEntry(target=source)
    return VolumeEntry(
        type="bind" if source.startswith((".", "/", "~")) else "volume",
        source=source,
        target=target,
        read_only="ro" in options.split(","),
        volume=VolumeOptions(nocopy="nocopy" in options.split(",")),
    )


def _file_entries(file: ComposeFile, name: str, found: Mounts) -> Iterator[VolumeEntry]:
    for key, folder in (("configs", "/"), ("secrets", "/run/secrets")):
        for use in getattr(file.services[name], key):
            entry = FileEntry(source=use) if isinstance(use, str) else use
            if not (declared := getattr(file.document, key).get(entry.source)):
                raise TaskError(
                    f"{file.path}: services.{name}.{key} names {entry.source}, which is not declared"
                )
            target = posixpath.join(folder, entry.target or entry.source)
            if declared.content is not None:
                path = f"{MOUNTED}/{_volume(key, entry.source)}"
                found.files |= {
                    MOUNTED: trees.FOLDER,
                    path: trees.file(declared.content.encode(errors="replace")),
                }
                yield VolumeEntry(type="content", source=path, target=target)
            elif declared.file and file.in_task(declared.file) is not None:
                yield VolumeEntry(type="bind", source=declared.file, target=target, read_only=True)
            else:
                raise refused(
                    name, key, f"{entry.source} is not a file of the task: pass it in `environment`"
                )


def _mount(file: ComposeFile, name: str, entry: VolumeEntry, task: Tree, found: Mounts) -> Mount | None:
    mount = Mount(target=entry.target, read_only=entry.read_only)
    own = f"{name}:{entry.target}"
    if entry.type == "content":
        mount.source, mount.read_only = entry.source, True
    elif entry.type == "tmpfs":
        mount.volume, mount.in_memory = _volume("memory", own), True
    elif entry.type == "volume":
        if entry.source and entry.source not in file.document.volumes:
            raise TaskError(
                f"{file.path}: services.{name}.volumes names {entry.source}, which is not declared"
            )
        declared = file.document.volumes.get(entry.source or "") or Declared()
        mount.in_memory = declared.driver_opts.get("type") == "tmpfs"
        if declared.external or (declared.driver_opts and not mount.in_memory):
            raise refused(name, "volumes", f"{entry.source} lies outside the pod, whose volumes start empty")
        if entry.volume.subpath:
            raise refused(name, "volumes", "`subpath` needs a volume that has files before the pod starts")
        mount.volume, mount.seeds = _volume("named", entry.source or own), not entry.volume.nocopy
    elif entry.type != "bind":
        raise refused(name, "volumes", f"a pod has no mount of type {entry.type[:40]}")
    elif (inside := file.in_task(entry.source or ".")) is None:
        return _of_the_host(file, name, entry, mount, found)
    elif (real := trees.follow(task, inside)) in task or not real:
        mount.source = posixpath.normpath(f"{_FROM_TASK}/{real}")
        found.files |= _files(task, real)
    else:
        mount.volume = _volume("host", inside)  # Docker makes the missing folder, and Git drops an empty one
    return mount


def _of_the_host(
    file: ComposeFile, name: str, entry: VolumeEntry, mount: Mount, found: Mounts
) -> Mount | None:
    source = file.on_host(entry.source or "")
    if source.endswith(".sock"):
        raise refused(
            name, "volumes", f"{source} is a socket of the host, such as Docker's, and a pod has none"
        )
    if source in (*_TIME_ZONE, "/dev/shm"):
        return None
    if any(is_within(source, each) for each in ("/dev", "/proc", "/sys")):
        raise refused(name, "volumes", f"an unprivileged pod does not get its host's {source}")
    if not is_within(source, HOST_LOGS):
        found.warnings.append(
            f"{file.path}: {entry.target} of {name} is an empty volume, since its source is outside the task"
        )
    mount.volume = _volume("host", source)
    return mount


def _files(task: Tree, path: str) -> Tree:
    """A path of the task as the bundle holds it, with its parents."""
    files = dict.fromkeys(trees.parents(path), trees.FOLDER)
    for each in [path] if path else [top for top in task if "/" not in top]:
        if (entry := trees.find(task, each)) and entry.kind == "folder":
            files |= contents.folder(task, each)
        elif entry:
            safe = replace(entry, mode=bundles.safe_mode(entry.kind, entry.mode))
            files |= scripts.mended(task, MOUNTED, {each: safe})
    return {MOUNTED: trees.FOLDER, _FROM_TASK: trees.FOLDER, **trees.under(_FROM_TASK, files)}
