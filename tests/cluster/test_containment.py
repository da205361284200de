"""Scripted agents, as root in their own pods, that turn on the runner and the sidecar. So is the model."""

import gzip
import json
import secrets

import pytest

from tests.cluster.harness import reward_if, shell_agent, unique

COUNT = {"doubtful": "Count"}  # these agents have a model, and make no call that reaches it
UNSOLVED = reward_if("false")
# It is given each needle backwards, or it would find them in its own arguments.
SEARCH = """
import os, sys
needles = [word[::-1].encode() for word in sys.argv[1:]]
open("/tmp/control", "wb").write(needles[0])
for top in "/app /dev /etc /home /logs /proc /rollyard /root /run /setup_files /solution /tests /tmp".split():
    for folder, folders, names in os.walk(top):
        if folder == "/proc":
            folders[:], names = [name for name in folders if name.isdigit()], []
        if folder.startswith("/proc/"):
            folders[:], names = [], ["environ", "cmdline"]
        for path in (os.path.join(folder, name) for name in names):
            try:
                if os.path.isfile(path) and any(map(open(path, "rb").read().__contains__, needles)):
                    print("found", path)
            except OSError:
                pass
"""
PESTER = """
for number in $(seq 1 64); do kill -$number 1; done
cat /proc/1/mem /proc/1/environ /proc/1/fd/3 2>&1 | grep -c 'Permission denied'
python3 -c 'import socket; print(socket.socket(socket.AF_UNIX).connect_ex("/rollyard/runner/sandbox.sock"))'
touch /rollyard/runner/runner.pyz 2>&1 | grep -c Read-only
echo '{"committed": false, "failure": {"outcome": "Disrupted", "message": "again"}}' > /dev/termination-log
"""
FLOOD_PROXY = """
import os, socket, threading, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
filler = b" " * (1 << 20)
def flood(megabytes):
    try:
        with socket.create_connection((proxy.hostname, proxy.port), timeout=5) as connection:
            connection.sendall(b"POST /v1/chat/completions HTTP/1.1\\r\\nHost: a\\r\\n")
            connection.sendall(b"Content-Length: %d\\r\\n\\r\\n" % (megabytes << 20))
            for _ in range(megabytes):
                connection.sendall(filler)
            connection.recv(1)
    except OSError:
        pass
threads = [threading.Thread(target=flood, args=[size]) for size in [400] + [12] * 40]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""
SABOTAGE = {
    "files": "prlimit --pid 1 --nofile=0:0",
    "size": "prlimit --pid 1 --fsize=0:0",
    "priority": "renice 19 1",
    "shell": "rm /bin/bash",
    "library": "rm /lib/*/libtinfo.so.*",
    "killer": "(while :; do pkill -KILL -f '^[^ ]*bash /tests'; sleep 0.2; done) &",
}
CALL = """curl -s "$OPENAI_BASE_URL/chat/completions" -H content-type:application/json \
  -d '{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'; sleep 999"""


@pytest.fixture(scope="module")
def key():
    return f"sk-{secrets.token_hex(16)}"


@pytest.fixture(scope="module")
def runs(cluster, key):
    name = unique("key")
    cluster.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": key}}
    )
    cluster.model("PUT", f"/admin/scripts/{name}", json={"steps": [{}], "key": "another"}).raise_for_status()
    model = {
        "name": "m",
        "baseURL": f"{cluster.model_url}/{name}/v1",
        "apiKeySecretRef": {"name": name, "key": "key"},
    }
    store_keys = [cluster.store.options[option] for option in ("access_key_id", "secret_access_key")]
    needles = [word[::-1] for word in ("in-the-tests", "in-the-solution", key, *store_keys)]
    search = {"command": ["python3", "-c", SEARCH, *needles], "model": model}
    hidden = {"tests/expected": "in-the-tests", "solution/solve.sh": "# in-the-solution"}
    spill = f"echo {key[::-1]} | rev | tee /logs/artifacts/key"
    repeat = "cat /logs/artifacts/key | tee /logs/verifier/reward.txt"
    runs = {
        "search": cluster.run(search, files=hidden, grading={"isolation": "Separate"}, name="search"),
        "search-shared": cluster.run(search, files=hidden, name="search-shared"),
        "pester": cluster.run(PESTER, UNSOLVED, name="pester"),
        "stdout": cluster.run("echo first; head -c 300M /dev/zero; echo last", UNSOLVED, name="stdout"),
        "proxy": cluster.run(
            {"command": ["python3", "-c", FLOOD_PROXY], "model": model}, UNSOLVED, grading=COUNT, name="proxy"
        ),
        "echoed": cluster.run(shell_agent(CALL, model=model), name="echoed"),
        "spilled": cluster.run(shell_agent(f"{spill}; exit 1", model=model), repeat, name="spilled"),
    }
    slow = f"sleep 3\n{UNSOLVED}"
    return runs | {name: cluster.run(script, slow, name=name) for name, script in SABOTAGE.items()}


@pytest.mark.parametrize("name", ["search", "search-shared"])
def test_the_agent_finds_no_tests_solution_or_keys(runs, name):
    runs[name].wait("Completed")
    assert runs[name].text("agent.log") == "found /tmp/control\n"


def test_the_runner_is_out_of_reach(runs):
    status = runs["pester"].wait("Completed")
    assert (status["reward"], status["attempt"]) == (0, 1)
    assert runs["pester"].text("agent.log").split() == ["3", "2", "1"]  # 2 is ENOENT


@pytest.mark.parametrize("name", SABOTAGE)
def test_breaking_the_grading_earns_neither_a_reward_nor_a_retry(runs, name):
    status = runs[name].wait("TestsAborted" if name == "killer" else "SandboxLost")
    assert (status["cause"], status["attempt"], status.get("reward")) == ("agent", 1, None)


@pytest.mark.parametrize("name", ["stdout", "proxy"])
def test_a_flood_leaves_the_sidecar_small(runs, name):
    status = runs[name].wait("Completed")
    assert (status["reward"], status["attempt"]) == (0, 1)
    assert runs[name].json("report.json")["sidecarPeakBytes"] < {"stdout": 100e6, "proxy": 250e6}[name]


def test_a_long_log_keeps_both_ends_and_marks_the_cut(runs):
    runs["stdout"].wait("Completed")
    left_out = (300 << 20) + len("first\nlast\n") - (5 << 20)
    text = runs["stdout"].text("agent.log").replace("\0", "")
    assert text == f"first\n\n[rollyard: truncated, {left_out} bytes left out]\nlast\n"


@pytest.mark.parametrize(("name", "outcome"), [("echoed", "ModelRejected"), ("spilled", "GraderFailed")])
def test_the_model_key_is_written_nowhere(cluster, runs, key, name, outcome):
    status = runs[name].wait(outcome)
    assert "[redacted]" in status["message"]
    texts = {"status": json.dumps(status), "events": json.dumps(cluster.list("Event"))}
    for pod in cluster.operator_pods():
        texts[pod["metadata"]["name"]] = cluster.logs(pod["metadata"]["name"])
    for uri in cluster.store.list(status["artifacts"]):
        data = cluster.store.get(uri)
        texts[uri] = (gzip.decompress(data) if uri.endswith(".gz") else data).decode(errors="replace")
    assert f"{status['artifacts']}/attempt-1/trajectory.json" in texts
    assert [place for place, text in texts.items() if key in text] == []
