"""The first container of a pod with mounts or services: fills the volumes that they need as they start."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rollyard.formats import pod
from rollyard.formats.outcomes import Outcome
from rollyard.sidecar import transfers
from rollyard.sidecar.errors import AttemptFailed
from rollyard.storage.store import Store


async def fill(environment: Mapping[str, str], root: Path, hosts: Path = Path("/etc/hosts")) -> None:
    """Each volume that the pod has is a folder of `root`, and is known by its name."""
    plan = await transfers.fetch_plan(environment)
    if (root / pod.SERVICE_RUNNER_VOLUME).is_dir():
        for entry in Path(pod.RUNNER_SOURCE).iterdir():
            _copy(entry, root / pod.SERVICE_RUNNER_VOLUME)
    if (root / pod.HOSTS_VOLUME).is_dir():
        lines = [f"{address}\t{name}\n" for name, address in plan.task.hosts.items()]
        (root / pod.HOSTS_VOLUME / "hosts").write_text("".join([hosts.read_text(), "\n", *lines]))
    if volumes := list(root.glob(f"*{pod.FILES_VOLUME}")):
        with tempfile.TemporaryDirectory() as scratch:
            await transfers.fetch_bundle(plan, Store(plan.store_options), bundle := Path(scratch, "bundle"))
            for volume in volumes:
                _copy(bundle / pod.MOUNTED, volume)
            for folder, _, _ in os.walk(bundle):
                Path(folder).chmod(0o700)


def _copy(source: Path, into: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, into / source.name, symlinks=True)
    else:
        shutil.copy2(source, into)


def main() -> int:
    """The exit code tells the operator whether another attempt may do better."""
    try:
        asyncio.run(fill(os.environ, Path(pod.VOLUMES_DIR)))
    except AttemptFailed as error:
        print(error, file=sys.stderr)
        return os.EX_TEMPFAIL if error.failure.outcome == Outcome.STORAGE_FAILED else os.EX_DATAERR
    return 0


if __name__ == "__main__":
    sys.exit(main())
