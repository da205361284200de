"""Lets containerd's runc shim drive gVisor, since Debian packages runsc without gVisor's own shim.

It takes runc's arguments. Besides passing them on, it does the three things for which that shim is needed:
it finds the folder of each volume that the pod's annotations name, puts the sandbox in the pod's cgroup,
and gives containerd a process whose exit is the container's.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_HINT = "dev.gvisor.spec.mount."


def main(runsc, kubelet_folder, arguments):
    verb = next((word for word in arguments if word in ("create", "start", "kill")), None)
    # The pod's own network namespace. This release cannot start gVisor's network stack on recent kernels.
    whole = [runsc, "--network=host", *arguments]
    if verb is None:
        os.execv(runsc, whole)
    command = whole[: whole.index(verb)]
    if verb == "create":
        return _create(command, whole, Path(kubelet_folder))
    # Not a pipe, which the file server that `start` leaves behind would hold open.
    with tempfile.TemporaryFile() as output:
        code = subprocess.run(whole, stdout=output, stderr=output).returncode
        if code and verb == "kill" and _ask(command, "state", whole[-2]).get("status") != "running":
            return subprocess.run([*command, "delete", "--force", whole[-2]]).returncode
        output.seek(0)
        sys.stderr.buffer.write(output.read())
    return code


def _ask(command, verb, container):
    return json.loads(subprocess.run([*command, verb, container], capture_output=True).stdout or "{}")


def _create(command, whole, kubelet_folder):
    bundle, pid_file = (Path(whole[whole.index(flag) + 1]) for flag in ("--bundle", "--pid-file"))
    spec = json.loads((bundle / "config.json").read_text())
    is_sandbox = spec["annotations"]["io.kubernetes.cri.container-type"] == "sandbox"
    if is_sandbox:
        _complete_annotations(spec, kubelet_folder)
    (bundle / "config.json").write_text(json.dumps(spec))
    code = subprocess.run(whole).returncode
    if not (code or is_sandbox):
        pid_file.write_text(str(_fork_waiter(command, whole[-1])))
    return code


def _complete_annotations(spec, kubelet_folder):
    annotations = spec["annotations"]
    volumes = kubelet_folder / "pods" / annotations["io.kubernetes.cri.sandbox-uid"] / "volumes"
    for key in [key for key in annotations if key.startswith(_HINT) and key.endswith(".type")]:
        name = key.removeprefix(_HINT).removesuffix(".type")
        annotations[f"{_HINT}{name}.source"] = str(volumes / "kubernetes.io~empty-dir" / name)
        annotations[key] = "tmpfs"
    annotations["dev.gvisor.spec.cgroup-parent"] = str(Path(spec["linux"]["cgroupsPath"]).parent)


def _fork_waiter(command, container):
    """Starts a process that ends as the container does. A container has no process of its own on the node."""
    if pid := os.fork():
        return pid
    os.setsid()
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    while _ask(command, "state", container).get("status") == "created":
        time.sleep(0.1)
    os._exit(_ask(command, "wait", container).get("exitStatus", 137))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
