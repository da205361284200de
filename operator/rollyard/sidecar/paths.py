"""Every path that an attempt uses."""

from pathlib import Path
from typing import NamedTuple

from rollyard.formats import pod
from rollyard.formats.plan import SANDBOX


class PodPaths(NamedTuple):
    """As they are in a pod. Tests move them into a folder."""

    # In the sidecar's container.
    work: Path = Path(pod.WORK_DIR)
    sandbox_socket: Path = Path(pod.SANDBOX_SOCKET)
    grader_socket: Path = Path(pod.GRADER_SOCKET)
    variables: Path = Path(pod.VARIABLES_DIR)
    services: Path = Path(pod.SERVICES_DIR)
    termination_log: Path = Path(pod.TERMINATION_LOG)
    model_key: Path = Path(pod.MODEL_KEY_DIR)
    # In a runner's. The sidecar never opens these.
    instruction: str = pod.INSTRUCTION_FILE
    agent: str = pod.AGENT_DIR
    toolchain: str = pod.TOOLCHAIN_DIR
    tests: str = "/tests"
    solution: str = "/solution"
    setup_files: str = "/setup_files"
    agent_logs: str = "/logs/agent"
    verifier_logs: str = "/logs/verifier"
    artifacts: str = "/logs/artifacts"

    def tests_snapshot(self, container: str) -> Path:
        return self.work / f"{container}-tests.snapshot"

    def socket(self, container: str) -> Path:
        return self.sandbox_socket if container == SANDBOX else self.grader_socket
