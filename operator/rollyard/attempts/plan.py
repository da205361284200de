"""From a task, an agent and a Rollout's options to the containers and phases of an attempt."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from rollyard.api.rollout import GradingOptions, RunOptions, Timeouts
from rollyard.api.settings import Settings
from rollyard.attempts.phases import PlannedStep, list_phases
from rollyard.attempts.wiring import wired
from rollyard.formats.agent import AgentPlan
from rollyard.formats.plan import (
    GRADER,
    SANDBOX,
    ControlAgent,
    Plan,
    PlannedContainer,
    PodTimeouts,
)
from rollyard.formats.task import Step, TaskManifest
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError

_DEADLINE_SLACK = 300  # for the phases that have no limit of their own


class AttemptId(NamedTuple):
    """Which attempt a plan is for, and where its files go."""

    namespace: str
    name: str
    uid: str
    number: int
    artifacts: str
    store_options: dict[str, str]


def build_plan(
    attempt: AttemptId,
    task: TaskManifest,
    bundle: str,
    agent: AgentPlan,
    options: RunOptions,
    settings: Settings,
    volumes: Mapping[str, list[str]],
) -> Plan:
    """Raises RollyardError for a task that has no image. `volumes` are the folders to mount, by container."""
    grading, own, default = (
        options.grading or GradingOptions(),
        options.timeouts or Timeouts(),
        settings.defaults,
    )
    environments = {SANDBOX: task.environment}
    if isolation_of(task, options) == "Separate":
        environments[GRADER] = task.verifier_environment or task.environment
    for name, environment in environments.items():
        if not environment.image:
            whose = "task's verifier" if name == GRADER else "task"
            raise RollyardError(
                f"the {whose} has no image: run `rollyard tasks build` and push it again, "
                f"or give an image for environment {environment.digest}"
            )
    timeouts = PodTimeouts(
        start=parse_duration(own.start or default.timeouts.start),
        store=parse_duration(settings.store_retry_for),
    )

    def planned(step: Step | None) -> PlannedStep:
        part = task.at_step(step.name if step else None)
        return PlannedStep(
            step,
            part,
            separate=isolation_of(part, options) == "Separate",
            agent_seconds=_limit(own.agent, part.agent.timeout_seconds, default.timeouts.agent),
            test_seconds=_limit(own.grading, part.verifier.timeout_seconds, default.timeouts.grading),
        )

    steps = [planned(step) for step in task.steps] or [planned(None)]
    plan = Plan(
        namespace=attempt.namespace,
        name=attempt.name,
        uid=attempt.uid,
        attempt=attempt.number,
        artifacts=attempt.artifacts,
        store_options=attempt.store_options,
        bundle=bundle,
        task=replace(task, metadata={}),
        agent=agent,
        timeouts=timeouts,
        containers=[
            PlannedContainer(name=name, environment=environment, volumes=volumes.get(name, []))
            for name, environment in environments.items()
        ],
        phases=list_phases(steps, environments, timeouts.start),
        require_files=grading.require_files or [],
        reward_key=grading.reward_key,
        control=_control(task, agent),
    )
    return wired(plan, settings)


def isolation_of(task: TaskManifest, options: RunOptions) -> str:
    """Shared or Separate: the Rollout's choice, or else the task's."""
    return (options.grading and options.grading.isolation) or ("Separate" if task.separate else "Shared")


def deadline_seconds(plan: Plan) -> int:
    """The pod's backstop: longer than every limit that the pod enforces itself, put end to end."""
    total = sum(phase.seconds for phase in plan.phases) + _DEADLINE_SLACK
    total += 2 * plan.timeouts.store + plan.timeouts.grace  # the fetch and the upload; stopping the agent
    total += model.retry_seconds + model.pause_seconds if (model := plan.agent.model) else 0
    return min(math.ceil(total), 2**31 - 1)


def _limit(given: str | None, of_task: float | None, fallback: str) -> float:
    return parse_duration(given) if given else of_task or parse_duration(fallback)


def _control(task: TaskManifest, agent: AgentPlan) -> ControlAgent | None:
    control: ControlAgent = "oracle" if task.has_solution else "nop"
    return None if agent.preset == control else control
