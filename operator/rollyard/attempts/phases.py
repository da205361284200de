"""The phases of an attempt, in order. A task without steps is planned as one step that has no name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rollyard.formats.plan import GRADER, SANDBOX, Phase, PhaseKind, When
from rollyard.formats.task import Environment, Step, TaskManifest

_MCP_SECONDS = 60
_DECOY_SECONDS = 30  # for a test.sh that only waits
_CONTROL_RUNS = 3  # the controls together get this many times the limit of the tests


class PlannedStep(NamedTuple):
    """A step with the Rollout's options applied."""

    step: Step | None
    task: TaskManifest  # as it is during the step
    separate: bool
    agent_seconds: float
    test_seconds: float

    @property
    def agent(self) -> Phase:
        settings = self.task.agent
        return Phase(kind=PhaseKind.AGENT, user=settings.user, env=settings.env, seconds=self.agent_seconds)

    @property
    def tests(self) -> Phase:
        return Phase(
            kind=PhaseKind.GRADE,
            container=GRADER if self.separate else SANDBOX,
            user=self.task.verifier.user,
            env=self.task.verifier.env,
            seconds=self.test_seconds,
        )

    def named(self, phase: Phase) -> Phase:
        return replace(phase, step=self.step.name if self.step else None)


def list_phases(
    steps: Sequence[PlannedStep], environments: Mapping[str, Environment], start_seconds: float
) -> list[Phase]:
    """Every step's controls come at the very end, since running tests again could disturb a later step."""
    first_tests = {step.tests.container: step.tests for step in reversed(steps)}
    phases = [
        Phase(kind=PhaseKind.CONNECT, seconds=start_seconds),
        _like(steps[0].agent, PhaseKind.STAGE),
        *([_like(first_tests[GRADER], PhaseKind.STAGE)] if GRADER in first_tests else []),
        *(_like(tests, PhaseKind.SNAPSHOT) for tests in first_tests.values()),
    ]
    for number, step in enumerate(steps):
        earlier = steps[:number]
        phases += map(step.named, _before_agent(step, earlier, environments, start_seconds))
        if not earlier and SANDBOX in first_tests:
            phases.append(step.named(_like(first_tests[SANDBOX], PhaseKind.SURVEY)))
        phases.append(step.named(step.agent))
        phases += map(step.named, _after_agent(step, earlier, environments, is_last=step is steps[-1]))
    for step in reversed(steps):
        seconds = _CONTROL_RUNS * step.test_seconds + 2 * _DECOY_SECONDS
        phases.append(
            step.named(replace(_like(step.tests, PhaseKind.VERIFY, seconds), when=When.SUSPECT_PASS))
        )
    return [replace(phase, network=environments[phase.container].network) for phase in phases]


def _before_agent(
    step: PlannedStep, earlier: Sequence[PlannedStep], environments: Mapping[str, Environment], seconds: float
) -> Iterator[Phase]:
    if earlier:
        yield Phase(kind=PhaseKind.CLEAR)
    yield _like(step.agent, PhaseKind.INSTALL)
    if not earlier:
        yield _health(SANDBOX, environments)
    if step.step:
        check = step.step.healthcheck
        yield Phase(
            kind=PhaseKind.PREPARE,
            user=step.agent.user,
            seconds=seconds + (check.longest_seconds if check else 0),
        )
    if any(server.url for server in environments[SANDBOX].mcp_servers):
        yield Phase(kind=PhaseKind.MCP, seconds=_MCP_SECONDS)
    yield _like(step.tests, PhaseKind.CHECK)  # only now, since ENTRYPOINT may make the verifier's user
    if step.separate:
        yield _like(step.tests, PhaseKind.MEASURE)


def _after_agent(
    step: PlannedStep,
    earlier: Sequence[PlannedStep],
    environments: Mapping[str, Environment],
    *,
    is_last: bool,
) -> Iterator[Phase]:
    tests = step.tests
    yield Phase(kind=PhaseKind.RECORD)
    for hook in (each for each in step.task.collect if not each.service):
        yield Phase(
            kind=PhaseKind.COLLECT, command=hook.command, user=hook.user, seconds=hook.timeout_seconds
        )
    if step.separate and is_last:
        yield Phase(kind=PhaseKind.STOP)
    yield Phase(kind=PhaseKind.SAVE)
    if step.separate and not any(each.separate for each in earlier):
        yield _health(GRADER, environments)  # only now, since the two containers share their ports
        yield _like(tests, PhaseKind.SURVEY)
    if step.separate:
        yield _like(tests, PhaseKind.CARRY)
    if step.task.visited_services:
        seconds = sum(hook.timeout_seconds for hook in step.task.collect if hook.service)
        yield _like(tests, PhaseKind.SERVICES, seconds)
    yield _like(tests, PhaseKind.SCREEN, _DECOY_SECONDS)
    yield tests
    yield replace(tests, kind=PhaseKind.REPEAT, when=When.NO_PROOF)


def _like(phase: Phase, kind: PhaseKind, seconds: float = 0) -> Phase:
    return replace(phase, kind=kind, seconds=seconds)


def _health(container: str, environments: Mapping[str, Environment]) -> Phase:
    seconds = sum(check.longest_seconds for check in environments[container].healthchecks)
    return Phase(kind=PhaseKind.HEALTH, container=container, seconds=seconds)
