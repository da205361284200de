"""A Rollout from its creation to its result, on virtual time."""

import asyncio

import pytest

from rollyard.api import names
from rollyard.formats import codec
from rollyard.formats.report import Report, Termination
from rollyard.kube.client import PODS, ROLLOUTS, KubeError
from rollyard.storage.layout import Artifacts
from rollyard.util.timestamps import timestamp
from tests.unit.attempts.reports import failure, phase, report
from tests.unit.controller.rollout.world import now

pytestmark = pytest.mark.looptime

OWNER = {"apiVersion": names.API_VERSION, "kind": "Benchmark", "name": "b", "uid": "12345678"}
IN_SLOT = {"annotations": {names.SLOT_ANNOTATION: "t0-a0-n0"}, "ownerReferences": [OWNER]}
SLOT = Artifacts("s3://bucket/benchmarks/ns/b-12345678/slots/t0-a0-n0")
PREEMPTED = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "Preemption"}]}
WRECKED = report(phase("grade", "brokenByAgent"), grading=None)
MODEL = {"name": "m", "baseURL": "http://model/v1", "engine": "vllm"}


def ending(world, name="r"):
    status = world.status(name)
    return status["phase"], status.get("outcome"), status.get("score"), status.get("attempt")


async def test_a_graded_attempt_ends_the_rollout_in_few_writes(world):
    await world.apply()
    assert (world.status()["phase"], world.reason()) == ("Pending", "Starting")
    await world.start()
    assert world.status()["phase"] == "Running"
    await world.end(report())
    assert ending(world) == ("Succeeded", "Completed", 1, 1)
    assert (await world.result(world.status()["artifacts"])).score == 1
    assert world.names(PODS) == []
    assert world.writes == ["patch", "create", "patch", "store", "patch", "patch", "delete"]


async def test_a_young_pods_reward_is_picked_up_before_the_kubelet_speaks(world):
    await world.apply()
    await world.start()
    world.commit(report())
    await asyncio.sleep(2)
    assert (world.status()["phase"], len(world.names(PODS))) == ("Succeeded", 1)
    await asyncio.sleep(50)
    assert world.names(PODS) == []


async def test_an_agent_spec_is_waited_for_and_then_copied(world):
    await world.apply(agentRef={"name": "a"})
    assert (world.reason(), world.names(PODS)) == ("WaitingForAgentSpec", [])
    await world.add_agent("a", {"command": ["first"]})
    await world.add_agent("a", {"command": ["second"]})
    await world.end(**PREEMPTED)
    assert (world.status()["attempt"], world.plan().agent.launch.command) == (2, ["first"])


async def test_a_disruption_is_retried_as_often_as_the_spec_says(world):
    await world.apply(retries=1)
    for _ in range(2):
        await world.start()
        await world.end(**PREEMPTED)
    assert ending(world) == ("Failed", "Disrupted", None, 2)
    assert [each["outcome"] for each in world.status()["attempts"]] == ["Disrupted"] * 2


async def test_a_pod_that_was_forced_away_is_not_made_again_under_its_name(world):
    await world.apply()
    await world.start()
    world.context.cache.remove(PODS, world.objects.pop((PODS, world.pod()["metadata"]["name"])))
    await asyncio.sleep(1)
    assert world.status()["attempts"][0]["message"] == "the pod disappeared"
    assert world.plan().attempt == 2


async def test_a_pod_that_never_starts_is_given_up_at_the_limit(world):
    await world.apply(retries=0, timeouts={"start": "1m"})
    await world.show(world.pod(), "Pending", {"waiting": {"reason": "ErrImagePull", "message": "timeout"}})
    await asyncio.sleep(55)
    assert world.reason() == "ImagePull"
    await asyncio.sleep(10)
    assert ending(world) == ("Failed", "StartFailed", None, 1)


async def test_time_behind_a_gate_is_not_time_spent_starting(world):
    await world.apply(retries=0, timeouts={"start": "1m"})
    pod = world.pod()
    world.save(PODS, pod | {"spec": pod["spec"] | {"schedulingGates": [{"name": "queue"}]}})
    await asyncio.sleep(3600)
    world.save(PODS, pod)
    await asyncio.sleep(55)
    assert world.status()["phase"] == "Pending"
    await asyncio.sleep(10)
    assert world.status()["outcome"] == "StartFailed"


