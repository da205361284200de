"""The phase that makes a fresh container into the task's environment."""

from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import RunnerRefused


async def stage(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Puts the task's files in place, for the phase's user, who will work there."""
    container, bundle, paths = attempt.containers[phase.container], attempt.bundle, attempt.paths
    owner = phase.user
    environment = container.environment
    await container.configure(owner)
    if (bundle / "setup_files").is_dir():
        try:
            await container.put(bundle / "setup_files", paths.setup_files, user=owner or container.user)
        except RunnerRefused as error:
            raise RunnerRefused(
                f"cannot add setup_files/ to the image's {paths.setup_files}: {error}"
            ) from None
    for each in environment.placements:
        source = attempt.in_bundle(each.source)
        try:
            await container.put(source, each.destination, chown=each.chown or "0:0", mode=each.chmod)
        except RunnerRefused as error:
            raise RunnerRefused(f"cannot copy {each.source} to {each.destination}: {error}") from None
    if environment.upload:
        source = attempt.in_bundle(environment.upload)
        try:
            await container.put(source, container.workdir)  # root's, as Docker copies them
        except RunnerRefused as error:
            raise RunnerRefused(f"cannot upload environment/ to the working directory: {error}") from None
