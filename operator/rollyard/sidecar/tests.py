"""One run of a task's tests in a container, and what it wrote."""

from pathlib import Path

from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.plan import Phase
from rollyard.formats.report import Grading
from rollyard.runner import protocol
from rollyard.sidecar import rewards, scripts, snapshots, suite
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import RunnerRefused
from rollyard.sidecar.outputs import MAX_BYTES
from rollyard.sidecar.runner_client import Job
from rollyard.util.durations import format_duration

_OUTPUT_FILE = "test-stdout.txt"  # where Harbor sends what test.sh prints


async def place_tests(attempt: Attempt, phase: Phase, folder: Path) -> None:
    """Leaves in /tests what the image had there, with the folder's files on top."""
    container, tests = attempt.containers[phase.container], attempt.paths.tests
    if await container.can_write(tests) or folder.is_dir():  # or else nobody could have changed it
        await snapshots.restore(container, tests, attempt.paths.tests_snapshot(phase.container))
    if folder.is_dir():
        await container.put(folder, tests, user=phase.user or container.user)


async def read_script(attempt: Attempt, container: Container, folder: Path) -> bytes | None:
    """The start of test.sh, from the folder or else from the image."""
    if (folder / "test.sh").is_file():
        with (folder / "test.sh").open("rb") as file:
            return file.read(scripts.HEAD_BYTES)
    head = await container.read(f"{attempt.paths.tests}/test.sh", scripts.HEAD_BYTES)
    return head if isinstance(head, bytes) else None


async def run_tests(
    attempt: Attempt, phase: Phase, folder: Path, job: Job, *, traced: bool = False
) -> Grading:
    """Places the tests, clears earlier rewards, and runs test.sh, with its output in `job`."""
    container, logs = attempt.containers[phase.container], attempt.paths.verifier_logs
    await place_tests(attempt, phase, folder)
    head = await read_script(attempt, container, folder) or b""
    promised = scripts.promised_reports(head, container.env | phase.env)
    proofs = [*attempt.plan.require_files, *(each.path.removeprefix(f"{logs}/") for each in promised)]
    await container.reset(
        logs, only=[*rewards.FILES, _OUTPUT_FILE, *(name.partition("/")[0] for name in proofs)]
    )
    command = scripts.script_command(head, f"{attempt.paths.tests}/test.sh", container.shell, traced=traced)
    # A pipe keeps the log of a sandbox that dies, so the file is only for tests that read their own output.
    output = (
        f"{logs}/{_OUTPUT_FILE}" if suite.mentions(attempt.suite(phase.container), "test-stdout") else None
    )
    if output:
        command = [container.shell, "-c", 'exec "$@" >"$0" 2>&1', output, *command]
    try:
        await container.start(command, user=phase.user, env=phase.env, job=job)
    except RunnerRefused as error:
        return _failed(f"tests/test.sh did not start: {error}")
    in_time = await container.finishes(job, phase.seconds)
    if output:
        await _read_output(container, output, job)
    if not in_time:
        return _failed(
            f"tests/test.sh was stopped after {format_duration(phase.seconds)}", Outcome.GRADER_TIMEOUT
        )
    try:
        grading = await _read_rewards(attempt, container, job)
    except rewards.InvalidReward as error:
        grading = _failed(str(error))
    grading.exit_code = job.exit_code
    missing = [each for each in promised if not await container.has_file(each.path)]
    grading.missing_reports = [each.path for each in missing]
    grading.runner_started = traced and any(scripts.was_started(each, bytes(job.output)) for each in missing)
    return grading


async def _read_output(container: Container, path: str, job: Job) -> None:
    async def keep(frame: protocol.Frame) -> None:
        if frame[0] == protocol.DATA:
            job.output += frame[1]
            del job.output[protocol.OUTPUT_HEAD : -protocol.OUTPUT_TAIL]

    limits = {"max_bytes": MAX_BYTES, "max_entries": 1}
    await container.runner.fetch("get", keep, source=path, exclude=[], links=False, **limits)


async def _read_rewards(attempt: Attempt, container: Container, job: Job) -> Grading:
    folder = attempt.paths.verifier_logs
    for name in rewards.FILES:
        content = await container.read(f"{folder}/{name}", rewards.MAX_BYTES + 1)
        if isinstance(content, str):
            raise rewards.InvalidReward(f"cannot read {folder}/{name}: {content}")
        if content is not None:
            parts = rewards.parse(name, content)
            reward = rewards.choose(name, parts, attempt.plan.reward_key)
            await _require_files(attempt, container)
            return Grading(reward=reward, rewards=parts)
    last_line = job.last_words(200).rpartition("\n")[2]
    raise rewards.InvalidReward(
        f"tests/test.sh exited with code {job.exit_code} and wrote no reward file in {folder}"
        + (f"; its last line was {last_line!r}" if last_line else "")
    )


async def _require_files(attempt: Attempt, container: Container) -> None:
    for name in attempt.plan.require_files:
        if not await container.has_file(path := f"{attempt.paths.verifier_logs}/{name}"):
            raise rewards.InvalidReward(
                f"tests/test.sh wrote a reward but not {path}, which grading.requireFiles asks for "
                "as proof that the tests ran"
            )


def _failed(message: str, outcome: Outcome = Outcome.GRADER_FAILED) -> Grading:
    return Grading(failure=Failure(outcome=outcome, message=message))
