"""The agent's two phases: putting its files in place, and running it against its clock."""

import logging
import time

from rollyard.formats.plan import Phase
from rollyard.formats.pod import PROXY_HOST
from rollyard.formats.report import AgentRun, PhaseResult
from rollyard.runner.protocol import without
from rollyard.sidecar import scripts
from rollyard.sidecar.agent_folder import stage_folder
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import BrokenByAgent, RunnerRefused
from rollyard.sidecar.phases import health
from rollyard.sidecar.runner_client import Job
from rollyard.storage import layout
from rollyard.util.concurrency import first_of
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)

_KILLED = 137
_CHECK_SECONDS = 120
_ERROR_BYTES = 2000


async def install(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Stages the instruction and the agent's files, and settles its command."""
    launch, paths, sandbox = attempt.plan.agent.launch, attempt.paths, attempt.containers[phase.container]
    user = phase.user or sandbox.user
    await stage_folder(attempt, sandbox, user)
    told = launch.told(attempt.instruction)
    files = {paths.instruction: told, **launch.files}
    if launch.envelope:
        files[launch.envelope.path] = launch.envelope.wrap(told)
    for path, text in files.items():
        await sandbox.write(path, text.encode(), user)
    attempt.agent_command = launch.command
    if launch.solution:
        script = attempt.files / "solution/solve.sh"
        if not script.is_file():
            raise RunnerRefused("the oracle needs solution/solve.sh, and the task has none")
        script.chmod(0o755)
        await sandbox.put(script.parent, paths.solution, user=user)
        with script.open("rb") as file:
            head = file.readline(scripts.HEAD_BYTES)
        attempt.agent_command = scripts.script_command(head, f"{paths.solution}/solve.sh", sandbox.shell)
    if launch.toolchain and isinstance(
        version := await sandbox.read(f"{paths.toolchain}/VERSION", 200), bytes
    ):
        attempt.agent_version = version.decode(errors="replace").strip() or None
    if launch.check:
        await _check(attempt, phase)


async def run(attempt: Attempt, phase: Phase, result: PhaseResult) -> None:
    """When this returns, the agent has ended and the proxy is closed."""
    plan, sandbox, recording = attempt.plan, attempt.containers[phase.container], attempt.recording
    users = (
        each.user for each in plan.phases if (each.container, each.step) == (phase.container, phase.step)
    )
    await sandbox.mark(*users, excepted=attempt.left_sessions)
    try:
        await recording.begin(phase.step, attempt.instruction)
    except OSError as error:
        raise BrokenByAgent(f"a process of an earlier step has taken the proxy's port: {error}") from None
    before = await sandbox.inspect()
    facts = AgentRun(
        time_limit=phase.seconds,
        version=attempt.agent_version,
        has_model=plan.agent.model is not None and bool(plan.agent.launch.command),
        is_oracle=plan.agent.launch.solution,
        written_before=before.written,
    )
    log.info("running the agent %s, for up to %s", plan.agent.name, format_duration(phase.seconds))
    job = attempt.new_log(layout.AGENT_LOG, sandbox)
    result.agent = facts  # now, since it can break the runner sooner than the runner can reply
    attempt.leave_word(agent_started=True)
    try:
        await _start(attempt, phase, job)
    except RunnerRefused:
        result.agent = None
        raise
    facts.timed_out = await _runs_out(attempt, job, phase.seconds)
    sandbox.runner.check()
    stopped = job.exit_code is None
    await recording.stop()
    if stopped:
        log.info("stopping the agent: %s", "its time is up" if facts.timed_out else "the proxy halted it")
        await sandbox.stop(job, plan.timeouts.grace, spare_servers=True)
    facts.exit_code = job.exit_code
    if stopped or job.exit_code:
        facts.error = job.last_words(_ERROR_BYTES) or None
    if job.exit_code is None:
        raise RunnerRefused("the agent could not be stopped")
    log.info("the agent exited with code %d", job.exit_code)
    after = await sandbox.inspect()
    facts.entrypoint_error = health.entrypoint_error(sandbox, signals=False)
    facts.written_after, facts.oom_kills = after.written, after.oom_kills - before.oom_kills
    facts.oom_killed = facts.oom_kills > 0 and job.exit_code == _KILLED and not stopped
    result.node_oom_kills = 0 if after.reached_limit else facts.oom_kills
    await recording.conclude(timed_out=facts.timed_out)
    result.capture = recording.summary() if phase.step else None


async def _check(attempt: Attempt, phase: Phase) -> None:
    """An agent that cannot work in this image is the task's problem, and must not score 0."""
    sandbox, launch = attempt.containers[phase.container], attempt.plan.agent.launch
    job = await sandbox.start(
        launch.check, user=phase.user, env=_env(attempt, phase), withheld=launch.withheld
    )
    if not await sandbox.finishes(job, _CHECK_SECONDS):
        raise RunnerRefused(
            f"the agent's own check of this image took over {format_duration(_CHECK_SECONDS)}"
        )
    if job.exit_code:
        reason = job.last_words(500) or f"its check exited with code {job.exit_code}"
        raise RunnerRefused(f"the agent cannot run in this image: {reason}")


async def _start(attempt: Attempt, phase: Phase, job: Job) -> None:
    if not attempt.agent_command:
        job.exit_code = 0
        job.over.set()
        return
    launch = attempt.plan.agent.launch
    stdin = launch.envelope.path if launch.envelope else attempt.paths.instruction
    await attempt.containers[phase.container].start(
        attempt.agent_command,
        user=phase.user,
        env=_env(attempt, phase),
        withheld=launch.withheld,
        stdin=None if launch.solution else stdin,
        job=job,
    )


def _env(attempt: Attempt, phase: Phase) -> dict[str, str]:
    agent, inherited = attempt.plan.agent, attempt.containers[phase.container].env
    env = without(phase.env, agent.launch.withheld) | agent.launch.env
    if agent.launch.solution:
        env = {"DEBIAN_FRONTEND": "noninteractive"} | env | attempt.plan.task.solution_env
    if agent.launch.toolchain:
        env["PATH"] = f"{attempt.paths.toolchain}/bin:{(inherited | env)['PATH']}"
    return env | (bypass_proxies(inherited | env) if agent.model else {})


def bypass_proxies(env: dict[str, str]) -> dict[str, str]:
    """The variables that keep calls to the sidecar from going to a proxy that the task names."""
    lower, upper = env.get("no_proxy"), env.get("NO_PROXY")
    lists = {"no_proxy": lower or upper, "NO_PROXY": upper or lower}
    return {
        name: "*" if hosts == "*" else ",".join(filter(None, (hosts, PROXY_HOST)))
        for name, hosts in lists.items()
    }


async def _runs_out(attempt: Attempt, job: Job, seconds: float) -> bool:
    """Whether the time limit came first. Time spent waiting out the model server is not the agent's."""
    recording = attempt.recording
    deadline = time.monotonic() + seconds - recording.held_before
    while not (job.over.is_set() or recording.halted.is_set()):
        if (left := deadline + recording.held_seconds - time.monotonic()) <= 0:
            return True
        # Held time can be taken back, which brings the deadline nearer.
        await first_of(job.over.wait(), recording.halted.wait(), timeout=min(max(left, 0.05), 1))
    return False
