"""From a task, an agent and a Rollout's options to the containers and phases of an attempt."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from rollyard.api.rollout import Grading, RunOptions, Timeouts
from rollyard.api.settings import Settings
from rollyard.formats.agent import AgentPlan
from rollyard.formats.plan import (
    GRADER,
    SANDBOX,
    ControlAgent,
    Phase,
    PhaseKind,
    Plan,
    PlannedContainer,
    PodTimeouts,
    When,
)
from rollyard.formats.task import Environment, TaskManifest
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError

_DEADLINE_SLACK = 300  # for the phases that have no limit of their own
_DECOY_SECONDS = 30  # for a test.sh that only waits
_CONTROL_RUNS = 3  # the controls together get this many times the limit of the tests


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
    grading, own, default = options.grading or Grading(), options.timeouts or Timeouts(), settings.defaults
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
    agent_seconds = _limit(own.agent, task.agent.timeout_seconds, default.timeouts.agent)
    test_seconds = _limit(own.grading, task.verifier.timeout_seconds, default.timeouts.grading)
    return Plan(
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
        phases=list_phases(task, environments, timeouts.start, agent_seconds, test_seconds),
        require_files=grading.require_files or [],
        reward_key=grading.reward_key,
        control=_control(task, agent),
    )


def isolation_of(task: TaskManifest, options: RunOptions) -> str:
    """Shared or Separate: the Rollout's choice, or else the task's."""
    return (options.grading and options.grading.isolation) or ("Separate" if task.separate else "Shared")


def list_phases(
    task: TaskManifest,
    environments: Mapping[str, Environment],
    start_seconds: float,
    agent_seconds: float,
    test_seconds: float,
) -> list[Phase]:
    """The phases of an attempt. With a grader among the environments, the tests run there."""
    separate = GRADER in environments
    sandbox = Phase(kind=PhaseKind.AGENT, user=task.agent.user, env=task.agent.env, seconds=agent_seconds)
    tests = Phase(
        kind=PhaseKind.GRADE,
        container=GRADER if separate else SANDBOX,
        user=task.verifier.user,
        env=task.verifier.env,
        seconds=test_seconds,
    )

    verify_seconds = _CONTROL_RUNS * test_seconds + 2 * _DECOY_SECONDS

    def like(phase: Phase, kind: PhaseKind, seconds: float = 0) -> Phase:
        return replace(phase, kind=kind, seconds=seconds)

    def health(container: str) -> Phase:
        seconds = sum(check.longest_seconds for check in environments[container].healthchecks)
        return Phase(kind=PhaseKind.HEALTH, container=container, seconds=seconds)

    def if_separate(*phases: Phase) -> tuple[Phase, ...]:
        return phases if separate else ()

    phases = [
        Phase(kind=PhaseKind.CONNECT, seconds=start_seconds),
        like(sandbox, PhaseKind.STAGE),
        *if_separate(like(tests, PhaseKind.STAGE)),
        like(tests, PhaseKind.SNAPSHOT),
        like(sandbox, PhaseKind.INSTALL),
        health(SANDBOX),
        like(tests, PhaseKind.CHECK),  # only now, since ENTRYPOINT may make the verifier's user
        *if_separate(like(tests, PhaseKind.MEASURE)),
        *(() if separate else (like(tests, PhaseKind.SURVEY),)),
        sandbox,
        Phase(kind=PhaseKind.RECORD),
        *(
            Phase(kind=PhaseKind.COLLECT, command=hook.command, user=hook.user, seconds=hook.timeout_seconds)
            for hook in task.collect
        ),
        *if_separate(Phase(kind=PhaseKind.STOP)),
        Phase(kind=PhaseKind.SAVE),
        # The grader's services start only now, since the two containers share their ports.
        *if_separate(health(tests.container), like(tests, PhaseKind.SURVEY), like(tests, PhaseKind.CARRY)),
        like(tests, PhaseKind.SCREEN, _DECOY_SECONDS),
        tests,
        replace(tests, kind=PhaseKind.REPEAT, when=When.NO_PROOF),
        replace(tests, kind=PhaseKind.VERIFY, when=When.SUSPECT_PASS, seconds=verify_seconds),
    ]
    return [replace(phase, network=environments[phase.container].network) for phase in phases]


def deadline_seconds(plan: Plan) -> int:
    """The pod's backstop: longer than every limit that the pod enforces itself, put end to end."""
    total = sum(phase.seconds for phase in plan.phases) + _DEADLINE_SLACK
    total += 2 * plan.timeouts.store + plan.timeouts.grace  # the fetch and the upload; stopping the agent
    total += plan.agent.model.retry_seconds if plan.agent.model else 0
    return min(math.ceil(total), 2**31 - 1)


def _limit(given: str | None, of_task: float | None, fallback: str) -> float:
    return parse_duration(given) if given else of_task or parse_duration(fallback)


def _control(task: TaskManifest, agent: AgentPlan) -> ControlAgent | None:
    control: ControlAgent = "oracle" if task.has_solution else "nop"
    return None if agent.preset == control else control
