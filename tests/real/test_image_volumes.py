"""`toolchainDelivery: ImageVolume`, with the real agents. The model is scripted."""

import pytest

from hack.dev import nodes, releases
from tests.cluster.harness import image, reward_if, shell_agent, until
from tests.cluster.real_agents import DONE, SOLVE, Session


@pytest.fixture(scope="module")
def release(private_release, cluster, tested):
    node = cluster.get("Node", "node")["status"]["nodeInfo"]
    tested("image volumes", f"{node['containerRuntimeVersion']}, kubelet {node['kubeletVersion']}")
    return private_release({"toolchainDelivery": "ImageVolume"}, name="volumes", model=True)


@pytest.mark.parametrize("preset", releases.toolchains())
def test_a_real_agent_runs_from_its_image_with_no_copy(release, preset):
    session = Session(release, preset, {"steps": [SOLVE, DONE]}, preset=preset, image=image("nonroot"))
    (pod,) = until(session.rollout.pods, "the pod")
    assert "initContainers" not in pod["spec"]
    assert session.rollout.wait("Completed")["reward"] == 1
    assert session.rollout.result()["provenance"]["agentVersion"]


def test_the_toolchain_is_at_its_documented_path_and_root_cannot_change_it(release):
    script = """
    /rollyard/toolchain/bin/rg --version && rg --version || exit
    touch /rollyard/toolchain/bin/planted || rm /rollyard/toolchain || touch /app/done
    """
    rollout = release.run(shell_agent(script, image=image("opencode")), reward_if("test -f /app/done"))
    assert rollout.wait("Completed")["reward"] == 1


def test_a_toolchain_that_cannot_be_pulled_is_named_and_is_no_fault_of_the_agent(release):
    missing = f"{nodes.Native().registry()}/no-such-toolchain:1"
    status = release.run(shell_agent("true", image=missing), retries=0, timeouts={"start": "30s"}).wait()
    assert (status["phase"], status.get("reward")) == ("Failed", None)
    assert missing in status["message"]
    assert release.task_image not in status["message"]
