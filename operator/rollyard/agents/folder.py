"""An agent that brings its own files, and the Python on which it runs."""

from msgspec.structs import replace

from rollyard.api.agent import AgentSpec
from rollyard.formats.agent import Launch, StoredFolder
from rollyard.formats.pod import AGENT_FOLDER, AGENT_PACKAGES, TOOLCHAIN_DIR
from rollyard.storage.layout import agent_bundle

PYTHON = f"{TOOLCHAIN_DIR}/bin/rollyard-python"


def gets_python(spec: AgentSpec) -> bool:
    """Whether the agent's toolchain is the Python in Rollyard's own image."""
    return bool(spec.folder and spec.command and not spec.image)


def with_folder(launch: Launch, spec: AgentSpec) -> Launch:
    """Has the sidecar stage the spec's folder, and starts a command for Python on the agent's own."""
    if not (folder := spec.folder):
        return launch

    def stored(digest: str) -> StoredFolder:
        return StoredFolder(uri=agent_bundle(folder.uri, digest), digest=digest)

    env, command = {"ROLLYARD_AGENT_FOLDER": AGENT_FOLDER}, launch.command
    if gets_python(spec):
        env |= {"ROLLYARD_PYTHON": PYTHON, "ROLLYARD_AGENT_PACKAGES": AGENT_PACKAGES}
        if command[0] in ("python", "python3"):
            command = [PYTHON, *command[1:]]
        elif command[0].startswith(f"{AGENT_FOLDER}/") and command[0].endswith(".py"):
            command = [PYTHON, *command]
    return replace(
        launch,
        command=command,
        env=launch.env | env,
        folder=stored(folder.digest),
        packages={machine: stored(digest) for machine, digest in (folder.packages or {}).items()},
    )