async def test_time_without_an_api_server_is_not_time_spent_starting(world):
    world.refuse[PODS] = KubeError(503, "it is down")
    await world.apply(retries=0, timeouts={"start": "1m"})
    await asyncio.sleep(600)
    world.refuse.clear()
    world.restart()
    await asyncio.sleep(55)
    assert world.status()["phase"] == "Pending"
    await asyncio.sleep(10)
    assert world.status()["outcome"] == "StartFailed"


@pytest.mark.parametrize(("has_started", "outcome"), [(True, "Completed"), (False, "StartFailed")])
async def test_a_pod_whose_status_lags_is_kept_if_its_kubelet_has_started_it(world, has_started, outcome):
    world.kubelet_answers = has_started
    await world.apply(retries=0, timeouts={"start": "1m"})
    pod = world.pod()
    world.save(PODS, pod | {"spec": pod["spec"] | {"nodeName": "node"}})
    await asyncio.sleep(200)
    if world.names(PODS):
        await world.end(report())
    assert world.status()["outcome"] == outcome


async def test_a_leader_that_is_behind_does_not_score_an_attempt_that_was_retried(world):
    await world.apply()
    await world.start()
    behind = world.objects[ROLLOUTS, "r"]
    await world.end(WRECKED, **PREEMPTED)
    assert world.status()["attempt"] == 2
    current, pod = world.objects[ROLLOUTS, "r"], world.objects.pop((PODS, world.pod()["metadata"]["name"]))
    world.objects[ROLLOUTS, "r"] = behind
    world.restart()  # its cache has the Rollout as it was, and neither pod
    world.objects |= {(ROLLOUTS, "r"): current, (PODS, pod["metadata"]["name"]): pod}
    await asyncio.sleep(5)
    await world.end(report())
    assert ending(world) == ("Succeeded", "Completed", 1, 2)


async def test_a_stored_result_stands_though_its_pod_is_disrupted_afterwards(world):
    await world.apply()
    await world.start()
    world.crash_after = len(world.writes) + 1
    restart, world.restart = world.restart, world.stop
    await world.end(WRECKED)
    await world.end(**PREEMPTED)
    restart()
    await asyncio.sleep(5)
    assert (ending(world), len(world.created)) == (("Failed", "SandboxLost", 0, 1), 1)


async def test_a_quota_is_waited_out(world):
    world.refuse[PODS] = KubeError(403, "exceeded quota: pods")
    await world.apply()
    assert world.reason() == "QuotaExceeded"
    world.refuse.clear()
    await asyncio.sleep(6)
    assert world.plan().attempt == 1


async def test_a_rollout_that_cannot_work_gets_no_pod(world):
    await world.apply(task={"dataset": {"uri": "s3://elsewhere/d", "name": "t"}})
    assert (ending(world), world.created) == (("Failed", "SetupFailed", None, 1), [])


async def test_cancelling_stops_the_pod_before_it_says_cancelled(world):
    await world.apply()
    await world.start()
    await world.change(cancel=True)
    assert ("deletionTimestamp" in world.pod()["metadata"], world.status()["phase"]) == (True, "Running")
    await world.end()
    assert ending(world) == ("Cancelled", "Cancelled", None, 1)


async def test_a_rollout_that_is_born_cancelled_opens_no_attempt(world):
    await world.apply(cancel=True)
    assert (ending(world), world.created) == (("Cancelled", "Cancelled", None, None), [])


async def test_a_deleted_rollout_still_gets_its_result(world):
    await world.apply()
    await world.start()
    pod, folder = world.pod(), world.status()["artifacts"]
    world.remove(ROLLOUTS, "r")
    await asyncio.sleep(1)
    await world.end(pod=pod)
    assert ((await world.result(folder)).outcome, world.names(PODS)) == ("Cancelled", [])


async def test_a_deleted_namespace_that_took_our_role_still_gets_its_pods_released(world):
    async def forbidden(*_):
        raise KubeError(403, "forbidden")

    await world.apply()
    await world.start()
    pod, folder, world.get = world.pod(), world.status()["artifacts"], forbidden
    world.remove(PODS, pod["metadata"]["name"])
    world.remove(ROLLOUTS, "r")
    await asyncio.sleep(1)
    await world.end(pod=pod)
    assert ((await world.result(folder)).outcome, world.names(PODS)) == ("Cancelled", [])


async def test_a_lost_node_is_waited_for_and_named(world):
    await world.apply()
    world.save(PODS, world.pod() | {"spec": world.pod()["spec"] | {"nodeName": "spot-7"}})
    silent = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(now())}
    await world.start(conditions=[silent, {"type": "ContainersReady", "status": "True"}])
    await asyncio.sleep(290)
    assert world.reason() == "NodeNotReady"
    await asyncio.sleep(20)
    assert "spot-7 has not been ready for 5m" in world.status()["attempts"][0]["message"]


