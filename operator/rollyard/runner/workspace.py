"""The verbs that keep an agent's work, and put it back for a regrade. The frames travel in parts."""

from collections.abc import Iterator

from rollyard.runner import processes, protocol
from rollyard.runner.changes import Baseline
from rollyard.runner.channel import Channel
from rollyard.runner.protocol import Fields, Frame
from rollyard.runner.replaying import Replay

_PART_BYTES = 16 << 20


class WorkspaceVerbs:
    """They are apart from the others, since few rollouts use them."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._changes: Iterator[Frame] = iter(())
        self._replay = Replay()
        self.verbs = self.baseline, self.changed_files, self.replay, self.finish_replay, self.running

    def baseline(self, roots: list[str], skip: list[str]) -> None:
        self._changes = Baseline(roots, skip).changes()

    def changed_files(self) -> Fields:
        """Sends the next part of what has changed since `baseline`."""
        sent = 0
        for frame in self._changes:
            self._channel.send(*frame)
            if (sent := sent + protocol.HEADER.size + len(frame[1])) >= _PART_BYTES:
                return {"more": True}
        return {"more": False}

    def replay(self) -> None:
        self._channel.pass_incoming(self._replay.write)

    def finish_replay(self) -> None:
        self._replay.finish()

    def running(self) -> Fields:
        """The names of the container's processes."""
        return {"names": sorted({process.name for process in processes.descendants()})[:100]}
