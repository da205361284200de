"""The pod of a task with services, variables or an allowlist, and what its status then says."""

import json
from datetime import UTC, datetime

import pytest
import yaml
from msgspec.structs import replace

from rollyard.attempts.classify import classify
from rollyard.attempts.pod_facts import read_pod
from rollyard.attempts.starting import obstacle
from rollyard.util.errors import RollyardError
from tests.unit.attempts.reports import graded, report
from tests.unit.controller.rollout.test_pod import build, containers, plan_of

__all__ = ["build"]

SECRET = [{"name": name, "secretKeyRef": {"name": name.lower(), "key": "k"}} for name in ("KEY", "UNUSED")]


def compose(**services):
    return {"environment/docker-compose.yaml": yaml.safe_dump({"services": services, "volumes": {"v": None}})}


async def test_a_main_that_is_alone_costs_no_container(build):
    pod = await build(files=compose(main={"environment": ["A=1"], "volumes": ["../..:/up"]}))
    assert list(containers(pod)) == ["capture", "sandbox"]
    assert "hostAliases" not in pod["spec"]


async def test_services_are_sidecars_that_start_in_order(build):
    job = {"image": "j", "depends_on": {"db": {"condition": "service_healthy"}}, "volumes": ["v:/v"]}
    db = {"image": "d", "command": ["echo", "$$(HOME)"], "healthcheck": {"test": "up", "interval": "2s"}}
    main = {"depends_on": {"job": {"condition": "service_completed_successfully"}}}
    pod = await build(files=compose(main=main, job=job, db=db))
    found = containers(pod)
    assert list(found) == ["volumes", "volumes-1", "service-db", "service-job", "capture", "sandbox"]
    assert [found[f"service-{name}"].get("restartPolicy") for name in ("db", "job")] == ["Always", None]
    assert found["service-db"]["args"] == ["echo", "$$(HOME)"]
    assert found["service-db"]["startupProbe"]["exec"]["command"] == ["/bin/sh", "-c", "up"]
    assert pod["spec"]["hostAliases"] == [{"ip": "127.0.0.1", "hostnames": ["main", "db", "job"]}]
    assert not any(each.get("envFrom") for name, each in found.items() if name not in ("volumes", "capture"))


async def test_a_secret_is_mounted_only_if_the_task_names_it_and_only_in_capture(build):
    pod = await build(files={"task.toml": 'verifier.env.K = "${KEY}"'}, variables=SECRET)
    assert (plan_of(pod)["secrets"], "unused" in json.dumps(pod)) == (["KEY"], False)
    assert "variables" not in json.dumps(containers(pod)["sandbox"])
    with pytest.raises(RollyardError, match="the task needs KEY"):
        await build(files={"task.toml": 'verifier.env.K = "${KEY}"'})


async def test_a_service_that_names_a_secret_gets_a_reference_to_it(build):
    pod = await build(files=compose(db={"image": "d", "environment": ["URL=$$a:${KEY}"]}), variables=SECRET)
    assert containers(pod)["service-db"]["env"] == [
        {"name": "ROLLYARD_VARIABLE_0", "valueFrom": {"secretKeyRef": {"name": "key", "key": "k"}}},
        {"name": "URL", "value": "$$a:$(ROLLYARD_VARIABLE_0)"},
    ]
    assert containers(pod)["service-db"]["terminationMessagePolicy"] == "File"


async def test_an_allowlist_is_refused_where_the_chart_runs_no_proxy(build):
    with pytest.raises(RollyardError, match=r"egressProxy\.enabled"):
        await build(files={"task.toml": 'agent.network_mode = "no-network"'})


def ran(start, end=None, code=0, log=""):
    def moment(seconds):
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    if end is None:
        return {"running": {"startedAt": moment(start)}}
    return {
        "terminated": {
            "startedAt": moment(start),
            "finishedAt": moment(end),
            "exitCode": code,
            "message": log,
        }
    }


@pytest.fixture
def facts(build):
    async def facts(db, capture, **status):
        pod = await build(files=compose(db={"image": "d"} | db))
        ours = [{"name": name, "state": capture} for name in ("capture", "sandbox")]
        return read_pod(
            pod
            | {
                "status": {
                    "initContainerStatuses": [{"name": "service-db"} | status],
                    "containerStatuses": ours,
                }
            }
        )

    return facts


@pytest.mark.parametrize(
    ("db", "run", "restarts", "said"),
    [
        (
            {},
            ran(10, 11, 3, "no config\x1b"),
            1,
            "the service db exited with code 3; its log ends: no config",
        ),
        ({"restart": "always"}, ran(10, 11, 3), 2, None),
        ({"restart": "always"}, ran(10, 11, 3), 3, "exited with code 3"),
        (
            {"restart": "always", "healthcheck": {"test": "x"}},
            ran(10, 101, 137),
            1,
            "never passed its health check",
        ),
    ],
)
async def test_a_service_that_fails_to_start_is_the_tasks_fault(facts, db, run, restarts, said):
    waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
    found = obstacle(await facts(db, {"waiting": {}}, state=waiting, lastState=run, restartCount=restarts))
    assert found.final == bool(said)
    assert not said or (said in found.message and found.outcome == "SetupFailed")


@pytest.mark.parametrize("reward", [0, 1])
async def test_a_service_that_fails_under_the_agent_is_a_doubt_whatever_the_reward(facts, reward):
    done = replace(report(grading=graded(reward)), started_at=30.4)
    died = {"state": ran(31), "lastState": ran(10, 30, 1, "boom"), "restartCount": 1}
    verdict = classify(await facts({}, ran(20, 40), **died), done)
    assert (verdict.reward, verdict.doubt.reason, verdict.doubt.reward) == (None, "ServiceFailed", reward)
    assert "db exited with code 1; its log ends: boom" in verdict.doubt.message
    assert classify(await facts({"restart": "always"}, ran(20, 40), **died), done).reward == reward
    assert classify(await facts({}, ran(20, 40), state=ran(10, 40, 143)), done).reward == reward
    assert (
        classify(await facts({}, ran(20, 40), **died), replace(done, started_at=35)).outcome == "SetupFailed"
    )
