"""The Python client: submit tasks, and take graded groups as they finish."""

import contextlib
import difflib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from rollyard.api.agent import AgentSpec
from rollyard.api.benchmark import BenchmarkSpec, Select
from rollyard.api.names import API_VERSION
from rollyard.api.rollout import DatasetTask, InlineTask, RolloutSpec, RunOptions
from rollyard.client import agent_folder, reattach, sources, specs, targets
from rollyard.client.attempts import RolloutChoice, find
from rollyard.client.batch import Batch
from rollyard.client.connection import RETRY_FOR, Connection, connect
from rollyard.client.result import RolloutResult
from rollyard.client.sources import Location
from rollyard.client.tracker import has_ended, until
from rollyard.kube.client import AGENT_SPECS, ROLLOUTS, KubeError, Object
from rollyard.ledger.slots import read_result
from rollyard.storage.layout import Artifacts
from rollyard.tasks.errors import TaskError
from rollyard.util.errors import RollyardError

Agent = str | Path | AgentSpec | Mapping[str, Any]
Options = RunOptions | Mapping[str, Any]

PARALLELISM = 64
_BUILT_IN = ("oracle", "nop")


class Client:
    """Use it with `async with`. `retry_for` is how many seconds it waits out the API server or the store."""

    def __init__(
        self,
        namespace: str | None = None,
        context: str | None = None,
        *,
        kubeconfig: str | None = None,
        retry_for: float = RETRY_FOR,
    ) -> None:
        self._where = namespace, context, kubeconfig
        self._stack = contextlib.AsyncExitStack()
        self._connection: Connection | None = None
        self._retry_for = retry_for

    async def __aenter__(self) -> Self:
        namespace, context, kubeconfig = self._where
        self._connection = await self._stack.enter_async_context(
            connect(namespace, context, kubeconfig=kubeconfig, retry_for=self._retry_for)
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connection = None
        await self._stack.aclose()

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            raise RollyardError(
                "the client is not open: use it inside `async with rollyard.Client() as client`"
            )
        return self._connection

    async def submit(
        self,
        tasks: Location | Sequence[Location],
        *,
        agent: Agent,
        rollouts_per_task: int = 1,
        name: str | None = None,
        names: Sequence[str] | None = None,
        parallelism: int = PARALLELISM,
        options: Options | None = None,
        tags: Mapping[str, str] | None = None,
        halt_after: int = 10,
        env: Mapping[str, str] | None = None,
    ) -> Batch:
        """Starts a Benchmark, or reattaches to the one called `name` if that runs the same things.

        `tasks` is a folder of tasks, a list of task folders, or a dataset's URI; `names` picks among them.
        A task that either list has twice gets two groups.
        `agent` is an AgentSpec's name or its spec. `options` is a Rollout's spec without its agent and task.
        `env` has the values of the task folders' ${NAME}; nothing is taken from this process's environment.
        """
        names = sources.repeated_names(sources.as_list(tasks)) if names is None else names
        select = None if names is None else specs.validated(Select, {"names": names}, "names")
        fields = {
            "select": select,
            "rolloutsPerTask": rollouts_per_task,
            "template": {"spec": _run_options(options, tags)},
            "parallelism": parallelism,
            "haltAfter": halt_after,
        }
        spec = specs.validated(BenchmarkSpec, fields | await self.agent_fields([agent], name), "the batch")
        uri = sources.dataset_of(tasks)
        if uri is not None:
            refuse_variables(uri, env)
        else:
            chosen = sources.find_folders(sources.as_list(tasks), select)
            found = await sources.read_tasks(chosen, variables=env)
            uri = await sources.push(self.connection, found, self._retry_for)
        return await self.start(
            spec.dump() | {"dataset": {"uri": uri}}, name or specs.generated_name("batch")
        )

    async def push(self, tasks: Location | Sequence[Location], env: Mapping[str, str] | None = None) -> str:
        """Stores task folders unless they are there, and returns a dataset's URI to submit with `names`."""
        found = await sources.read_tasks(sources.find_folders(sources.as_list(tasks)), variables=env)
        return await sources.push(self.connection, found, self._retry_for)

    async def start(self, spec: Object, name: str, labels: Mapping[str, str] | None = None) -> Batch:
        """As `submit`, for a Benchmark's whole spec as it is written in a manifest."""
        resource, existed = await self._create("benchmark", name, spec, labels)
        batch = Batch(self.connection, resource, reattached=existed)
        if existed and spec.get("parallelism") not in (None, resource["spec"].get("parallelism")):
            await batch.change({"parallelism": spec["parallelism"]})
        return batch

    async def attach(self, name: str) -> Batch:
        """A Benchmark that exists, whoever made it."""
        resource = await self.connection.retried(lambda: targets.fetch(self.connection, "benchmark", name))
        return Batch(self.connection, resource, reattached=True)

    async def result(
        self, target: str, *, task: str | None = None, agent: str | None = None, replicate: int | None = None
    ) -> RolloutResult:
        """The result of one rollout that has ended, chosen as `rollyard show` chooses it."""
        connection, choice = self.connection, RolloutChoice(task, agent, replicate)
        opened = await connection.retried(
            lambda: targets.resolve(connection, target, "benchmark" if task else "rollout")
        )
        found, *others = await connection.retried(lambda: find(opened, choice))
        if others:
            raise RollyardError(f"{len(others) + 1} rollouts match: choose one with agent= and replicate=")
        if found.result is None:
            raise RollyardError(f"{target} has not ended, so it has no result yet")
        return RolloutResult(found.result, connection, opened.store)

    async def run(
        self,
        task: Location | DatasetTask | InlineTask,
        *,
        agent: Agent,
        name: str | None = None,
        options: Options | None = None,
        tags: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> RolloutResult:
        """Runs one Rollout to its end, graded or not.

        One with a `name` stays in the cluster and is reattached to. One without is deleted once it has ended
        or this call is cancelled, since nobody could find it again; its artifacts are kept.
        """
        chosen = await self._agent(agent, "rollout", name)
        fields = {"agentRef": {"name": chosen}} if isinstance(chosen, str) else {"agent": chosen}
        source = await self._task_source(task, env)
        spec = specs.validated(
            RolloutSpec, _run_options(options, tags) | fields | {"task": source}, "the rollout"
        )
        connection, own_name = self.connection, name or specs.generated_name("run")
        try:
            rollout, _ = await self._create("rollout", own_name, spec.dump())
            status = (await until(connection, "rollout", rollout, has_ended))["status"]
            artifacts = Artifacts(status["artifacts"])
            result = await connection.retried(lambda: read_result(connection.store, artifacts))
        finally:
            if name is None:
                with contextlib.suppress(KubeError):
                    await connection.kube.delete(ROLLOUTS, connection.namespace, own_name)
        if result is None:
            raise RollyardError(
                f"rollout/{own_name} has no result.json in the store: {status.get('message')}"
            )
        return RolloutResult(result, connection)

    async def agent_fields(self, agents: Sequence[Agent], name: str | None) -> Object:
        """The `agentRefs` and `agents` of the Benchmark that will be called `name`."""
        fields: Object = {}
        for agent in agents:
            chosen = await self._agent(agent, "benchmark", name)
            if isinstance(chosen, str):
                fields.setdefault("agentRefs", []).append({"name": chosen})
            else:
                own = agent_folder.name_of(agent) if isinstance(agent, Path) else chosen.preset or "command"
                fields.setdefault("agents", []).append({"name": own, "spec": chosen.dump()})
        return fields

    async def _agent(self, agent: Agent, kind: targets.KindName, name: str | None) -> str | AgentSpec:
        """The operator would wait for a missing AgentSpec, but here it is far more often a typing error."""
        if isinstance(agent, Path):
            return await agent_folder.push(self.connection, agent)
        if not isinstance(agent, str):
            return specs.validated(AgentSpec, agent, "the agent")
        kube, namespace = self.connection.kube, self.connection.namespace

        async def list_names() -> list[str]:
            return [item["metadata"]["name"] async for item in kube.list(AGENT_SPECS, namespace)]

        if agent in (known := await self.connection.retried(list_names)):
            return agent
        if agent in _BUILT_IN:
            return AgentSpec.model_validate({"preset": agent})
        if name is not None:
            earlier = await self.connection.retried(partial(kube.get, targets.KINDS[kind], namespace, name))
            if earlier:
                return agent  # that run has its own copy
        near = difflib.get_close_matches(agent, [*known, *_BUILT_IN]) or [*known[:8], *_BUILT_IN]
        raise RollyardError(
            f"namespace {namespace} has no AgentSpec {agent!r}: apply it, or try {', '.join(near)}"
        )

    async def _task_source(
        self, task: Location | DatasetTask | InlineTask, env: Mapping[str, str] | None
    ) -> Object:
        if not isinstance(task, str | os.PathLike):
            refuse_variables("this task", env)
            return {"inline" if isinstance(task, InlineTask) else "dataset": task}
        if sources.dataset_of(task):
            raise TaskError(
                f"{task} is a whole dataset: name one task with rollyard.DatasetTask(uri=, name=)"
            )
        if len(chosen := sources.find_folders([task])) > 1:
            raise TaskError(f"{task} holds {len(chosen)} tasks: give one of them, or use submit")
        found = await sources.read_tasks(chosen, variables=env)
        if found.broken:
            raise TaskError(f"{task} cannot run: {found.broken[0].reason}")
        return {
            "dataset": {
                "uri": await sources.push(self.connection, found, self._retry_for),
                "name": chosen[0].name,
            }
        }

    async def _create(
        self, kind: targets.KindName, name: str, spec: Object, labels: Mapping[str, str] | None = None
    ) -> tuple[Object, bool]:
        """Returns the resource, and whether it existed already."""
        targets.check_name(name)
        kube, namespace = self.connection.kube, self.connection.namespace
        metadata = {"name": name, "labels": dict(labels or {})}
        body = {"apiVersion": API_VERSION, "kind": kind.title(), "metadata": metadata, "spec": spec}
        try:
            return await self.connection.retried(
                lambda: kube.create(targets.KINDS[kind], namespace, body)
            ), False
        except KubeError as error:
            if error.reason != "AlreadyExists":
                raise
        existing = await self.connection.retried(lambda: targets.fetch(self.connection, kind, name))
        # A dry run under a free name fills in the defaults exactly as the API server did for the other.
        probe, path = body | {"metadata": {"generateName": "probe-"}}, targets.KINDS[kind].path(namespace)
        wanted = await self.connection.retried(
            lambda: kube.request("POST", path, probe, params={"dryRun": "All"})
        )
        await reattach.check_same(self.connection, existing, wanted["spec"])
        return existing, True


def refuse_variables(source: str, env: Mapping[str, str] | None) -> None:
    """Raises if values were given for tasks that cannot take them, so that none is dropped unnoticed."""
    if env:
        raise TaskError(
            f"{source} cannot take {', '.join(env)}: a task gets its values as its folder is pushed"
        )


def _run_options(options: Options | None, tags: Mapping[str, str] | None) -> Object:
    fields = specs.validated(RunOptions, options or {}, "options").dump()
    return fields | ({"tags": {**fields.get("tags", {}), **tags}} if tags else {})
