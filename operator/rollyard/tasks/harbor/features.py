"""What a valid Harbor task may ask for and a rollout's pod cannot give."""

from rollyard.tasks.harbor import steps
from rollyard.tasks.harbor.config import TaskConfig
from rollyard.tasks.tree import Tree


def unsupported(config: TaskConfig, task: Tree) -> dict[str, str]:
    """Each feature's name, and where the task asks for it."""
    environments = [each for each in (config.environment, config.verifier.environment) if each]
    trajectories = [
        "trajectory.json",
        *(f"{steps.folder_of(each)}/trajectory.json" for each in config.steps[:1]),
    ]
    asked = {
        "step-verifier": ", ".join(steps.own_verifiers(config, task)),
        "windows": any(each.os == "windows" for each in environments) and 'os = "windows"',
        "tpu": any(each.tpu is not None for each in environments) and "[environment.tpu]",
        "prior-trajectory": next((path for path in trajectories if path in task), None),
    }
    return {name: str(where) for name, where in asked.items() if where}
