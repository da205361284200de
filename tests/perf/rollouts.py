"""The same no-op oracle task through Rollyard, through Harbor and as bare pods, on one cluster.

Harbor is timed by its own timestamps, which leaves out the start of its command line.
"""

import contextlib
import functools
import json
import statistics
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from hack.dev import nodes, releases, tools
from hack.dev.shell import run, succeeds
from rollyard.formats.pod import RUNNER_DIR
from tests.cluster.harness import REWARD_ONE, Release, unique, until
from tests.perf import revision as revisions

# So that 50 fit on one node. Both systems enforce the task's limits.
REQUESTS = {"cpu": "10m"}
HARBOR_CONTAINER = {
    "imagePullPolicy": "IfNotPresent",
    "securityContext": {"privileged": False},
    "resources": {"requests": REQUESTS},
}


@functools.cache
def harbor_command():
    prefix = tools.conda("harbor-whole", "python=3.12", "pip")
    if not succeeds(
        prefix / "bin/python", "-c", "import harbor, kubernetes; assert harbor.__version__ >= '0.26'"
    ):
        pip = [prefix / "bin/python", "-m", "pip", "install", "--quiet"]
        run(*pip, "harbor==0.26.*", "kubernetes")
    return prefix / "bin/harbor"


class Bench:
    def __init__(self, release, folder):
        self.release, self._folder = release, folder
        image = release.task_image
        files = {
            "instruction.md": "Do nothing.\n",
            "task.toml": f'[environment]\ndocker_image = "{image}"\n'
            "cpus = 1\nmemory_mb = 256\nstorage_mb = 256\n",
            "environment/Dockerfile": f"FROM {image}\n",
            "solution/solve.sh": "#!/bin/bash\ntrue\n",
            "tests/test.sh": f"#!/bin/bash\n{REWARD_ONE}",
        }
        for name, text in files.items():
            (path := folder / "tasks/noop" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self._dataset = f"{release.tenant['datasetPrefixes'][0].rstrip('/')}/noop"
        release.cli("tasks", "push", folder / "tasks", "--to", self._dataset, "--overwrite")

    def rollyard(self, count, meanwhile=lambda: None, **agent):
        """From the first submission until every status holds its reward, which follows result.json."""
        spec, audit = self._spec(**agent), nodes.choose().audit_log
        offset = audit.stat().st_size
        seconds, ended = self._time("Rollout", spec, count, lambda status: "outcome" in status, meanwhile)
        verdicts = [(status["outcome"], status.get("reward")) for status in ended.values()]
        assert verdicts == [("Completed", 1)] * count, ended
        self._settle()
        timings = [self.release.rollout(name).result()["timings"] for name in ended]
        calls = self._audited(audit, offset)
        self.release.request("DELETE", self.release.path("Rollout"))
        return {
            "seconds": seconds,
            "writes_per_rollout": (calls.total() - calls["leases"]) / count,
            "execs": calls["exec"],
        } | {f"{phase}_seconds": statistics.median(each[phase] for each in timings) for phase in timings[0]}

    def bare_pods(self, count):
        container = {"name": "main", "image": self.release.task_image, "command": ["true"]}
        container["resources"] = {"requests": REQUESTS}
        spec = {"restartPolicy": "Never", "automountServiceAccountToken": False, "containers": [container]}
        return self._pods(spec, count)

    def empty_pods(self, count):
        """The operator's own pod, with a shell in place of the sidecar and of the runner: the shape's cost.

        The first container ends when the second has started, as the sidecar would if it had no work.
        """
        release, name, pipe = self.release, unique("shape"), f"{RUNNER_DIR}/pipe"
        nowhere = {"pod": {"nodeSelector": {"perf.rollyard.dev/nowhere": "true"}}}
        release.apply({"kind": "Rollout", "metadata": {"name": name}, "spec": self._spec() | nowhere})
        spec = until(release.rollout(name).pods, "a pod to copy")[0]["spec"]
        release.delete("Rollout", name)
        self._settle()
        del spec["nodeSelector"]
        capture, sandbox = spec["containers"]
        capture["command"] = ["sh", "-c", f"mkfifo -m 666 {pipe}; read line <{pipe}"]
        sandbox["command"] = ["sh", "-c", f"until [ -p {pipe} ]; do sleep 0.1; done; echo >{pipe}"]
        return self._pods(spec, count)

    def harbor(self, count):
        """From the first trial's start until the last is stored, and until the last is graded."""
        began, trials = self.harbor_trials(count, "true")

        def last(records):
            return (
                max(datetime.fromisoformat(each["finished_at"]) for each in records) - began
            ).total_seconds()

        return {"seconds": last(trials), "graded_seconds": last(trial["verifier"] for trial in trials)}

    def harbor_trials(self, count, solution):
        """When the first trial started, and every trial's result."""
        jobs, release = self._folder / unique("jobs"), self.release
        (self._folder / "tasks/noop/solution/solve.sh").write_text(f"#!/bin/bash\n{solution}\n")
        options = {
            "namespace": release.namespace,
            "kubeconfig": release.kubeconfig,
            "pod_overrides": json.dumps({"spec": {"containers": [HARBOR_CONTAINER]}}),
        }
        command = [harbor_command(), "run", "-p", self._folder / "tasks", "-a", "oracle", "-e", "ack", "-y"]
        command += ["-k", count, "-n", count, "-o", jobs]
        command += [word for key, value in options.items() for word in ("--ek", f"{key}={value}")]
        env = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HOME": str(self._folder)}
        release.command(*command, env=env, timeout=900)
        trials = [json.loads(path.read_text()) for path in jobs.glob("*/*/result.json")]
        assert [(trial["verifier_result"] or {}).get("rewards") for trial in trials] == [
            {"reward": 1}
        ] * count
        self._settle()
        return min(datetime.fromisoformat(trial["started_at"]) for trial in trials), trials

    def _spec(self, **agent):
        return {
            "agent": {key: value for key, value in {"preset": "oracle", **agent}.items() if value},
            "task": {"dataset": {"uri": self._dataset, "name": "noop"}},
            "sandbox": {"resources": {"requests": REQUESTS}},
        }

    def _pods(self, spec, count):
        seconds, ended = self._time("Pod", spec, count, lambda status: status.get("phase") == "Succeeded")
        for name in ended:
            self.release.delete("Pod", name)
        self._settle()
        return {"seconds": seconds}

    def _time(self, kind, spec, count, has_ended, meanwhile=lambda: None):
        release, batch, ended = self.release, unique("batch"), {}
        params = {"watch": "true", "labelSelector": f"batch={batch}", "timeoutSeconds": 600}
        with release.http.stream("GET", release.path(kind), params=params) as events:
            began = time.monotonic()
            for number in range(count):
                metadata = {"name": f"{batch}-{number}", "labels": {"batch": batch}}
                release.apply({"kind": kind, "metadata": metadata, "spec": spec})
            meanwhile()
            for line in events.iter_lines():
                item = json.loads(line)["object"]
                if has_ended(item.get("status", {})):
                    ended[item["metadata"]["name"]] = item["status"]
                if len(ended) == count:
                    return time.monotonic() - began, ended
        raise AssertionError(f"only {len(ended)} of {count} ended")

    def _settle(self):
        measured = "app.kubernetes.io/name notin (rollyard,scripted-model)"
        until(lambda: not self.release.list("Pod", measured), "the pods to go")
        time.sleep(3)  # the kubelet tidies up after a pod is gone

    def _audited(self, audit, offset):
        with audit.open("rb") as file:
            file.seek(offset)
            entries = [json.loads(line) for line in file]
        ours = f"system:serviceaccount:{self.release.namespace}:"
        targets = [entry["objectRef"] for entry in entries if entry["user"]["username"].startswith(ours)]
        return Counter(target.get("subresource", target["resource"]) for target in targets)


@contextlib.contextmanager
def bench(values=None, *, revision=None, model=False):
    """A release of its own: of this checkout with these values, or of another commit."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Release(unique("bench"), Path(scratch))) as release,
    ):
        try:
            if revision:
                revisions.install(release.namespace, revision)
            else:
                releases.install(release.namespace, values)
            if model:
                releases.install_scripted_model(release.namespace)
            release.wait_until_ready()
            ready = Bench(release, Path(scratch))
            ready.rollyard(1)  # the first write to a new store makes its volumes
            yield ready
        finally:
            release.delete("Namespace", release.namespace)
