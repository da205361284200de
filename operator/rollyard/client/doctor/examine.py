"""Which checks are made, and in which order: a few before each run, and all for `rollyard doctor`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping

from msgspec.structs import replace

from rollyard.api.agent import AgentSpec
from rollyard.api.settings import Installation
from rollyard.client.connection import Connection
from rollyard.client.doctor import install
from rollyard.client.doctor.agents import check_agent
from rollyard.client.doctor.trials import Trials
from rollyard.formats.diagnosis import Diagnosis


async def before_run(connection: Connection, agents: Mapping[str, AgentSpec]) -> list[Diagnosis]:
    """What is wrong, as far as a few reads show. An operator that is not up may yet come, so that warns."""
    installation = await install.read_installation(connection)
    found = await _of_installation(connection, installation)
    found = [
        replace(each, state="warning") if each.check == "operator" and each.state == "failed" else each
        for each in found
    ]
    if installation and not installation.store_claim:  # chosen, and said at the install
        found = [each for each in found if each.check != "storage class"]
    for name, agent in agents.items():
        found += _about(name, [each async for each in check_agent(connection, installation, agent)])
    return [each for each in found if each.fix]


async def examine(
    connection: Connection, agents: Mapping[str, AgentSpec], *, seconds: float, build_from: str | None = None
) -> AsyncIterator[Diagnosis]:
    """Yields each result as it comes. No pod is started where what it needs has already failed."""
    installation = await install.read_installation(connection)
    first, rights, store = await asyncio.gather(
        _of_installation(connection, installation),
        install.check_rights(connection),
        install.check_store(connection),
    )
    for each in (found := [*first, rights, store]):
        yield each
    sound = {}
    for name, agent in agents.items():
        faults = _about(name, [each async for each in check_agent(connection, installation, agent)])
        for each in faults:
            yield each
        if not any(each.state == "failed" for each in faults) and (agent.model or agent.image):
            sound[name] = agent
    if installation is None or any(each.state == "failed" for each in found):
        yield Diagnosis("pods", "skipped", "their checks need what is named above")
        return
    trials = Trials(connection, installation, seconds)

    async def of_agent(name: str) -> list[Diagnosis]:
        return _about(name, await trials.agent(sound[name]))

    checks: list[Awaitable[list[Diagnosis]]] = [trials.rollout(), *map(of_agent, sound)]
    checks += [trials.build(build_from)] if build_from else []
    tasks = [asyncio.ensure_future(check) for check in (*checks, trials.policies())]
    try:
        for task in tasks:
            for each in await task:
                yield each
    finally:  # so that each deletes its Rollout
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _of_installation(connection: Connection, installation: Installation | None) -> list[Diagnosis]:
    checks = {"versions": install.check_versions(connection, installation)}
    if installation:
        checks["operator"] = install.check_operator(connection, installation)
        checks["storage class"] = install.check_storage_class(connection, installation)
    return await asyncio.gather(*(install.unless_forbidden(name, check) for name, check in checks.items()))


def _about(agent: str, found: list[Diagnosis]) -> list[Diagnosis]:
    return [replace(each, check=f"{agent}: {each.check}") for each in found]
