"""Brings an agent's own files, and its installed packages, from the store into the sandbox."""

import platform
import shutil

from rollyard.formats.agent import StoredFolder
from rollyard.formats.outcomes import Outcome
from rollyard.formats.pod import AGENT_FOLDER, AGENT_PACKAGES
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import AttemptFailed
from rollyard.sidecar.transfers import persist
from rollyard.storage.store import NotFound
from rollyard.tasks import bundles
from rollyard.tasks.errors import TaskError


async def stage_folder(attempt: Attempt, sandbox: Container, user: str | None) -> None:
    """Does nothing for an agent that has no folder."""
    launch, machine = attempt.plan.agent.launch, platform.machine()
    if launch.packages and machine not in launch.packages:
        raise AttemptFailed(
            Outcome.SETUP_FAILED,
            f"the agent's dependencies could not be installed for {machine} nodes: "
            "change them, or choose other nodes with pod.nodeSelector",
        )
    for stored, destination in (
        (launch.folder, AGENT_FOLDER),
        (launch.packages.get(machine), AGENT_PACKAGES),
    ):
        if stored:
            await _stage(attempt, stored, sandbox, destination, user)


async def _stage(
    attempt: Attempt, stored: StoredFolder, sandbox: Container, destination: str, user: str | None
) -> None:
    archive, unpacked = attempt.paths.work / "agent.tar.gz", attempt.paths.work / "agent"
    try:
        await persist(lambda: attempt.store.download(stored.uri, archive), attempt.plan.timeouts.store)
        bundles.unpack(archive, unpacked, stored.digest)
        if not (top := unpacked / destination.rpartition("/")[2]).is_dir():
            raise TaskError("it is another kind of bundle")
    except (NotFound, TaskError) as error:
        reason = str(error).removesuffix(": push the task again")
        message = f"cannot fetch the agent's files ({reason}): run it again from its folder"
        raise AttemptFailed(Outcome.SETUP_FAILED, message) from None
    await sandbox.put(top, destination, user=user)
    archive.unlink()
    shutil.rmtree(unpacked)
