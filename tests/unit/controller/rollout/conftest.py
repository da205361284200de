import pytest

from tests.unit.controller.rollout.world import World


@pytest.fixture
async def world():
    world = World()
    yield world
    world.stop()
