"""examples/agent, whose dependency comes from PyPI and has compiled parts. The model is scripted."""

from hack.dev.shell import ROOT
from tests.cluster.harness import image, unique
from tests.cluster.real_agents import DONE, IS_SOLVED, SOLVE
from tests.support.small_tasks import write_task


def test_it_solves_a_task_whose_image_has_no_python_and_no_libc(cluster, tmp_path):
    name = unique("example")
    cluster.model("PUT", f"/admin/scripts/{name}", json={"steps": [SOLVE, DONE]}).raise_for_status()
    write_task(tmp_path / "task", image("busybox"), grade=IS_SOLVED)
    model = ["--model", "m", "--base-url", f"{cluster.model_url}/{name}/v1"]
    cluster.cli("run", tmp_path / "task", "--agent", ROOT / "examples/agent", *model, "--name", name)
    [score] = cluster.get("Benchmark", name)["status"]["scores"]
    assert (score["agent"], score.get("meanReward")) == ("agent", 1), score
