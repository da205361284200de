"""`rollyard doctor` with real pods. tests/real/test_doctor.py plants faults in the cluster itself."""

import json

from tests.cluster.harness import unique


def test_a_sound_install_passes_and_each_agent_is_judged_from_a_pod(cluster):
    name = unique("doctor")
    script = {
        "steps": [{"shell": "true"}],
        "auxiliary": [{"text": "Ready."}],
        "engine": "vllm",
        "key": "right-key",
        "model": "m",
    }
    cluster.model("PUT", f"/admin/scripts/{name}", json=script | {"context_window": 8192}).raise_for_status()
    keys = {"right": "right-key", "wrong": "wrong-key"}
    cluster.apply({"kind": "Secret", "metadata": {"name": name}, "stringData": keys})
    for key in keys:
        model = {
            "name": "m",
            "baseURL": f"{cluster.model_url}/{name}/v1",
            "engine": "vllm",
            "contextWindow": 8192,
        }
        spec = {"command": ["false"], "model": model | {"apiKeySecretRef": {"name": name, "key": key}}}
        cluster.apply({"kind": "AgentSpec", "metadata": {"name": f"{name}-{key}"}, "spec": spec})
    done = cluster.cli(
        "doctor", *(f"--agent={name}-{key}" for key in keys), "-o", "json", "--timeout=5m", check=False
    )
    found = {each["check"].removeprefix(f"{name}-"): each for each in json.loads(done.stdout)}
    assert [check for check, each in found.items() if each["state"] == "failed"] == ["wrong: key"], (
        done.stdout
    )
    assert (done.returncode, "wrong-key" in done.stdout) == (1, False)
    passed = {check for check, each in found.items() if each["state"] == "ok"}
    assert passed >= {
        "versions",
        "rights",
        "operator",
        "store",
        "DNS",
        "store from a pod",
        "image pulls",
        "rollout",
    }
    assert passed >= {f"right: {check}" for check in ("model", "key", "tool calls", "window", "token ids")}


def test_run_starts_nothing_for_a_key_that_is_not_there(cluster, tmp_path):
    name = unique("unkeyed")
    flags = [
        "--agent=opencode",
        "--model=m",
        f"--base-url={cluster.model_url}/hello/v1",
        f"--key-secret={name}/token",
    ]
    done = cluster.cli("run", tmp_path, *flags, "--name", name, check=False)
    assert done.returncode == 1
    assert f"create secret generic {name}" in done.stderr
    assert not cluster.find("Benchmark", name)
