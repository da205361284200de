"""Gives an environment that has no Dockerfile the ENTRYPOINT and USER of its image."""

import posixpath
import re
from collections.abc import Callable

from msgspec.structs import replace

from rollyard.attempts.starting import Obstacle
from rollyard.formats.task import Environment, TaskManifest
from rollyard.helpers.image_probe import ImageAnswer
from rollyard.tasks.harbor.environments import entrypoint_with

# As the whole ENTRYPOINT, one of these would take `sh` for a script and fail. It starts no service.
_INTERPRETER = re.compile(r"(ba|da|a|z)?sh|python[\d.]*|node|ruby|perl")


def with_images_settings(
    task: TaskManifest, ask: Callable[[str], ImageAnswer | Obstacle], warnings: list[str]
) -> TaskManifest | Obstacle:
    """Both images are asked about at once. One that could not be read runs without, and with a warning."""
    environments = [each for each in (task.environment, task.verifier_environment) if each]
    answers = {each.image: ask(each.image) for each in environments if each.image and not each.digest}
    for image, answer in answers.items():
        if isinstance(answer, Obstacle):
            return answer
        if answer.error:
            warnings.append(f"the ENTRYPOINT and USER of {image} could not be read: {answer.error}")

    def filled(environment: Environment) -> Environment:
        answer = None if environment.digest else answers.get(environment.image or "")
        if not isinstance(answer, ImageAnswer):
            return environment
        idle = len(answer.entrypoint) == 1 and _INTERPRETER.fullmatch(
            posixpath.basename(answer.entrypoint[0])
        )
        entrypoint = entrypoint_with(
            environment, [] if idle and not environment.command else answer.entrypoint
        )
        return replace(environment, user=environment.user or answer.user, entrypoint=entrypoint)

    verifier = task.verifier_environment
    return replace(
        task, environment=filled(task.environment), verifier_environment=verifier and filled(verifier)
    )
