"""Whether an existing run is the one that was asked for, down to what its spec only refers to.

An AgentSpec or a dataset may have been edited since the run copied it. Reattaching would then pass the old
one's score off as the new one's. One that has since been deleted is no obstacle: the run has its own copy.
"""

import contextlib
from collections.abc import Mapping

from pydantic import ValidationError

from rollyard.api.agent import AgentSpec
from rollyard.api.benchmark import BenchmarkSpec
from rollyard.client.connection import Connection
from rollyard.client.specs import NameTaken
from rollyard.formats.benchmark import PLAN, BenchmarkPlan
from rollyard.kube.client import AGENT_SPECS, Object
from rollyard.storage.layout import join
from rollyard.tasks import datasets
from rollyard.tasks.datasets import index
from rollyard.tasks.datasets.selection import NothingToRun, select_tasks
from rollyard.tasks.errors import TaskError
from rollyard.util.differences import changed_paths
from rollyard.util.text import counted, listed

_MUTABLE = ("parallelism", "suspend", "cancel", "retryRound", "redrawRound", "endpoints", "minScored")


def differences(existing: Object, wanted: Object) -> list[str]:
    """The paths of the immutable fields in which two specs differ. Both need their defaults filled in."""
    first, second = (
        {key: value for key, value in spec.items() if key not in _MUTABLE} for spec in (existing, wanted)
    )
    return list(changed_paths(first, second, "spec."))


async def check_same(connection: Connection, existing: Object, wanted: Object) -> None:
    """Raises NameTaken unless running the spec `wanted` now would run what `existing` does."""
    if paths := differences(existing["spec"], wanted):
        tasks = any("dataset.uri" in path for path in paths) * " (its tasks, or their files, are other ones)"
        edits = [f"exists with a different {listed(paths)}{tasks}"]
    elif existing["kind"] == "Benchmark":
        edits = await _benchmark_edits(connection, existing)
    else:
        edits = await _rollout_edits(connection, existing)
    if edits:
        name = f"{existing['kind'].lower()}/{existing['metadata']['name']}"
        raise NameTaken(f"{name} {', and '.join(edits)}: use another name, or delete it")


async def _benchmark_edits(connection: Connection, benchmark: Object) -> list[str]:
    spec, store = BenchmarkSpec.model_validate(benchmark["spec"], extra="ignore"), connection.store
    folder = (benchmark.get("status") or {}).get("artifacts")
    plan = folder and await connection.retried(lambda: store.load(join(folder, PLAN), BenchmarkPlan))
    if not plan:
        return []  # it has copied nothing yet
    edits, referred = [], {ref.name for ref in spec.agent_refs or ()}
    for agent in plan.agents:
        if agent.name in referred:
            endpoint = benchmark["spec"].get("endpoints", {}).get(agent.name, {})
            edits += await _agent_edits(connection, agent.name, agent.spec, endpoint)
    if spec.dataset and (now := await connection.retried(lambda: index.read(store, plan.dataset))):
        try:
            tasks, _ = select_tasks(
                now, spec.select, spec.images or {}, builds=bool(connection.tenant.builds)
            )
        except NothingToRun:
            tasks = []
        new, old = ({task.name: task.digest for task in each} for each in (tasks, plan.tasks))
        if names := list(changed_paths(new, old)):
            edits.append(
                f"began before {counted(len(names), 'task')} of its dataset changed ({listed(names)})"
            )
    return edits


async def _rollout_edits(connection: Connection, rollout: Object) -> list[str]:
    spec, status, edits = rollout["spec"], rollout.get("status") or {}, []
    if "agentRef" in spec and "agentSnapshot" in status:
        edits += await _agent_edits(connection, spec["agentRef"]["name"], status["agentSnapshot"], {})
    if (task := spec["task"].get("dataset")) and "taskDigest" in status:
        with contextlib.suppress(TaskError):
            now = await connection.retried(
                lambda: datasets.resolve(connection.store, task["uri"], task["name"], task.get("digest"))
            )
            if now.digest != status["taskDigest"]:
                edits.append(f"began before task {task['name']} of its dataset changed")
    return edits


async def _agent_edits(connection: Connection, name: str, copy: Object, endpoint: Object) -> list[str]:
    """An edit that only follows the model to where the run's `endpoints` have it already is none."""
    item = await connection.retried(lambda: connection.kube.get(AGENT_SPECS, connection.namespace, name))
    if item is None:
        return []
    now, copy = _with_defaults(item["spec"]), _with_defaults(copy)
    followed = {f"model.{key}" for key, value in endpoint.items() if now.get("model", {}).get(key) == value}
    paths = [path for path in changed_paths(now, copy) if ".".join(path.split(".")[:2]) not in followed]
    moved = "; if its server has only moved, see `rollyard retry --base-url`" * (paths == ["model.baseURL"])
    return [f"began before AgentSpec {name} was edited ({listed(paths)}{moved})"] if paths else []


def _with_defaults(spec: Mapping[str, object]) -> Object:
    try:
        return AgentSpec.model_validate(spec).dump()
    except ValidationError:  # it was written for another release
        return dict(spec)
