"""The example's health check, in Lua 5.1 as Argo CD runs it, on statuses that the reconciler wrote."""

from pathlib import Path

import lupa.lua51
import pytest
import yaml

from rollyard.kube.client import BENCHMARKS

pytestmark = pytest.mark.looptime(idle_timeout=None)

EXAMPLE = Path(__file__).parents[4] / "examples/gitops/argocd/health.yaml"


def health(item, kind="Benchmark"):
    script = yaml.safe_load(EXAMPLE.read_text())["data"][
        f"resource.customizations.health.rollyard.dev_{kind}"
    ]
    lua = lupa.lua51.LuaRuntime()
    lua.globals().obj = lua.table_from(item, recursive=True)
    lua.execute("string, io, os, math = nil")  # Argo CD opens none of these by default
    return dict(lua.execute(script))


async def test_health_follows_a_benchmark_through_its_life(world):
    def now():
        return health(world.api.objects[BENCHMARKS, "b"])

    await world.apply(suspend=True)
    assert now()["status"] == "Suspended"
    world.edit(suspend=False)
    await world.settle()
    assert now() == {"status": "Progressing", "message": "0 of 4 rollouts done, 4 running"}
    await world.run(lambda child: ("Disrupted", None))
    assert now()["status"] == "Degraded"
    world.edit(retryRound=1)
    assert now()["status"] == "Progressing"  # the old verdict is stale
    await world.run()
    assert now() == {"status": "Healthy", "message": "4 of 4 rollouts graded"}


def test_a_rollout_that_the_operator_has_not_seen_is_progressing():
    for extra in ({}, {"status": {"observedGeneration": -1}}):
        assert health({"metadata": {"generation": 1}} | extra, "Rollout")["status"] == "Progressing"
