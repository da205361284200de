"""An agent's kept work, and where a regrade finds it."""

from rollyard.formats.codec import Message


class Workspace(Message, kw_only=True):
    """What the keep phase stored: every change that the agent made to the sandbox's files."""

    format_version: int = 1
    parts: int = 0  # files in the attempt's workspace/ folder, each a gzip of the runner's frames
    inputs: str = ""  # the digest of the task's files that the agent could see
    processes: list[str] = []  # that were still running, and whose state no file holds
    problem: str | None = None  # why the work was not kept whole


class RegradeSource(Message, kw_only=True):
    """The attempt whose work is graded again."""

    artifacts: str
    attempt: int
