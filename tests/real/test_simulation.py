"""100,000 simulated rollouts under faults. SIMULATED_ROLLOUTS sets another size. It needs no cluster."""

import math
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from rollyard.controller.main import collect_rarely
from tests.simulation.bugs import BUGS, is_caught
from tests.simulation.links import CALL_FAULTS
from tests.simulation.scenario import ROLLOUTS_PER_SEED, simulate

ROLLOUTS = int(os.environ.get("SIMULATED_ROLLOUTS", "100000"))


@pytest.mark.timeout(3 * 3600)
def test_nothing_is_lost_doubled_wrongly_scored_or_left_behind(tested):
    broken, outcomes, faults = [], Counter(), Counter()
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=collect_rarely) as pool:
        for each in pool.map(simulate, range(math.ceil(ROLLOUTS / ROLLOUTS_PER_SEED))):
            broken, outcomes, faults = broken + each.broken, outcomes + each.outcomes, faults + each.faults
    assert broken == [], "\n".join([*broken, "to replay one: python -m tests.simulation SEED"])
    assert outcomes.total() > 0.95 * ROLLOUTS  # a Rollout that is deleted before it has a pod has no result
    assert all(faults[f"{service}: {fault}"] for service in ("api", "store") for fault in CALL_FAULTS)
    tested("the simulation", f"{outcomes.total():,} results, {faults.total():,} faults")


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(monkeypatch, bug):
    assert is_caught(bug, monkeypatch)
