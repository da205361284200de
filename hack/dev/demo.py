"""Runs the example Rollout and the example Benchmark, from nothing."""

import ipaddress
import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from hack.dev import lifecycle, nodes, releases
from hack.dev.api import Api, Object, until
from hack.dev.shell import ROOT, DevError, say
from rollyard.api.names import ROLE_LABEL

REPORT = Path(".dev/report.html")
_KEY_SECRET = "demo-model"


def real_model(options: Mapping[str, str]) -> Object | None:
    """The AgentSpec's `model` that MODEL_URL, MODEL_NAME, MODEL_KEY and MODEL_ENGINE ask for."""
    url, name, key, engine = (options.get(f"MODEL_{part}") for part in ("URL", "NAME", "KEY", "ENGINE"))
    if not (url or name or key or engine):
        return None
    if not (url and name):
        raise DevError("a real model needs both: make demo MODEL_URL=http://HOST:8000/v1 MODEL_NAME=NAME")
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise DevError(f"MODEL_URL is {url!r}: write it as http://HOST:PORT/v1 or https://HOST/v1")
    model: Object = {"name": name, "baseURL": url, "engine": engine or "openai", "retryFor": "1m"}
    return model | ({"apiKeySecretRef": {"name": _KEY_SECRET, "key": "token"}} if key else {})


def model_policy(url: str, addresses: list[str]) -> Object:
    """Lets rollouts reach that one server. kind enforces the chart's policy on private networks."""
    parts = urlsplit(url)
    rule = {
        "to": [{"ipBlock": {"cidr": str(ipaddress.ip_network(address))}} for address in addresses],
        "ports": [{"port": parts.port or (443 if parts.scheme == "https" else 80), "protocol": "TCP"}],
    }
    spec = {
        "podSelector": {"matchLabels": {ROLE_LABEL: "rollout"}},
        "policyTypes": ["Egress"],
        "egress": [rule],
    }
    return {"kind": "NetworkPolicy", "metadata": {"name": _KEY_SECRET}, "spec": spec}


def run() -> None:
    model = real_model(os.environ)
    lifecycle.up(["opencode"])
    api = Api(lifecycle.NAMESPACE)
    rollout = _run_rollout(api, model)
    _run_benchmark(api)
    print(f"\nOpenCode on {model['name'] if model else 'the scripted model'}: {rollout['outcome']}")
    print(f"reward {rollout['reward']:g}")
    print(f"artifacts: {rollout['artifacts']}")
    print(f"benchmark report: {REPORT}")
    print(
        "\nNext: . .dev/env && rollyard cat rollout/fizzbuzz trajectory.json\nTo stop the cluster: make down"
    )


def _run_rollout(api: Api, model: Object | None) -> Object:
    agent, rollout = yaml.safe_load_all((ROOT / "examples/rollout.yaml").read_text())
    name = rollout["metadata"]["name"]
    _show("kubectl", "delete", "--ignore-not-found", "-f", "examples/rollout.yaml")
    if model:
        if key := os.environ.get("MODEL_KEY"):
            api.apply({"kind": "Secret", "metadata": {"name": _KEY_SECRET}, "stringData": {"token": key}})
        agent["spec"]["model"] = model | {"baseURL": nodes.choose().reach(model["baseURL"])}
        url = agent["spec"]["model"]["baseURL"]
        api.apply(model_policy(url, nodes.choose().addresses(urlsplit(url).hostname or "")))
        say(f"applying examples/rollout.yaml with the model {model['name']}")
        api.apply(agent)
        api.apply(rollout)
    else:
        _show("kubectl", "apply", "-f", "examples/rollout.yaml")
    status = _follow(api, "Rollout", name, lambda status: status.get("message", ""))
    _show("rollyard", "show", f"rollout/{name}")
    if status["phase"] != "Succeeded" or not (model or status["reward"] == 1):
        raise DevError(f"the example ended as {status['outcome']}: {status.get('message')}")
    return status


def _run_benchmark(api: Api) -> None:
    benchmark = yaml.safe_load((ROOT / "examples/benchmark.yaml").read_text())
    name = benchmark["metadata"]["name"]
    _show("kubectl", "delete", "--ignore-not-found", "-f", "examples/benchmark.yaml")
    _show("rollyard", "tasks", "push", "examples/tasks", "--to", benchmark["spec"]["dataset"]["uri"])
    _show("kubectl", "apply", "-f", "examples/benchmark.yaml")
    status = _follow(api, "Benchmark", name, lambda s: f"{s.get('done', 0)} of {s.get('total', '?')} done")
    if status["phase"] != "Succeeded":
        raise DevError(f"the example Benchmark ended as {status['phase']}: {status.get('message')}")
    _show("rollyard", "report", f"benchmark/{name}")
    _show("rollyard", "report", f"benchmark/{name}", "--out", str(REPORT))


def _follow(api: Api, kind: str, name: str, progress: Callable[[Object], str]) -> Object:
    """Prints each change until the end."""
    printed = ""

    def ended() -> Object | None:
        nonlocal printed
        status = api.get(kind, name).get("status", {})
        if (line := f"{status.get('phase', 'Pending')}  {progress(status)}") != printed:
            print(printed := line, flush=True)
        return status if status.get("phase") in ("Succeeded", "Failed", "Cancelled") else None

    return until(ended, f"{kind} {name}", 3600)


def _show(*command: str) -> None:
    print(f"\n$ {' '.join(command)}", flush=True)
    if subprocess.run(command, cwd=ROOT, env=releases.environment(releases.KUBECONFIG)).returncode:
        raise DevError(f"{' '.join(command)} failed")
