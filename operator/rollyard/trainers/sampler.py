"""Runs a trainer's list of tasks as one batch, and returns an episode for each entry."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rollyard.api.agent import AgentSpec
from rollyard.client import agent_folder, sources, specs
from rollyard.client.client import PARALLELISM, Agent, Client, Options
from rollyard.client.result import RolloutResult
from rollyard.kube.client import AGENT_SPECS, Object
from rollyard.trainers.episodes import Episode
from rollyard.util.errors import RollyardError

# What shapes the distribution. A trainer computes its logprobs under its own values, so those must be used.
_DISTRIBUTION = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@dataclass(frozen=True)
class Policy:
    """What a trainer says of the model at one step. `base_url` serves an agent that names none."""

    sampling: Mapping[str, Any] = field(default_factory=dict)
    base_url: str | None = None
    step: int | None = None


@dataclass
class RolloutSampler:
    """Where the tasks are, and who works on them. The fields are as `Client` and `submit` take them.

    It reads the agent and any task folders once, so an edit does not change a run halfway. It holds no
    connection between batches, so it can be pickled and sent to a trainer's workers.
    """

    tasks: sources.Location
    agent: Agent
    options: Options | None = None
    tags: Mapping[str, str] | None = None
    parallelism: int = PARALLELISM
    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None
    _dataset: str | None = field(default=None, init=False, repr=False, compare=False)
    _spec: Object | None = field(default=None, init=False, repr=False, compare=False)

    async def sample(self, names: Sequence[str], policy: Policy) -> list[Episode]:
        """One rollout for each of `names`, in their order. When it returns, no model call is in flight."""
        episodes = {place: episode async for place, episode in self.stream(names, policy)}
        return [episodes[place] for place in range(len(names))]

    async def stream(self, names: Sequence[str], policy: Policy) -> AsyncGenerator[tuple[int, Episode], None]:
        """As `sample`, but yields each episode with its place as soon as its group has ended."""
        places: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            if not isinstance(name, str):
                raise RollyardError(f"a task is given by its name, and this is no name: {name!r:.100}")
            places[name].append(place)
        size = math.gcd(*map(len, places.values()))
        async with Client(self.namespace, self.context, kubeconfig=self.kubeconfig) as client:
            self._spec = self._spec or await self._agent_spec(client)
            agent = for_training(self._spec, policy)
            self._dataset = self._dataset or sources.dataset_of(self.tasks) or await client.push(self.tasks)
            batch = await client.submit(
                self._dataset,
                names=[name for name, own in places.items() for _ in range(len(own) // size)],
                agent=agent,
                rollouts_per_task=size,
                parallelism=self.parallelism,
                options=self.options,
                tags={**(self.tags or {}), **({} if policy.step is None else {"step": str(policy.step)})},
            )
            try:
                async with contextlib.aclosing(batch.groups()) as groups:
                    async for group in groups:
                        for episode in await asyncio.gather(*map(_episode, group)):
                            yield places[group.task].pop(0), episode
            finally:
                await batch.cancel(wait=True)
                await batch.delete()
        for place in (place for own in places.values() for place in own):
            yield place, Episode()

    async def _agent_spec(self, client: Client) -> Object:
        if isinstance(self.agent, Path):
            return (await agent_folder.push(client.connection, self.agent)).dump()
        if not isinstance(self.agent, str):
            return self.agent.dump() if isinstance(self.agent, AgentSpec) else dict(self.agent)
        connection, name = client.connection, self.agent
        found = await connection.retried(lambda: connection.kube.get(AGENT_SPECS, connection.namespace, name))
        if found is None:
            raise RollyardError(f"namespace {connection.namespace} has no AgentSpec {name!r}: apply it")
        return dict(found["spec"])


def for_training(agent: Object, policy: Policy) -> AgentSpec:
    """The agent in Tokens mode, sampling as the trainer says."""
    if not (model := dict(agent.get("model") or {})):
        raise RollyardError("an agent to train needs a model: set model.name and model.engine")
    given = {name: policy.sampling[name] for name in _DISTRIBUTION if name in policy.sampling}
    if "top_k" in given and (given["top_k"] or 0) <= 0:  # engines spell "off" differently
        given["top_k"] = 0 if model.get("engine") == "llamacpp" else -1
    if model.get("engine") == "llamacpp" and "repetition_penalty" in given:
        given["repeat_penalty"] = given.pop("repetition_penalty")
    for key in {"sampling", "extraBody"} & model.keys():
        model[key] = {name: value for name, value in (model[key] or {}).items() if name not in given}
    model["sampling"] = model.get("sampling", {}) | {name: v for name, v in given.items() if v is not None}
    if policy.base_url:
        model.setdefault("baseURL", policy.base_url)
    capture = {**(agent.get("capture") or {}), "mode": "Tokens"}
    return specs.validated(AgentSpec, agent | {"model": model, "capture": capture}, "the agent")


async def _episode(result: RolloutResult) -> Episode:
    return Episode.of(result.record, [] if result.score is None else await result.samples())
