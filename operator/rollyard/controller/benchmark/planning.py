"""Resolves everything that could change under a run, once, and writes it down as plan.json."""

from pydantic import ValidationError

from rollyard import __version__
from rollyard.agents.prepare import AgentError, prepare
from rollyard.api.agent import AgentSpec
from rollyard.api.base import explain
from rollyard.api.benchmark import MAX_SLOTS, BenchmarkSpec
from rollyard.api.settings import PinnedSettings, Tenant
from rollyard.controller.benchmark.git_import import GitImport
from rollyard.controller.benchmark.plan_errors import PlanError, Waiting
from rollyard.controller.benchmark.regrade import with_source
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.policy import check_dataset
from rollyard.formats import codec
from rollyard.formats.benchmark import PLAN, BenchmarkPlan, GitOrigin, PlannedAgent
from rollyard.kube.client import AGENT_SPECS, Object
from rollyard.storage import layout
from rollyard.tasks import datasets
from rollyard.tasks.datasets.selection import NothingToRun, check_variables, select_tasks
from rollyard.tasks.errors import TaskError
from rollyard.util.errors import RollyardError
from rollyard.util.timestamps import timestamp


def plan_uri(folder: str) -> str:
    """Where the plan of the Benchmark with this folder lies."""
    return layout.join(folder, PLAN)


async def write_plan(
    context: Context, item: Object, spec: BenchmarkSpec, folder: str, git: GitImport
) -> None:
    """Resolves and stores the plan. Another operator's would stand, so the caller reads it back."""
    namespace, name, uid = (item["metadata"][key] for key in ("namespace", "name", "uid"))
    agents, options = await _agents(context, namespace, spec), spec.template and spec.template.spec
    await context.check_store(namespace)
    origin = GitOrigin(**spec.dataset.origin.dump()) if spec.dataset and spec.dataset.origin else None
    if spec.git:
        commit, dataset = await git.result(item, spec.git)
        origin = GitOrigin(url=spec.git.url, ref=spec.git.ref, path=spec.git.path, commit=commit)
    else:
        dataset = _allowed(spec.dataset.uri if spec.dataset else "", context.tenants[namespace])
    builds = bool(context.tenants[namespace].builds)
    try:
        index = await datasets.read_index(context.stores[namespace], dataset)
        tasks, broken = select_tasks(index, spec.select, spec.images or {}, builds=builds)
        chosen, variables = {task.name for task in tasks}, (options and options.variables) or ()
        check_variables((row for row in index.tasks if row.name in chosen), {each.name for each in variables})
    except NothingToRun as error:
        raise PlanError(error.reason, str(error)) from error
    except (TaskError, codec.FormatError) as error:
        raise PlanError("DatasetUnreadable", str(error)) from error
    given, settings = options.dump() if options else {}, context.settings
    plan = BenchmarkPlan(
        namespace=namespace,
        name=name,
        uid=uid,
        created=timestamp(context.now()),
        dataset=dataset,
        git=origin,
        agents=agents,
        tasks=tasks,
        broken=broken,
        rollouts_per_task=spec.rollouts_per_task,
        tags=(options and options.tags) or {},
        template={name: given.get(name, {}) for name in ("timeouts", "grading", "sandbox")},
        pinned=PinnedSettings(defaults=settings.defaults, toolchains=settings.toolchains).dump(),
        rollyard_version=__version__,
    )
    plan = await with_source(plan, spec, context.stores[namespace], context.tenants[namespace])
    if plan.total > MAX_SLOTS:
        raise PlanError(
            "TooLarge",
            f"it would have {plan.total:,} rollouts, and the most is {MAX_SLOTS:,}: split it with select",
        )
    await context.stores[namespace].put_if_absent(plan_uri(folder), codec.encode(plan))


async def _agents(context: Context, namespace: str, spec: BenchmarkSpec) -> list[PlannedAgent]:
    """Copies of the agents, read afresh: the cache may lack an edit that came with the Benchmark."""
    found = {
        ref.name: await context.kube.get(AGENT_SPECS, namespace, ref.name) for ref in spec.agent_refs or ()
    }
    if missing := [name for name, item in found.items() if item is None]:
        raise Waiting(
            "WaitingForAgent", f"waiting for AgentSpec {', '.join(missing)}, which does not exist yet"
        )
    specs = {name: item["spec"] for name, item in found.items() if item}
    specs |= {agent.name: agent.spec.dump() for agent in spec.agents or ()}
    return [_snapshot(name, each) for name, each in specs.items()]


def _snapshot(name: str, spec: Object) -> PlannedAgent:
    """Copies an agent, or refuses one that every Rollout would refuse."""
    try:
        agent = AgentSpec.model_validate(spec)
        prepare(agent, name, toolchain=True)
    except ValidationError as error:
        raise PlanError("InvalidSpec", f"agent {name}: {explain(error)}") from error
    except AgentError as error:
        raise PlanError("InvalidSpec", f"agent {name}: {error}") from error
    return PlannedAgent(name=name, spec=agent.dump())


def _allowed(uri: str, tenant: Tenant) -> str:
    try:
        check_dataset(uri, tenant)
    except RollyardError as error:
        raise PlanError("DatasetNotAllowed", str(error)) from error
    return uri.rstrip("/")
