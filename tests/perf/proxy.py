"""What the capture proxy adds to a call, beside LiteLLM's proxy, and what a sidecar's memory peaks at.

    python -m tests.perf.proxy latency [--calls 200] [--without-litellm]
    python -m tests.perf.proxy memory [--rerender]

The model is canned_model.py. Latency is measured on loopback; memory in the development cluster.
"""

import argparse
import asyncio
import contextlib
import http.client
import json
import multiprocessing
import os
import random
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from hack.dev import builders, nodes, releases
from hack.dev.api import until
from hack.dev.shell import CACHE, ROOT, locked, run
from rollyard.capture.access import ModelSecrets
from rollyard.capture.recording import Recording
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import MALLOC_VARIABLES
from rollyard.record.journal import Journal
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor
from tests.cluster.harness import Release
from tests.perf import canned_model
from tests.support.host import address_for_pods, free_port
from tests.unit.capture.rig import make_plan

LOOPBACK = "127.0.0.1"
REQUEST_BYTES, MESSAGES, PROMPT_IDS = 430_000, 201, 100_000
TURNS = 200
_WARM_UP = 10
_PAUSE_SECONDS = 0.02  # an agent runs a tool between calls
_STEP = 50  # ids a turn, while latency is measured
_CHAT = "/v1/chat/completions"
# Replies that come back in the same ids; in other ids; and those through Anthropic's Messages.
_OURS = {
    "rollyard": ("steady", _CHAT),
    "spliced": ("drifting", _CHAT),
    "translated": ("drifting", "/v1/messages"),
}

# It waits first, so that the idle figure is taken with the proxy up and no call made.
_AGENT = """
import json, os, random, sys, time, urllib.request
time.sleep(8)
words, history = random.Random(0), []
for _ in range(int(sys.argv[1])):
    history.append({"role": "user", "content": sys.argv[2] + words.randbytes(1300).hex()})
    body = json.dumps({"model": "m", "messages": history}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
    history.append(reply["choices"][0]["message"])
"""


def latency(calls=200, *, litellm=True):
    """Milliseconds. The proxies take turns, call by call, so that they share the machine's noise."""
    key = f"sk-{secrets.token_hex(32)}"  # LiteLLM does not start without one
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = stack.enter_context(_canned_model(LOOPBACK))
        root = {kind: f"/{kind}/{PROMPT_IDS}/{_STEP}/v1" for kind in ("steady", "drifting")}
        url = {kind: f"http://{LOOPBACK}:{model}{path}" for kind, path in root.items()}
        routes = {"direct": (model, f"{root['steady']}/chat/completions")}
        for name, (kind, path) in _OURS.items():
            routes[name] = stack.enter_context(_ours(url[kind], folder / name)), path
        if litellm:
            routes["litellm"] = stack.enter_context(_litellm(url["steady"], folder, key)), _CHAT
        callers = {name: stack.enter_context(_caller(*route, key)) for name, route in routes.items()}
        times, history = {name: [] for name in routes}, _history()
        for number in range(_WARM_UP + calls):
            body = json.dumps({"model": "m", "messages": history, "max_tokens": 100}).encode()
            with_ids = body[:-1] + b', "return_token_ids": true, "logprobs": true}'
            for name, call in callers.items():
                time.sleep(_PAUSE_SECONDS)
                times[name].append(call(body if name in _OURS else with_ids))
            said = canned_model.said(PROMPT_IDS + number * _STEP)
            history += [
                {"role": "assistant", "content": said},
                {"role": "user", "content": canned_model.TURN},
            ]
        for name in _OURS:
            journal = Journal(folder / name / "capture/journal.jsonl")
            spliced = sum(journal.call(number).tokens.spliced for number in range(2, calls + 2))
            assert spliced == (0 if name == "rollyard" else calls), name
    direct = statistics.median(times.pop("direct")[_WARM_UP:])
    figures = {"request_bytes": len(body), "direct_p50": round(direct, 2)}
    for name, took in times.items():
        centiles = statistics.quantiles(took[_WARM_UP:], n=100, method="inclusive")
        figures |= {f"{name}_added_p{p}": round(centiles[p - 1] - direct, 2) for p in (50, 99)}
    for name in _OURS if litellm else ():
        figures[f"litellm_to_{name}"] = round(figures["litellm_added_p50"] / figures[f"{name}_added_p50"], 1)
    return figures


