"""Joins a task's steps, each of which was read as a whole task, into one manifest and one bundle."""

from collections.abc import Sequence

from msgspec.structs import replace

from rollyard.formats.task import Step, TaskManifest
from rollyard.tasks import contents
from rollyard.tasks import tree as trees
from rollyard.tasks.harbor import environments, steps
from rollyard.tasks.harbor.config import TaskConfig
from rollyard.tasks.placements import SETUP_FILES
from rollyard.tasks.tree import Tree

_FOLDER = "steps"
_OF_A_STEP = (contents.INSTRUCTION, "tests", "solution", steps.WORKDIR)


def join(config: TaskConfig, parts: Sequence[tuple[TaskManifest, Tree]]) -> tuple[TaskManifest, Tree]:
    """The bundle has a folder for each step, by its number, beside what the sandbox starts with."""
    manifests = [manifest for manifest, _ in parts]
    # Placed data is kept out of setup_files/ if any step's agent must not see it there.
    base, shared = min(parts, key=lambda part: len(trees.below(part[1], SETUP_FILES)))
    bundle = {path: entry for path, entry in shared.items() if not _is_of_a_step(path)}
    joined = []
    for number, (table, (manifest, files)) in enumerate(zip(config.steps, parts, strict=True), 1):
        folder = f"{_FOLDER}/{number}"
        bundle |= {_FOLDER: trees.FOLDER, folder: trees.FOLDER}
        bundle |= trees.under(folder, {path: entry for path, entry in files.items() if _is_of_a_step(path)})
        joined.append(
            Step(
                name=table.name,
                folder=folder,
                agent=manifest.agent,
                verifier=manifest.verifier,
                separate=manifest.separate,
                artifacts=manifest.artifacts,
                collect=manifest.collect,
                healthcheck=environments.healthcheck_of(table.healthcheck) if table.healthcheck else None,
                min_rewards=steps.min_rewards(table),
            )
        )
    grading = next((each.verifier_environment for each in manifests if each.separate), None)
    if grading and grading.placements:
        grading = replace(grading, placements=base.environment.placements)
    return replace(
        base,
        has_solution=all(manifest.has_solution for manifest in manifests),
        separate=config.separate,
        verifier_environment=grading,
        steps=joined,
        last_step_counts=config.multi_step_reward_strategy == "final",
    ), bundle


def _is_of_a_step(path: str) -> bool:
    return path.partition("/")[0] in _OF_A_STEP
