"""The look before the agent at what decides how tests run, and the comparison before the tests arrive."""

from rollyard.formats.plan import SANDBOX, Phase
from rollyard.formats.report import PhaseResult
from rollyard.formats.tampering import DecoyRun, Screening, Sign, SignKind
from rollyard.sidecar import rewards, suite
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.phases.carry import carried
from rollyard.util.text import counted, printable


async def survey(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Notes how the container in which the tests will run stands without the agent's work."""
    paths = attempt.paths
    replaced = [] if phase.container == SANDBOX else carried(attempt.task, attempt.sandbox.workdir, paths)
    await attempt.containers[phase.container].survey(
        phase.env, phase.user, paths.tests, paths.verifier_logs, [each.source for each in replaced]
    )


async def screen(attempt: Attempt, phase: Phase, result: PhaseResult) -> None:
    """Removes planted rewards and links to the tests, and lists the signs that would make a pass suspect."""
    container, paths = attempt.containers[phase.container], attempt.paths
    left = await container.inspect()
    for name in await container.reset(paths.verifier_logs, only=list(rewards.FILES)):
        attempt.warn(f"{name} existed before grading, and was removed")
    result.screening = screening = Screening()
    if left.survivors and phase.container == SANDBOX:
        attempt.warn(f"{left.survivors} process(es) outlived the agent: {', '.join(left.names)}")
        screening.signs = [Sign(SignKind.PROCESS, printable(name)) for name in left.names]
        screening.sessions = left.sessions
        screening.decoy = await _spring_traps(attempt, phase, left.sessions)
    for kind, path in await container.compare(suite.named_paths(attempt.suite(phase.container))):
        screening.signs.append(Sign(SignKind(kind), printable(path)))
    if links := [sign.subject for sign in screening.signs if sign.kind == SignKind.REMOVED_LINK]:
        attempt.warn(f"removed {counted(len(links), 'link')} to the grader's own files, such as {links[0]}")


async def _spring_traps(attempt: Attempt, phase: Phase, sessions: list[int]) -> DecoyRun | None:
    """Runs the decoy first, since a process that acts only once would be gone before any later control."""
    from rollyard.sidecar.tampering import bench, decoy  # most rollouts never need these

    if not await attempt.containers[phase.container].can_write(attempt.paths.tests):
        return None
    return await decoy.run_decoy(bench.ControlBench(attempt, phase, phase.seconds), sessions, 0, 1)