def memory(*, rerender=False):
    """Megabytes of a real sidecar: idle, and at its peak over a spliced session that reaches 128k tokens.

    The peak covers building and uploading the samples and the trajectory.
    """
    host, capture = (
        address_for_pods(),
        {"mode": "Tokens", "continuation": "Rerender" if rerender else "Splice"},
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Release(releases.current_namespace(), Path(folder))) as cluster,
        _canned_model(host) as port,
    ):
        url = nodes.choose().reach(f"http://{host}:{port}/drifting/0/640/v1")
        agent = {"model": {"name": "m", "baseURL": url, "engine": "vllm"}, "capture": capture}
        rollout = cluster.run(
            agent | {"command": ["python3", "-c", _AGENT, str(TURNS), canned_model.TURN]}, name="memory"
        )
        rollout.wait_for_log("running the agent", "capture")
        idle = nodes.on_node("grep", "VmHWM", f"/proc/{_sidecar_pid(rollout)}/status")
        status, samples = rollout.wait("Completed"), rollout.result()["samples"]
        peak = rollout.json("report.json")["sidecarPeakBytes"]
    assert (status["usage"]["calls"], samples) == (TURNS, TURNS if rerender else 1)
    idle_bytes = int(idle.split()[1]) << 10
    return {"idle_mb": round(idle_bytes / 1e6, 1), "peak_mb": round(peak / 1e6, 1), "samples": samples}


def _sidecar_pid(rollout):
    def container():
        statuses = rollout.pods()[0]["status"].get("containerStatuses", [])
        return next((s.get("containerID") for s in statuses if s["name"] == "capture"), None)

    task = until(container, "the sidecar's container", 30).partition("://")[2]
    return next(
        row.split()[1] for row in nodes.on_node(*builders.CTR, "tasks", "list").splitlines() if task in row
    )


def _history():
    """A long history of code."""
    source = Path(argparse.__file__).read_text()
    words, size = random.Random(0), int(REQUEST_BYTES / MESSAGES / 1.05)
    texts = [source[start : start + size] for start in words.choices(range(len(source) - size), k=MESSAGES)]
    return [{"role": "assistant" if place % 2 else "user", "content": t} for place, t in enumerate(texts)]


@contextlib.contextmanager
def _caller(port, path, key):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}

    def call(body):
        began = time.perf_counter()
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        data = response.read()
        took = (time.perf_counter() - began) * 1000
        assert response.status == 200, data[:500]
        assert b" word word" in data
        return took

    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
        yield call


def _listening(host, port):
    with contextlib.suppress(OSError), socket.create_connection((host, port)):
        return True
    return False


@contextlib.contextmanager
def _serving(command, host, port, **options):
    with subprocess.Popen(map(str, command), **options) as server:
        try:
            until(lambda: server.poll() is not None or _listening(host, port), f"{command[0]} to listen", 300)
            assert server.poll() is None, f"{command} ended"
            yield port
        finally:
            server.kill()


def _canned_model(host):
    port = free_port(host)
    return _serving([sys.executable, "-m", canned_model.__name__, host, port], host, port, cwd=ROOT)


def _record(base_url, folder, port):
    async def serve():
        plan = make_plan(
            folder, ModelConfig(name="m", base_url=base_url, engine="vllm"), CaptureConfig(mode="Tokens")
        )
        recording = Recording(
            plan.agent,
            Store(),
            f"{plan.artifacts}/attempt-1",
            affinity="a",
            redactor=Redactor(),
            work_dir=folder,
            port=port,
        )
        await recording.start(ModelSecrets(key="sk-0123456789-to-redact"))
        await recording.halted.wait()

    asyncio.run(serve())


@contextlib.contextmanager
def _ours(base_url, folder):
    """The sidecar's Recording in Tokens mode, journalling and uploading as it goes."""
    port = free_port(LOOPBACK)
    process = multiprocessing.get_context("spawn").Process(target=_record, args=(base_url, folder, port))
    with mock.patch.dict(os.environ, MALLOC_VARIABLES):  # as in its pod
        process.start()
    try:
        until(lambda: _listening(LOOPBACK, port), "the proxy to listen", 60)
        yield port
    finally:
        process.kill()
        process.join()


def _litellm(base_url, folder, key):
    home = CACHE / "litellm"
    with locked("litellm"):
        if not (home / "complete").exists():
            run(Path(sys.executable), "-m", "venv", "--clear", home)
            run(home / "bin/pip", "install", "--quiet", "litellm[proxy]==1.108.*")
            (home / "complete").touch()
    served = {"model": "hosted_vllm/m", "api_base": base_url, "api_key": "unused"}
    config = {
        "model_list": [{"model_name": "m", "litellm_params": served}],
        "litellm_settings": {"telemetry": False},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    port = free_port(LOOPBACK)
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    env = offline | {
        "PATH": os.defpath,
        "HOME": str(folder),
        "LITELLM_LOG": "ERROR",
        "LITELLM_MASTER_KEY": key,
        "LITELLM_MODE": "PRODUCTION",
    }
    command = [home / "bin/litellm", "--config", folder / "litellm.yaml", "--host", LOOPBACK, "--port", port]
    return _serving(command, LOOPBACK, port, env=env, cwd=folder, stdout=subprocess.DEVNULL)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["latency", "memory"])
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--without-litellm", action="store_true")
    parser.add_argument("--rerender", action="store_true", help="every call starts a new sample")
    asked = parser.parse_args()
    if asked.measure == "latency":
        print(json.dumps(latency(asked.calls, litellm=not asked.without_litellm)))
    else:
        print(json.dumps(memory(rerender=asked.rerender)))


if __name__ == "__main__":
    main()
