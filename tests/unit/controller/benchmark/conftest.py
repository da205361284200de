import pytest

from tests.unit.controller.benchmark.world import World


@pytest.fixture
def world():
    return World()
