"""Each adapter against its trainer's real classes. The checks themselves are in trainers/."""

import pytest

from tests.real.tiny.servers import model_folder
from tests.real.trainers.environment import VERSIONS, run_there
from tests.support.host import free_port

pytestmark = pytest.mark.timeout(1800)


def check(trainer, *launcher):
    """Raises if a check fails."""
    options = ("--noconftest", "-q", "--tb=short", "-p", "no:cacheprovider")
    env = {"TINY_MODEL": str(model_folder()), "GLOO_SOCKET_IFNAME": "lo"}
    return run_there(*launcher, "-m", "pytest", *options, f"tests/real/trainers/check_{trainer}.py", env=env)


@pytest.mark.parametrize("trainer", VERSIONS)
def test_masks_unscored_rollouts_and_several_samples_reach_the_trainer_rightly(trainer, tested):
    assert " passed" in check(trainer)
    tested(trainer, VERSIONS[trainer])


def test_trl_takes_the_same_step_in_two_processes_that_have_unlike_numbers_of_rows():
    meeting = ("--master-addr=127.0.0.1", f"--master-port={free_port('127.0.0.1')}")
    assert check("trl", "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting).count(" passed") == 2
