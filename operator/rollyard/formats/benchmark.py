"""plan.json: what a Benchmark resolved at its start, and the slots that follow from it.

The plan and the slots' result.json files are the whole record of a run, so a reader needs no cluster.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from rollyard.formats.codec import Message

PLAN = "plan.json"  # in the Benchmark's folder
SLOTS = "slots"  # beside it: a folder for each `Slot.name`

_NUMBER = "(0|[1-9][0-9]{0,8})"
_SLOT_NAME = re.compile(f"t{_NUMBER}-a{_NUMBER}-n{_NUMBER}(?:-r([1-9][0-9]{{0,8}}))?")


class Slot(NamedTuple):
    """One rollout's place in a Benchmark. `task` and `agent` index the plan's lists; all count from 0.

    A slot runs at most once in each retry round, and may skip rounds, round 0 included. Of its results, the
    one with the highest round counts.
    """

    task: int
    agent: int
    replicate: int
    round: int = 0

    @property
    def name(self) -> str:
        """Made of numbers alone, so that it is a valid key and object name whatever the task is called."""
        return f"t{self.task}-a{self.agent}-n{self.replicate}" + (f"-r{self.round}" if self.round else "")

    @classmethod
    def parse(cls, name: str) -> Self | None:
        match = _SLOT_NAME.fullmatch(name)
        return cls(*map(int, match.groups("0"))) if match else None


class PlannedAgent(Message, kw_only=True):
    name: str
    spec: dict[str, Any]  # an AgentSpec's spec, as in a manifest


class PlannedTask(Message, kw_only=True):
    name: str
    digest: str
    image: str | None = None  # from `spec.images`, for a task that names none
    verifier_image: str | None = None  # the same for its separate verifier environment
    service_images: dict[str, str] = {}  # and for its services, by their builds' digests
    metadata: dict[str, Any] = {}


class BrokenTask(Message, kw_only=True):
    """Selected, but it cannot run. It has no slots."""

    name: str
    reason: str


class GitOrigin(Message, kw_only=True):
    url: str
    ref: str | None = None
    path: str | None = None
    commit: str


class BenchmarkPlan(Message, kw_only=True):
    format_version: int = 2
    namespace: str
    name: str
    uid: str
    created: str  # RFC 3339
    dataset: str  # the URI; for a git source, where the commit was imported to
    git: GitOrigin | None = None
    agents: list[PlannedAgent]
    tasks: list[PlannedTask]
    broken: list[BrokenTask] = []
    rollouts_per_task: int = 1
    tags: dict[str, str] = {}
    template: dict[str, Any] | None = None  # its timeouts, grading and sandbox; None if not recorded
    # Version 1 has neither of these, and its rollouts follow the chart's values of the day.
    pinned: dict[str, Any] | None = None  # the chart's `defaults` and `toolchains` at the start
    rollyard_version: str | None = None  # of the operator that planned it
    regrade_of: str | None = None  # the folder of the Benchmark whose kept work this one grades
    regraded_slots: list[str] = []  # by position, the name of the slot there

    @property
    def total(self) -> int:
        return len(self.tasks) * len(self.agents) * self.rollouts_per_task

    def slot(self, position: int, round: int = 0) -> Slot:
        """Positions run from 0 to `total`, task by task and then agent by agent, so groups are adjacent."""
        group, replicate = divmod(position, self.rollouts_per_task)
        task, agent = divmod(group, len(self.agents))
        return Slot(task, agent, replicate, round)

    def position(self, slot: Slot) -> int:
        """The same in every round."""
        return (slot.task * len(self.agents) + slot.agent) * self.rollouts_per_task + slot.replicate

    def slots(self, round: int = 0) -> Iterator[Slot]:
        return (self.slot(position, round) for position in range(self.total))

    def parse_slot(self, name: str) -> Slot | None:
        """None for a name that is not one of this plan's slots."""
        slot = Slot.parse(name)
        if slot is None or slot.task >= len(self.tasks) or slot.agent >= len(self.agents):
            return None
        return slot if slot.replicate < self.rollouts_per_task else None
