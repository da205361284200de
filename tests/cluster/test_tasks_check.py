"""tasks check: candidates, isolations, and going on after a kill. test_curation.py has every verdict."""

import json
import subprocess

from tests.cluster.harness import reward_if, unique, until
from tests.support.small_tasks import SOLVE, write_task

CHECKS = "rollyard.dev/check"


def test_a_killed_check_goes_on_and_keeps_the_candidate_that_passed(cluster, tmp_path):
    scripts = ["exit 1", SOLVE, "echo never needed"]
    candidates = {f"solution/candidates/{number}.sh": text for number, text in enumerate(scripts, 1)}
    write_task(tmp_path / "second", cluster.task_image, solve=scripts[0], files=candidates)
    write_task(tmp_path / "edited", cluster.task_image, solve="echo 41 > /app/answer")
    write_task(tmp_path / "unsolved", cluster.task_image, solve=None)
    write_task(tmp_path / "windows", None, files={"task.toml": '[environment]\nos = "windows"\n'})
    write_task(tmp_path / "broken", cluster.task_image, grade=None)
    kept = f"{cluster.tenant['datasetPrefixes'][0]}/{unique('kept')}"
    arguments = ["tasks", "check", tmp_path, "--repeats=2", "--keep", kept, "-o", "json"]

    def started():
        names = (item["status"].get("artifacts") for item in cluster.list("Benchmark", CHECKS))
        return any(
            b'"edited"' in (cluster.store.find(f"{uri}/plan.json") or b"")
            for uri in set(names) - earlier - {None}
        )

    earlier = {item["status"].get("artifacts") for item in cluster.list("Benchmark", CHECKS)}
    with subprocess.Popen(["rollyard", *arguments], env=cluster.env) as process:
        try:
            until(started, "the oracle's Benchmark")
        finally:
            process.kill()
    summary = json.loads(cluster.cli(*arguments).stdout)

    assert {row["name"]: (row["verdict"], row["solution"]) for row in summary["tasks"]} == {
        "second": ("Passed", "solution/candidates/2.sh"),
        "edited": ("WrongAnswer", "solution/solve.sh"),
        "unsolved": ("NoSolution", None),
        "windows": ("Ungraded", None),
        "broken": ("Ungraded", None),
    }
    # Two first solutions, the second candidate twice, and nop twice.
    assert summary["rolloutsReused"] >= 2
    assert summary["rolloutsReused"] + summary["rolloutsStarted"] == 6
    status = json.loads(cluster.cli("run", kept, "--agent", "oracle", "-o", "json").stdout)
    assert (status["total"], status["scores"][0]["meanReward"]) == (1, 1)

    (tmp_path / "edited/solution/solve.sh").write_text(SOLVE)
    again = cluster.cli("tasks", "check", tmp_path, "--repeats=2", "--min-passed", "50%", check=False)
    assert again.returncode == 4
    assert "2 of 5 tasks passed: 40.0%, or 50.0% of those with a solution" in again.stdout
    assert "Ran 4 rollouts, and reused 5" in again.stdout


def test_two_isolations_list_the_tasks_on_which_they_disagree(cluster, tmp_path):
    write_task(tmp_path / "inside", cluster.task_image)
    write_task(
        tmp_path / "outside",
        cluster.task_image,
        solve="touch /etc/done",
        grade=reward_if("test -f /etc/done"),
    )

    summary = json.loads(
        cluster.cli(
            "tasks", "check", tmp_path, "--repeats=1", "--isolation", "Shared,Separate", "-o", "json"
        ).stdout
    )

    assert summary["disagreements"] == ["outside"]
    assert [(row["verdict"], row["isolations"]) for row in summary["tasks"]] == [
        ("Passed", {"Shared": "Passed", "Separate": "Passed"}),
        ("WrongAnswer", {"Shared": "Passed", "Separate": "WrongAnswer"}),
    ]
    printed = cluster.cli("tasks", "check", tmp_path, "--repeats=1", "--isolation", "Shared,Separate").stdout
    assert ["outside", "Passed", "WrongAnswer"] in [line.split() for line in printed.splitlines()]
