"""Prints what Harbor makes of each task folder that standard input names. It runs on Harbor's Python."""

import json
import sys
import warnings

from harbor.models.task.config import merge_mcp_servers
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import (
    resolve_step_verifier_mode,
    resolve_task_verifier_mode,
    resolve_verifier_environment_definition,
)
from harbor.models.trial import config as trial
from harbor.trial.network_policy import resolve_trial_network_plan


def values(folder):
    task = Task(folder)
    config, parts = task.config, []
    for step in config.steps or [None]:
        mode = resolve_step_verifier_mode(config, step) if step else resolve_task_verifier_mode(config)
        defaults = trial.AgentConfig(), trial.EnvironmentConfig(), trial.VerifierConfig()
        plan = resolve_trial_network_plan(config, *defaults, step, verifier_mode=mode)
        grading = resolve_verifier_environment_definition(config, task.paths, step)
        parts.append(
            {
                "instruction": task.step_instruction(step.name) if step else task.instruction,
                "step": step and step.model_dump(mode="json"),
                "separate": mode.value == "separate",
                "grading": grading and grading.config.model_dump(mode="json"),
                "networks": [
                    each.model_dump(mode="json") for each in (plan.agent_phase, plan.verifier_phase)
                ],
            }
        )
    servers = [each.model_dump(mode="json") for each in merge_mcp_servers(config.environment.mcp_servers)]
    return {"config": config.model_dump(mode="json"), "parts": parts, "servers": servers}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        try:
            print(json.dumps(values(line.rstrip("\n"))))
        except (OSError, ValueError, RuntimeError) as error:
            print(json.dumps({"error": str(error)}))
