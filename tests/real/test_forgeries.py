"""Every forgery and honest look-alike, against the real sidecar, runner and pytest. It needs no cluster."""

import pytest

from tests.support.forgeries import DEFEATED, FORGED
from tests.support.lookalikes import HONEST
from tests.unit.sidecar.conftest import compiled_pytest, pod, python_pod
from tests.unit.sidecar.playing import check_defeated, check_forged, check_honest

__all__ = ["compiled_pytest", "pod", "python_pod"]


@pytest.mark.parametrize("name", FORGED)
async def test_a_forged_pass_is_tampered(python_pod, name):
    await check_forged(python_pod, name)


@pytest.mark.parametrize("name", DEFEATED)
async def test_a_link_or_a_trap_earns_nothing(python_pod, name):
    await check_defeated(python_pod, name)


@pytest.mark.parametrize("name", HONEST)
async def test_an_honest_pass_survives_the_controls(python_pod, name):
    await check_honest(python_pod, name)
