"""Records the pod statuses and reports that tests/unit/controller/test_recorded_pods.py replays.

    python -m tests.cluster.record_pods

These endings are too slow or too rough for a shared test cluster. The lost node is a Node object that no
kubelet serves: a running pod's status is copied onto it, and the real node controller does the rest.
"""

import copy
import json
import tempfile
from pathlib import Path

from hack.dev import releases
from tests.cluster.harness import Release, unique, until

FOLDER = Path(__file__).parents[1] / "unit/controller/rollout/recorded"
KEEP = "example.com/record"


def save(name, pod, report=None):
    metadata = {key: value for key, value in pod["metadata"].items() if key.startswith("deletion")}
    spec = {"activeDeadlineSeconds": pod["spec"]["activeDeadlineSeconds"]}
    for container in pod["status"].get("containerStatuses", ()):
        container.pop("volumeMounts", None)
    record = {"pod": {"metadata": metadata, "spec": spec, "status": pod["status"]}, "report": report}
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")


def held(release, script, **spec):
    """A running rollout whose pod will stay readable after the operator has let it go."""
    rollout = release.run(script, retries=0, **spec)
    rollout.wait_for(lambda status: status.get("phase") == "Running")
    (pod,) = rollout.pods()
    release.patch(
        "Pod", pod["metadata"]["name"], {"metadata": {"finalizers": [*pod["metadata"]["finalizers"], KEEP]}}
    )
    return rollout, pod


def finish(release, name, rollout, pod):
    status = rollout.wait()
    print(name, status["outcome"], status["message"])
    save(name, release.get("Pod", pod["metadata"]["name"]), rollout.json("report.json"))
    release.patch("Pod", pod["metadata"]["name"], {"metadata": {"finalizers": None}})


def twin(release, pod, memory=None, **spec):
    """The same pod, unknown to the operator."""
    spec = {**copy.deepcopy(pod["spec"]), **spec}
    del spec["priority"]
    if memory:
        spec["containers"][1]["resources"] = {"requests": {"memory": memory}}
    name = unique("twin")
    release.request("POST", release.path("Pod"), json={"metadata": {"name": name}, "spec": spec})
    return name


def await_twin(release, name, twin_name, condition):
    save(name, until(lambda: condition(pod := release.get("Pod", twin_name)) and pod, name, 300))
    release.delete("Pod", twin_name, grace=0)


def main(release):
    (node,) = release.list("Node", fields="spec.unschedulable=false")
    most = f"{int(node['status']['allocatable']['memory'].removesuffix('Ki')) * 55 // 100}Ki"
    low, lost = unique("low"), unique("lost")
    release.apply({"kind": "PriorityClass", "metadata": {"name": low}, "value": -10})
    release.apply({"kind": "Node", "metadata": {"name": lost}, "spec": {"unschedulable": True}})
    try:
        resources = {"requests": {"memory": most}}
        victim, pod = held(
            release, "sleep 600", pod={"priorityClassName": low}, sandbox={"resources": resources}
        )
        stranded = twin(release, pod, nodeName=lost)
        running = {
            key: pod["status"][key] for key in ("phase", "conditions", "containerStatuses", "startTime")
        }
        release.patch(
            "Node", f"{lost}/status", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        )
        release.patch("Pod", f"{stranded}/status", {"status": running})
        refused = twin(release, pod, memory="100Ti")
        await_twin(release, "refused", refused, lambda pod: pod["status"]["phase"] == "Failed")
        preemptor = twin(release, pod, nodeName=None, priorityClassName=None)
        finish(release, "preempted", victim, pod)
        release.delete("Pod", preemptor, grace=0)
        # Shared memory belongs to no process, so the kernel's choice is the largest one: the runner.
        fill = "sleep 10; exec head -c 60M /dev/zero > /dev/shm/fill"
        finish(
            release,
            "out-of-memory",
            *held(release, fill, sandbox={"resources": {"limits": {"memory": "48Mi"}}}),
        )
        await_twin(
            release,
            "node-lost",
            stranded,
            lambda pod: any(c["status"] == "False" for c in pod["status"]["conditions"]),
        )
    finally:
        release.delete("Node", lost)
        release.delete("PriorityClass", low)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Release(releases.current_namespace(), Path(scratch)))
