"""`rollyard run --agent ./FOLDER`, on a task image that has no Python. The model is scripted."""

import json

from tests.cluster.harness import image, reward_if, unique
from tests.support.wheels import write_wheel

AGENT = """\
import json, os, sqlite3, ssl, subprocess, sys, urllib.request
from pathlib import Path

import shout
from words import WORD

request = {"model": "m", "messages": [{"role": "user", "content": sys.stdin.read()}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
urllib.request.urlopen(urllib.request.Request(url, json.dumps(request).encode())).read()
subprocess.run([sys.executable, "-c", "import shout"], check=True)
Path("answer").write_text(shout.loudly(WORD))
"""


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def test_an_agent_runs_from_its_folder_and_again_after_an_edit(cluster, tmp_path):
    script = unique("folder")
    cluster.model("PUT", f"/admin/scripts/{script}", json={"steps": [{"text": "Hi"}]}).raise_for_status()
    spec = {
        "command": ["python", "agent.py"],
        "promptTemplate": "Please: {{ instruction }}",
        "model": {"name": "m", "baseURL": f"{cluster.model_url}/{script}/v1"},
    }
    wheel = write_wheel(tmp_path / "wheels", "shout", f"loudly = str.upper  # {script}")
    files = {
        "mine/agent.yaml": json.dumps(spec),
        "mine/agent.py": AGENT,
        "mine/requirements.txt": f"{wheel}\n",
        "task/instruction.md": "Say it.",
        "task/task.toml": f'[environment]\ndocker_image = "{image("busybox")}"\nworkdir = "/app"\n',
        "task/environment/words.py": "raise SystemExit('this one belongs to the task')",
        "task/tests/test.sh": reward_if("grep -qx RIGHT /app/answer && ! command -v python3"),
    }
    seen = []
    for word in ("wrong", "right"):
        write(tmp_path, files | {"mine/words.py": f"WORD = {word!r}"})
        done = cluster.cli("run", "task", "--agent", "./mine", "--name", name := unique("own"), cwd=tmp_path)
        [agent] = cluster.get("Benchmark", name)["spec"]["agents"]
        [item] = cluster.list("Rollout", f"rollyard.dev/benchmark={name}")
        result = cluster.rollout(item["metadata"]["name"]).result()
        assert (result["agent"], result["outcome"]) == ("mine", "Completed"), result["agentError"]
        assert result["provenance"]["agentFolder"] == agent["spec"]["folder"]["digest"]
        seen.append((result["score"], "installing" in done.stderr, result["provenance"]["agentFolder"]))

    assert [each[:2] for each in seen] == [(0, True), (1, False)]
    assert seen[0][2] != seen[1][2]
    [first, _] = cluster.model("GET", f"/admin/scripts/{script}/requests").json()
    assert first["body"]["messages"][0]["content"] == "Please: Say it."
