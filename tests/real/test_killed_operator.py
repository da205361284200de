"""100 rollouts, while the operator is killed again and again and pods are deleted at random.

The operator runs as a local process against the real cluster and store: in a pod, the kubelet's restart
backoff would allow only a few kills.
"""

import base64
import json
import random
import subprocess
import time
from collections import defaultdict

import pytest

from rollyard.api.rollout import TERMINAL_PHASES
from tests.cluster.harness import reward_if, until

ROLLOUTS = 100
SEED = 20261225
VERDICT = ("phase", "outcome", "cause", "message", "reward", "attempt", "completionTime")


class LocalOperator:
    def __init__(self, release, folder):
        spec = release.get("Deployment", "rollyard-operator")["spec"]["template"]["spec"]
        (volume,) = (each for each in spec["volumes"] if "configMap" in each)
        (settings,) = release.get("ConfigMap", volume["configMap"]["name"])["data"].values()
        (folder / "settings.yaml").write_text(settings)
        secret = release.get("Secret", spec["containers"][0]["envFrom"][0]["secretRef"]["name"])["data"]
        keys = {name: base64.b64decode(value).decode() for name, value in secret.items()}
        self._env = release.env | keys | {"POD_NAME": "chaos"}
        self._release, self._folder, self._process = release, folder, None
        self.log = folder / "operator.log"
        self.kills = 0

    def start(self):
        command = ["rollyard", "operator", "--config", self._folder / "settings.yaml", "--port", "0"]
        command += ["--store-option", f"endpoint={self._release.store.options['endpoint']}"]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(command, env=self._env, stdout=log, stderr=log)
        until(
            lambda: self.log.read_text().count("leading as") > self.kills,
            "the Lease",
            120,
            self.log.read_text,
        )

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self.kills += 1


def history(release, kind, version):
    """Every state that the objects of a kind went through since a resourceVersion."""
    params = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 3}
    events = [
        json.loads(line) for line in release.request("GET", release.path(kind), params=params).iter_lines()
    ]
    assert all(event["type"] != "ERROR" for event in events), events
    return [event["object"] for event in events]


class Witness:
    """Collects that history in pieces, since the API server keeps only its recent part."""

    def __init__(self, release, kind):
        self._release, self._kind, self.states = release, kind, []
        self._version = release.request("GET", release.path(kind)).json()["metadata"]["resourceVersion"]

    def catch_up(self):
        self.states += history(self._release, self._kind, self._version)
        if self.states:
            self._version = self.states[-1]["metadata"]["resourceVersion"]


@pytest.fixture(scope="module")
def release(private_release):
    # Each life of the operator would go on inspecting the image, and it would seldom get to a rollout.
    release = private_release({"inspectImages": False}, name="chaos")
    release.patch("Deployment", "rollyard-operator", {"spec": {"replicas": 0}})
    until(lambda: not release.operator_pods(), "the chart's operator to go")
    return release


@pytest.fixture(scope="module")
def operator(release, tmp_path_factory):
    operator = LocalOperator(release, tmp_path_factory.mktemp("chaos"))
    yield operator
    operator.kill()


def pods(release):
    return release.list("Pod", "rollyard.dev/role=rollout")


@pytest.fixture(scope="module")
def chaos(release, operator):
    dice, witness = random.Random(SEED), Witness(release, "Rollout")
    rewards = {}

    def ended():
        return sum(each["status"].get("phase") in TERMINAL_PHASES for each in release.list("Rollout"))

    while len(rewards) < ROLLOUTS:
        operator.start()
        for _ in range(10):
            reward = dice.randrange(2)
            rollout = release.run(
                "touch /tmp/done" if reward else "true", reward_if("[ -e /tmp/done ]"), retries=20
            )
            rewards[rollout.name] = reward
        for _ in range(2):
            time.sleep(dice.uniform(0.2, 3))
            if alive := pods(release):
                release.delete("Pod", dice.choice(alive)["metadata"]["name"], grace=dice.choice([None, 0]))
        operator.kill()
        witness.catch_up()

    def spared():
        return [pod for pod in pods(release) if "deletionTimestamp" not in pod["metadata"]]

    def unfinished():
        return [pod for pod in spared() if pod["status"]["phase"] not in ("Succeeded", "Failed")]

    # Whatever has a pod now must finish with no operator at all.
    until(lambda: not unfinished(), "the pods", 300, lambda: str(unfinished()))
    alone = spared()
    operator.start()
    until(lambda: witness.catch_up() or ended() == ROLLOUTS, "every rollout", 300, operator.log.read_text)
    until(lambda: not pods(release), "every pod to go", 120, lambda: str(pods(release)))
    witness.catch_up()
    statuses = {each["metadata"]["name"]: each["status"] for each in release.list("Rollout")}
    return {"rewards": rewards, "statuses": statuses, "states": witness.states, "alone": alone}


def test_every_rollout_ends_with_its_true_reward(chaos, operator):
    assert {name: status.get("reward") for name, status in chaos["statuses"].items()} == chaos["rewards"]
    assert operator.kills >= 10
    assert any(status["attempt"] > 1 for status in chaos["statuses"].values())
    assert "Traceback" not in operator.log.read_text()


def test_each_has_one_result_that_agrees_with_its_status(chaos, release):
    stored = [
        uri for uri in release.store.list(release.tenant["store"]["url"]) if uri.endswith("/result.json")
    ]
    assert stored == sorted(f"{status['artifacts']}/result.json" for status in chaos["statuses"].values())
    for status in chaos["statuses"].values():
        result = json.loads(release.store.get(f"{status['artifacts']}/result.json"))
        assert [result[key] for key in VERDICT] == [status[key] for key in VERDICT]


def test_no_terminal_status_ever_changes(chaos):
    since_the_end = defaultdict(list)
    for state in chaos["states"]:
        name, status = state["metadata"]["name"], state["status"]
        if since_the_end[name] or status.get("phase") in TERMINAL_PHASES:
            since_the_end[name].append(status)
    assert since_the_end == {name: [status] for name, status in chaos["statuses"].items()}


def test_no_graded_attempt_is_run_again(chaos, release):
    for status in chaos["statuses"].values():
        for attempt in status["attempts"][:-1]:
            report = json.loads(
                release.store.get(f"{status['artifacts']}/attempt-{attempt['number']}/report.json")
            )
            assert report["failure"], report


def test_rollouts_that_finished_while_the_operator_was_down_keep_that_attempt(chaos):
    counted = {status["attempts"][-1]["podName"] for status in chaos["statuses"].values()}
    assert chaos["alone"]
    assert {pod["metadata"]["name"] for pod in chaos["alone"]} <= counted