async def test_a_pod_that_stays_unready_runs_on_while_its_kubelet_answers(world):
    world.kubelet_answers = True
    await world.apply()
    silent = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(now())}
    await world.start(conditions=[silent, {"type": "ContainersReady", "status": "True"}])
    await asyncio.sleep(1000)
    assert (world.reason(), world.status()["attempt"]) == ("Running", 1)
    world.kubelet_answers = False
    await asyncio.sleep(70)
    assert world.status()["attempts"][0]["outcome"] == "Disrupted"


async def test_a_pod_is_not_given_up_on_the_word_of_a_stale_cache(world):
    await world.apply(timeouts={"start": "1m"})
    put, world.context.cache.put = world.context.cache.put, lambda *_: None
    await world.start()
    world.context.cache.put = put
    await asyncio.sleep(100)
    assert ending(world) == ("Running", None, None, 1)


async def test_a_pod_that_is_seen_before_its_rollout_is_no_orphan(world):
    await world.apply()
    await world.start()
    world.stop()
    rollout = world.objects.pop((ROLLOUTS, "r"))
    world.restart()
    world.objects[ROLLOUTS, "r"] = rollout
    await asyncio.sleep(100)
    assert "deletionTimestamp" not in world.pod()["metadata"]


async def test_a_store_outage_holds_no_drain_for_good_and_loses_no_committed_reward(world):
    await world.apply()
    await world.start()
    world.store.down = True
    await world.end(report())
    world.remove(PODS, world.pod()["metadata"]["name"])
    await asyncio.sleep(60)
    assert (world.reason(), len(world.names(PODS))) == ("StoreUnavailable", 1)
    await asyncio.sleep(90)
    assert world.names(PODS) == []
    world.store.down = False
    await asyncio.sleep(20)
    assert ending(world) == ("Succeeded", "Completed", 1, 1)


@pytest.mark.parametrize(
    ("committed", "expected"),
    [
        (report(), ("Succeeded", "Completed", 1, 1)),
        (Report(author="operator", failure=failure("Disrupted")), ("Pending", None, None, 2)),
    ],
)
async def test_a_slots_committed_attempt_is_not_run_again(world, committed, expected):
    world.store.objects[SLOT.report(1)] = codec.encode(committed)
    await world.apply(metadata=IN_SLOT)
    assert ending(world) == expected
    assert all(each["metadata"]["labels"][names.ATTEMPT_LABEL] == "2" for each in world.created)


async def test_an_image_that_needs_volumes_costs_one_pod_and_no_attempt(world):
    await world.apply(retries=0)
    await world.start()
    await world.end(words=Termination(committed=False, volumes={"sandbox": ["/logs", "/tests"]}))
    await world.apply("next")
    assert len(world.names(PODS)) == 2
    for name in ("r", "next"):
        mounts = world.pod(name)["spec"]["containers"][1]["volumeMounts"]
        assert {"/logs", "/tests"} <= {each["mountPath"] for each in mounts}
    await world.end(report())
    assert ending(world) == ("Succeeded", "Completed", 1, 1)


@pytest.mark.parametrize(
    ("mode", "grading", "expected"),
    [
        ("Text", {}, ("unknown", None, None)),
        ("Text", {"doubtful": "Count"}, ("agent", 1, 1)),
        ("Tokens", {}, ("agent", 1, 1)),
        ("Tokens", {"doubtful": "Unscored"}, ("unknown", None, None)),
    ],
)
async def test_doubt_is_counted_by_default_only_for_training(world, mode, grading, expected):
    await world.apply(agent={"command": ["work"], "model": MODEL, "capture": {"mode": mode}}, grading=grading)
    await world.end(report(has_model=True))
    status = world.status()
    assert (status["cause"], status.get("reward"), status.get("score")) == expected
    assert (status["doubt"]["reason"], status["doubt"]["reward"]) == ("NeverCalledModel", 1)


@pytest.mark.parametrize("writes", range(1, 14))
async def test_a_crash_after_any_write_changes_nothing(world, writes):
    world.crash_after = writes
    await world.apply()
    await world.start()
    await world.end(**PREEMPTED)
    await world.start()
    await world.end(report())
    await asyncio.sleep(60)
    assert len(world.writes) >= writes
    assert (ending(world), len(world.created), world.names(PODS)) == (("Succeeded", "Completed", 1, 2), 2, [])
