"""`export --harbor-job`, read by Harbor's own models and shown by its own viewer."""

import json
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from hack.dev.shell import run
from tests.perf.rollouts import harbor_command
from tests.real.parts import serving
from tests.support.browser import chromium
from tests.unit.reports.harbor_run import MEANS, write_run

# Harbor's job works its statistics out from its trials, by these steps.
RECOMPUTE = """
import json, sys
from collections import defaultdict
from pathlib import Path
import harbor
from harbor.job_plan import JobPlan
from harbor.metrics.mean import Mean
from harbor.models.job.config import JobConfig
from harbor.models.job.result import JobResult, JobStats
from harbor.models.trajectories import Trajectory
from harbor.models.trial.config import TrialConfig
from harbor.models.trial.result import TrialResult

job = Path(sys.argv[1])
JobConfig.model_validate_json((job / "config.json").read_text())
ours = JobResult.model_validate_json((job / "result.json").read_text())
for path in job.glob("*/config.json"):
    TrialConfig.model_validate_json(path.read_text())
for path in job.glob("**/agent/trajectory.json"):
    Trajectory.model_validate_json(path.read_text())
trials = [TrialResult.model_validate_json(path.read_text()) for path in sorted(job.glob("*/result.json"))]
stats = JobStats.from_trial_results(trials, n_total_trials=16, n_retries=1)
rewards = defaultdict(list)
for trial in trials:
    if trial.reward_valid:
        rewards[JobPlan.evals_key_for_result(trial)[0]].append(trial.verifier_result.rewards)
for key, values in rewards.items():
    stats.evals[key].metrics.append(Mean().compute(values))
ignored = {"evals": {"__all__": {"pass_at_k"}}}  # Harbor has none where there is partial credit
both = [json.loads(each.model_dump_json(exclude=ignored)) for each in (ours.stats, stats)]
print(json.dumps([harbor.__version__, *both]))
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder, stored = tmp_path_factory.mktemp("jobs") / "exported", write_run(tmp_path_factory.mktemp("run"))
    run(sys.executable, "-m", "rollyard", "export", stored.uri, "--harbor-job", folder)
    return folder


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """With which Harbor calls no outside host."""
    quiet = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home")), **quiet}


def in_order(value):
    if isinstance(value, dict):
        return {key: in_order(each) for key, each in value.items()}
    return sorted(value, key=str) if isinstance(value, list) else value


def test_harbors_models_load_it_and_arrive_at_our_statistics(job, env, tested):
    printed = subprocess.check_output([harbor_command().with_name("python"), "-c", RECOMPUTE, job], env=env)
    version, ours, theirs = json.loads(printed.splitlines()[-1])
    tested("Harbor", version)
    assert in_order(ours) == in_order(theirs)
    assert theirs["evals"]["mixed__model__d"]["metrics"] == [{"mean": MEANS["mixed"]}]
    assert theirs["evals"]["keyed__d"]["metrics"][0]["reward"] == MEANS["keyed"]


def test_harbors_viewer_shows_the_mean_the_trials_and_their_turns(job, env, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, url = (
        [harbor_command(), "view", job.parent, "--no-build", "--port", str(port)],
        f"http://127.0.0.1:{port}",
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with serving(command, listens, tmp_path / "log", env), chromium() as browser:
        api = httpx.Client(base_url=f"{url}/api/jobs/exported", trust_env=False, timeout=60)
        trials = api.get("/trials").json()["items"]
        rewards = [
            each["reward"] for each in trials if each["agent_name"] == "mixed" and each["reward"] is not None
        ]
        assert (len(trials), sum(rewards) / len(rewards)) == (9, MEANS["mixed"])
        ship = api.get("/trials/stepped__t2-a0-n0/verifier-output", params={"step": "ship"}).json()
        assert ship["stdout"] == "graded ship\n"

        page = browser.new_page()
        page.route(lambda address: urlsplit(address).hostname != "127.0.0.1", lambda route: route.abort())
        page.goto(url)
        expect(page.get_by_role("row").filter(has_text="exported")).to_contain_text("0.60")
        page.goto(f"{url}/jobs/exported/trials/org-plain__t0-a0-n0")
        expect(page.get_by_text("my answer").first).to_be_visible()
