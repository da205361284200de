"""What a valid Harbor task may ask for and a rollout's pod cannot give."""

from rollyard.tasks.harbor import steps
from rollyard.tasks.harbor.config import TaskConfig
from rollyard.tasks.tree import Tree

_COMPOSE = "docker-compose.yaml"


def unsupported(config: TaskConfig, task: Tree) -> dict[str, str]:
    """Each feature's name, and where the task asks for it."""
    environments = [each for each in (config.environment, config.verifier.environment) if each]
    folders = ["environment", "tests"] if config.verifier.separate else ["environment"]
    compose = [f"{folder}/{_COMPOSE}" for folder in folders if f"{folder}/{_COMPOSE}" in task]
    services = {each.service for each in config.declared_artifacts()}
    services |= {each.service for each in config.verifier.collect}
    compose += [f"service {name}" for name in sorted(filter(None, services - {"main"}))]
    agent, verifier = network_modes(config)
    trajectories = [
        "trajectory.json",
        *(f"{steps.folder_of(each)}/trajectory.json" for each in config.steps[:1]),
    ]
    asked = {
        "compose": ", ".join(compose),
        "step-verifier": ", ".join(steps.own_verifiers(config, task)),
        "windows": any(each.os == "windows" for each in environments) and 'os = "windows"',
        "tpu": any(each.tpu is not None for each in environments) and "[environment.tpu]",
        "allowlist": "allowlist" in (agent, verifier) and 'network_mode = "allowlist"',
        "network-phases": agent != verifier and f"the agent is {agent} and the verifier {verifier}",
        "prior-trajectory": next((path for path in trajectories if path in task), None),
    }
    return {name: str(where) for name, where in asked.items() if where}


def network_modes(config: TaskConfig) -> tuple[str | None, str | None]:
    """Of the agent and of the verifier. They share a pod, and so a NetworkPolicy."""
    grading = config.verifier.environment or config.environment
    return (
        config.agent.network_mode or config.environment.network_mode,
        config.verifier.network_mode or grading.network_mode,
    )
