"""What is committed when the runner, the store, the pod or the sidecar itself gives way."""

import signal

import pytest

from rollyard.sidecar import rewards, runner_client
from rollyard.storage.store import Store, StoreError, StoreRefused
from tests.unit.sidecar.pod import PASS

WAIT = "echo so far; touch $ROOT/started; until [ -f $ROOT/go ] || [ ! -d $ROOT ]; do sleep 0.05; done"


async def start_and_wait(pod, *arguments, **options):
    pod.start_runner()
    sidecar = pod.start(await pod.plan(*arguments, **options))
    await pod.until_exists("started")
    return sidecar


def fail_writes(monkeypatch, method, times, error=StoreError):
    real, left = getattr(Store, method), iter(range(times))

    async def write(store, uri, data):
        if "/stored/" in uri and next(left, None) is not None:
            raise error("the store is down")
        return await real(store, uri, data)

    monkeypatch.setattr(Store, method, write)


@pytest.mark.parametrize(("script", "test"), [(WAIT, PASS), ("true", f"{PASS}; {WAIT}")])
async def test_after_sigterm_no_reward_is_accepted(pod, script, test):
    sidecar = await start_and_wait(pod, script, test)
    signal.raise_signal(signal.SIGTERM)
    assert await sidecar == 143
    assert (pod.report().failure.outcome, pod.report().grading) == ("Disrupted", None)
    assert (pod.attempt / "trajectory.json").exists()
    assert pod.runner.wait(30) == 0


async def test_a_reward_that_was_read_before_sigterm_is_committed(pod, monkeypatch):
    put = Store.put

    async def put_after_sigterm(store, uri, data):
        if uri.endswith("agent.log"):
            signal.raise_signal(signal.SIGTERM)
        await put(store, uri, data)

    monkeypatch.setattr(Store, "put", put_after_sigterm)
    report = await pod.run("true")
    assert (report.failure, report.grading.reward) == (None, 1)


async def test_a_runner_that_dies_under_the_agent_is_lost(pod):
    sidecar = await start_and_wait(pod, WAIT)
    pod.runner.kill()
    await sidecar
    assert (pod.report().phases[-1].error.kind, pod.report().agent.exit_code) == ("exited", None)


async def test_a_runner_that_is_stuck_is_given_up_on(pod, monkeypatch):
    sidecar = await start_and_wait(pod, WAIT, agent=2, grace=0)
    pod.runner.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(runner_client, "REQUEST_TIMEOUT", 0.1)
    await sidecar
    pod.runner.send_signal(signal.SIGCONT)
    assert pod.verdict().outcome == "SandboxLost"
    assert "did not answer" in pod.verdict().message


async def test_an_outage_is_waited_out(pod, monkeypatch):
    fail_writes(monkeypatch, "put", 3)
    fail_writes(monkeypatch, "put_if_absent", 1)
    assert (await pod.run("echo hi")).grading.reward == 1
    assert (pod.attempt / "agent.log").read_text() == "hi\n"


async def test_a_reward_without_its_artifacts_does_not_count(pod, monkeypatch):
    fail_writes(monkeypatch, "put", 1000)
    await pod.run("true", store=0)
    assert (pod.verdict().outcome, pod.verdict().reward) == ("StorageFailed", None)


async def test_a_refusal_is_not_waited_out(pod, monkeypatch):
    fail_writes(monkeypatch, "put", 1, StoreRefused)
    assert (await pod.run("true")).failure.outcome == "StorageFailed"


async def test_a_report_that_cannot_be_written_goes_in_the_termination_message(pod, monkeypatch):
    fail_writes(monkeypatch, "put_if_absent", 1000)
    pod.start_runner()
    await pod.start(await pod.plan("true", store=0))
    assert (pod.last_words().committed, pod.last_words().failure.outcome) == (False, "StorageFailed")


async def test_the_operators_claim_is_left_alone(pod):
    claim = f'mkdir -p {pod.attempt}; echo \'{{"author": "operator"}}\' > {pod.attempt}/report.json'
    assert (await pod.run(claim)).author == "operator"
    assert not pod.last_words().committed


async def test_a_pod_of_an_attempt_that_is_closed_runs_and_writes_nothing(pod):
    pod.attempt.mkdir(parents=True)
    (pod.attempt / "report.json").write_text("{}")
    await pod.start(await pod.plan("true"))
    assert [path.name for path in pod.attempt.iterdir()] == ["report.json"]
    assert (pod.last_words().committed, pod.last_words().agent_started) == (False, False)


async def test_a_fault_of_the_sidecars_own_is_a_disruption(pod, monkeypatch):
    monkeypatch.setattr(rewards, "parse", lambda *_: 1 / 0)
    failure = (await pod.run("true")).failure
    assert (failure.outcome, failure.message) == (
        "Disrupted",
        "the sidecar failed: ZeroDivisionError: division by zero",
    )
