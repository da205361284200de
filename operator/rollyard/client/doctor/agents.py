"""The checks of an agent that start no pod."""

from collections.abc import AsyncIterator

from rollyard.api.agent import AgentSpec
from rollyard.api.presets import MODEL_PRESETS
from rollyard.api.settings import Installation
from rollyard.client.connection import Connection
from rollyard.client.remote import is_on_this_machine
from rollyard.formats.diagnosis import Diagnosis
from rollyard.kube.client import AGENT_SPECS, SECRETS, KubeError, Object
from rollyard.util.text import listed


async def specs_of(connection: Connection, benchmark: Object) -> dict[str, AgentSpec]:
    """By name, the agents of a Benchmark's spec, where they would call now. A missing one is left out."""
    found = {agent["name"]: agent["spec"] for agent in benchmark.get("agents", ())}
    for reference in benchmark.get("agentRefs", ()):
        if item := await connection.kube.get(AGENT_SPECS, connection.namespace, reference["name"]):
            found[reference["name"]] = item["spec"]
    for name, endpoint in benchmark.get("endpoints", {}).items():
        if "model" in found.get(name, {}):
            found[name] = found[name] | {"model": found[name]["model"] | endpoint}
    return {name: AgentSpec.model_validate(spec, extra="ignore") for name, spec in found.items()}


async def check_agent(
    connection: Connection, installation: Installation | None, agent: AgentSpec
) -> AsyncIterator[Diagnosis]:
    """Yields only what is wrong."""
    if (
        installation
        and agent.preset in MODEL_PRESETS
        and not (agent.image or installation.toolchains.get(agent.preset))
    ):
        message = f"{agent.preset} has no toolchain, so it runs only in task images that have it"
        yield Diagnosis("toolchain", "warning", message, f"set the chart's toolchains.{agent.preset}")
    if agent.model is None:
        return
    if is_on_this_machine(agent.model.base_url) and not agent.model.proxy:
        message = f"in a pod, {agent.model.base_url} is the pod itself"
        yield Diagnosis(
            "model", "failed", message, "give a Service's name, or an address that the nodes reach"
        )
    if key := agent.model.api_key_secret_ref:
        try:
            secret = await connection.kube.get(SECRETS, connection.namespace, key.name)
        except KubeError as error:
            if error.status != 403:
                raise
            return
        if secret is None:
            create = f"kubectl -n {connection.namespace} create secret generic {key.name}"
            fix = f"{create} --from-literal {key.key}=KEY"
            yield Diagnosis("key", "failed", f"there is no Secret {key.name}", fix)
        elif key.key not in (keys := sorted(secret.get("data") or {})):
            yield Diagnosis(
                "key", "failed", f"Secret {key.name} has no key {key.key}", f"name one of {listed(keys)}"
            )
