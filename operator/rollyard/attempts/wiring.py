"""Adds to a task and its plan what only a Rollout knows: its variables, and the way to the egress proxy."""

from collections.abc import Sequence

from msgspec.structs import replace

from rollyard.api.rollout import TaskVariable
from rollyard.api.settings import Settings
from rollyard.formats import pod, variables
from rollyard.formats.plan import EgressProxy, Phase, PhaseKind, Plan
from rollyard.formats.task import ANY_HOST, Environment, TaskManifest
from rollyard.util.errors import RollyardError

_TESTS = (PhaseKind.GRADE, PhaseKind.REPEAT, PhaseKind.VERIFY)


def with_variables(task: TaskManifest, given: Sequence[TaskVariable]) -> TaskManifest:
    """Raises RollyardError if the task needs one that is not given. A Secret's stays a name."""
    if not task.variables:
        return task
    values = {
        each.name: variables.secret(each.name) if each.secret_key_ref else each.value or "" for each in given
    }
    if missing := [each.name for each in task.variables if each.required and each.name not in values]:
        raise RollyardError(variables.missing(missing))
    return replace(variables.settle(replace(task, metadata={}), values), metadata=task.metadata)


def agent_has_network(task: TaskManifest) -> bool:
    """Whether a task that goes through the egress proxy lets its agent reach any host, in every step."""
    agents = [step.agent for step in task.steps] or [task.agent]
    return all(each.egress and ANY_HOST in each.egress.hosts for each in agents)


def wired(plan: Plan, settings: Settings) -> Plan:
    """Raises RollyardError for a task that needs the egress proxy, if the chart runs none."""
    plan = replace(plan, secrets=sorted(variables.secrets_in(plan.task)) if plan.task.variables else [])
    if not plan.task.environment.egress:
        return plan
    if not (proxy := settings.egress_proxy):
        raise RollyardError(
            "the task has an allowlist, or a network that changes between its agent and its tests, and "
            "that needs the chart's egressProxy.enabled, and perhaps egressProxy.password"
        )

    def proxied(environment: Environment) -> Environment:
        return replace(environment, env=pod.proxy_variables(list(plan.task.hosts)) | environment.env)

    services = [replace(each, environment=proxied(each.environment)) for each in plan.task.services]
    return replace(
        plan,
        task=replace(plan.task, services=services),
        containers=[replace(each, environment=proxied(each.environment)) for each in plan.containers],
        phases=[replace(phase, hosts=_hosts(plan, phase)) for phase in plan.phases],
        egress_proxy=EgressProxy(host=proxy.host, port=proxy.port, secret=proxy.secret_name),
    )


def _hosts(plan: Plan, phase: Phase) -> list[str]:
    """As in Harbor: the agent's while it runs, the tests' while they do, and otherwise the environment's."""
    task = plan.task.at_step(phase.step)
    own = task.agent if phase.kind == PhaseKind.AGENT else task.verifier if phase.kind in _TESTS else None
    environment = next(each.environment for each in plan.containers if each.name == phase.container)
    network = (own and own.egress) or environment.egress
    return network.hosts if network else []
