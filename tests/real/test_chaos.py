"""A Benchmark of 1,000, while the operator, the API server, the store, the model and a node are killed.

CHAOS_ROLLOUTS sets another size. The model is scripted. Nothing else can use the cluster meanwhile.
"""

import contextlib
import json
import os
import random
import time
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest

from hack.dev import nodes
from rollyard.api.rollout import TERMINAL_PHASES
from tests.cluster.harness import ApiError, image, reward_if, shell_agent, until
from tests.cluster.harness.benchmark import Benchmark, write_task

ROLLOUTS = int(os.environ.get("CHAOS_ROLLOUTS", "1000"))
ROUNDS = max(2, ROLLOUTS // 200)  # of every fault; the kubelet's pause before a restart doubles each time
TASKS = {f"task-{number}": int(number % 5 > 0) for number in range(10)}  # to their true rewards
VERDICT = ("phase", "outcome", "cause", "message", "score", "attempt", "completionTime")
# It solves a task only with a whole reply, so a model's failure that was scored would show as a wrong 0.
AGENT = """curl -sSf -H 'content-type: application/json' $OPENAI_BASE_URL/chat/completions \\
  -d '{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}' | grep -q scripted && touch /tmp/done
hostname
"""

pytestmark = pytest.mark.timeout(1800 + 10 * ROLLOUTS)


class Faults:
    """Each method named in KINDS kills one part, and returns once it has been killed."""

    KINDS = ("operator", "api_server", "store", "model", "node")

    def __init__(self, release, second_node):
        self._release, self._second_node = release, second_node
        self.kills = Counter()

    def strike(self, kind):
        getattr(self, kind)()
        self.kills[kind] += 1

    def operator(self):
        """The pod goes too, so that its successor must wait out the Lease."""
        self._release.delete("Pod", self._kill("app.kubernetes.io/component=operator"), grace=0)

    def api_server(self):
        nodes.Native().control("crash", "api-server")

    def store(self):
        self._kill("app.kubernetes.io/component=store")

    def model(self):
        self._release.delete("Pod", self._kill("app.kubernetes.io/name=scripted-model"), grace=0)

    def node(self):
        """By turns it loses its power, and its link for longer than the operator waits."""
        until(self._pods_on_second_node, "a pod on the second node", 300)
        if self.kills["node"] % 2:
            self._second_node.cut_link()
            time.sleep(80)
            self._second_node.mend_link()
        else:
            nodes.Native().control("crash", "node2")

    def _pods_on_second_node(self):
        return self._release.list("Pod", fields=f"spec.nodeName={self._second_node.name}")

    def _kill(self, labels):
        def killed():
            for pod in self._release.list("Pod", labels):
                with contextlib.suppress(ApiError):
                    if self._release.kill(pod["metadata"]["name"], pod["spec"]["containers"][0]["name"]):
                        return pod["metadata"]["name"]
            return None

        return until(killed, f"a running pod with {labels}", 400)


@pytest.fixture(scope="module")
def chaos(private_release, second_node, tmp_path_factory, tested):
    values = {"nodeLostAfter": "10s", "keepFinished": ROLLOUTS}
    release, tasks = private_release(values, name="chaos", model=True), tmp_path_factory.mktemp("tasks")
    second_node.copy_images(image("rollyard"), image("task"))
    for name, reward in TASKS.items():
        write_task(tasks / name, release.task_image, reward_if("[ -e /tmp/done ]" if reward else "false"))
    dataset = f"{release.tenant['datasetPrefixes'][0]}/chaos"
    release.cli("tasks", "push", tasks, "--to", dataset)
    model = {"name": "m", "baseURL": f"{release.model_url}/hello/v1"}
    benchmark = Benchmark(
        release,
        "chaos",
        dataset={"uri": dataset},
        agents=[{"name": "curl", "spec": shell_agent(AGENT, model=model)}],
        rolloutsPerTask=ROLLOUTS // len(TASKS),
        parallelism=min(16, max(4, ROLLOUTS // 15)),
        template={"spec": {"retries": 20, "pod": {"tolerations": second_node.tolerations}}},
    )
    faults, endings, dice, began = Faults(release, second_node), {}, random.Random(0), time.monotonic()

    def ended():
        """How many have, noting each different ending that a Rollout is seen with."""
        with contextlib.suppress(ApiError, httpx.TransportError):
            for slot, child in benchmark.rollouts().items():
                status = child["status"]
                if (slot in endings or status.get("phase") in TERMINAL_PHASES) and status not in (
                    seen := endings.setdefault(slot, [])
                ):
                    seen.append(status)
        time.sleep(ROLLOUTS / 500)  # a long list is dear
        return len(endings)

    strikes = [kind for _ in range(ROUNDS) for kind in dice.sample(Faults.KINDS, len(Faults.KINDS))]
    for number, kind in enumerate(strikes, 1):
        due = ROLLOUTS * number * 0.7 / len(strikes)
        until(lambda due=due: ended() >= due, f"{due:.0f} rollouts to end", 900, benchmark.describe)
        assert len(endings) < ROLLOUTS, f"the run ended before the {kind} was killed"
        faults.strike(kind)
    until(lambda: ended() == ROLLOUTS, "every rollout to end", 900 + 2 * ROLLOUTS, benchmark.describe)
    status = benchmark.wait()
    until(lambda: ended() and not benchmark.pods(), "every pod to go", 300, benchmark.describe)
    retried = Counter(each["outcome"] for seen in endings.values() for each in seen[0]["attempts"][:-1])
    took = f"{ROLLOUTS} rollouts in {time.monotonic() - began:.0f}s"
    tested("chaos", f"{took}; killed {dict(faults.kills)}; retried {dict(retried)}")
    return SimpleNamespace(release=release, benchmark=benchmark, status=status, endings=endings)


def stored(chaos, status, name):
    return json.loads(chaos.release.store.get(f"{status['artifacts']}/{name}"))


def test_none_is_lost_or_wrongly_scored(chaos):
    scores = {slot: seen[0].get("score") for slot, seen in chaos.endings.items()}
    truth = {
        slot: TASKS[stored(chaos, seen[0], "result.json")["task"]] for slot, seen in chaos.endings.items()
    }
    assert scores == truth, [chaos.endings[slot] for slot in truth if scores[slot] != truth[slot]]
    assert chaos.status["outcomes"] == {"Completed": ROLLOUTS}
    assert chaos.status["scores"][0]["meanReward"] == pytest.approx(sum(TASKS.values()) / len(TASKS))
    assert any(seen[0]["attempt"] > 1 for seen in chaos.endings.values()), "no fault hit a pod"


def test_each_has_one_ending_which_is_its_stored_result(chaos):
    assert chaos.benchmark.slots() == set(chaos.endings)
    for seen in chaos.endings.values():
        (status,) = seen
        result = stored(chaos, status, "result.json")
        assert [result[key] for key in VERDICT] == [status[key] for key in VERDICT]


def test_only_the_attempt_that_counts_was_graded_and_its_files_are_its_own(chaos):
    for status, *_ in chaos.endings.values():
        *earlier, last = status["attempts"]
        for attempt in earlier:
            report = stored(chaos, status, f"attempt-{attempt['number']}/report.json")
            assert report["failure"] or not report["grading"], report
        log = chaos.release.store.get(f"{status['artifacts']}/attempt-{last['number']}/agent.log")
        assert log.decode().split() == [last["podName"]]


def test_nothing_is_left_behind(chaos, second_node):
    selector = f'labels."io.kubernetes.pod.namespace"=={chaos.release.namespace}'
    until(lambda: not second_node.ctr("containers", "list", "--quiet", selector).split(), "the node to tidy")
    assert chaos.release.list("Pod", "rollyard.dev/role") == []
    assert len(chaos.release.list("Rollout")) == ROLLOUTS
