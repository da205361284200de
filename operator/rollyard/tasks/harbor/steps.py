"""Harbor's [[steps]]. Each is read as if it were a whole task, so that it can use whatever a task can."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from rollyard.tasks import contents
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor.config import FILE, AgentTable, StepTable, TaskConfig
from rollyard.tasks.tree import Tree

T = TypeVar("T", bound=AgentTable)

WORKDIR = "workdir"

_BUILD_FILES = ("Dockerfile", "docker-compose.yaml")
_NAME = re.compile(r'[^<>:"/\\|?*]*[^<>:"/\\|?*. ]')
_MAX_NAME_BYTES = 255


def folder_of(step: StepTable) -> str:
    """In the task's folder."""
    return f"steps/{step.name}"


def check_names(config: TaskConfig) -> None:
    """Each must name one folder, on any file system."""
    seen = set()
    for name in (step.name for step in config.steps):
        if not (_NAME.fullmatch(name) and name.isprintable()) or len(name.encode()) > _MAX_NAME_BYTES:
            raise TaskError(f"{FILE}: the step {name[:100]!r} must be named as its folder in steps/ is")
        if (key := unicodedata.normalize("NFC", name).casefold()) in seen:
            raise TaskError(f"{FILE}: two steps are named {name!r}: rename one")
        seen.add(key)


def own_verifiers(config: TaskConfig, task: Tree) -> Iterator[str]:
    """Where steps ask for graders that differ. A pod has one grader, which is the task's."""
    separate = [step for step in config.steps if config.is_separate(step)]
    for step in separate:
        yield from (path for name in _BUILD_FILES if (path := f"{folder_of(step)}/tests/{name}") in task)
    tables = [step.verifier.environment or config.verifier.environment for step in separate]
    if any(table != tables[0] for table in tables):
        yield "[steps.verifier.environment], which must be the same for every step that is graded separately"


def first_instruction(config: TaskConfig) -> str:
    """The path of what the agent reads first."""
    return f"{folder_of(config.steps[0])}/{contents.INSTRUCTION}" if config.steps else contents.INSTRUCTION


def instructions(config: TaskConfig, task: Tree) -> str:
    """What the agent is asked over the whole task."""
    if not config.steps:
        return contents.instruction(task)
    check_names(config)
    texts = (contents.instruction(task, f"{folder_of(step)}/{contents.INSTRUCTION}") for step in config.steps)
    return "\n".join(f"# Step {step.name}\n\n{text}" for step, text in zip(config.steps, texts, strict=True))


def config_of(config: TaskConfig, step: StepTable) -> TaskConfig:
    """The task's settings under the step's own."""
    ours, own, separate = config.verifier, step.verifier, config.is_separate(step)
    environment = (own.environment or ours.environment) if separate else None
    if environment and ours.environment and not environment.docker_image:
        environment = replace(environment, docker_image=ours.environment.docker_image)
    verifier = replace(
        _merged(ours, own),
        env=ours.env | own.env,
        collect=ours.collect + own.collect,
        environment_mode="separate" if separate else None,
        environment=environment,
    )
    agent, artifacts = _merged(config.agent, step.agent), config.artifacts + step.artifacts
    return replace(config, agent=agent, verifier=verifier, artifacts=artifacts, steps=[])


def files_of(config: TaskConfig, step: StepTable, task: Tree) -> Tree:
    """The task's files with the step's instruction and solution, and its tests on top of the task's."""
    within = f"{folder_of(step)}/"
    own = {
        contents.INSTRUCTION: trees.file(contents.instruction(task, within + contents.INSTRUCTION).encode())
    }
    own |= contents.folder(task, "solution", within)
    if not (config.is_separate(step) and any(f"tests/{name}" in task for name in _BUILD_FILES)):
        own |= _overlaid(contents.folder(task, "tests"), contents.folder(task, "tests", within))
    return {path: entry for path, entry in task.items() if path.partition("/")[0] not in own} | own


def min_rewards(step: StepTable) -> dict[str, float]:
    """A number alone is for the key `reward`."""
    least = step.min_reward
    found = least if isinstance(least, dict) else {} if least is None else {"reward": least}
    if not all(map(math.isfinite, found.values())):
        raise TaskError(f"{FILE}: min_reward must be a finite number")
    return found


def _merged(ours: T, own: T) -> T:
    network = own if own.network_mode else ours
    return replace(
        ours,
        timeout_sec=own.timeout_sec or ours.timeout_sec,
        user=ours.user if own.user is None else own.user,
        network_mode=network.network_mode,
        allowed_hosts=network.allowed_hosts,
    )


def _overlaid(lower: Tree, upper: Tree) -> Tree:
    files = {path for path, entry in upper.items() if entry.kind != "folder"}
    return {path: entry for path, entry in lower.items() if files.isdisjoint(trees.parents(path))} | upper
