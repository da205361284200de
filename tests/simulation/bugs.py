"""Bugs to plant, each of which the simulation must catch."""

from rollyard.attempts.verdict import Verdict
from rollyard.controller.rollout import act, commit
from rollyard.formats import codec
from rollyard.formats.report import Report
from rollyard.sidecar import transfers
from rollyard.storage.store import StoreError
from tests.simulation.scenario import simulate


async def _overwrite(store, artifacts, attempt, failure):
    await store.put(artifacts.report(attempt), codec.encode(Report(author="operator", failure=failure)))


async def _trust_a_failed_write(store, result):
    try:
        return await commit.publish(store, result)
    except StoreError:
        return result


async def _check_nothing(*_):
    pass


# Where each goes, and the promise that it breaks. The first shows at once, and the others take many seeds.
BUGS = {
    "a disruption is not retried": (Verdict, "retried", False, "lost"),
    "a claim overwrites the report": (act, "claim", _overwrite, "lost"),
    "a failed write counts as published": (act, "publish", _trust_a_failed_write, "wrongly scored"),
    "a stray pod runs a closed attempt": (transfers, "check_open", _check_nothing, "doubled"),
}


def is_caught(bug, monkeypatch):
    place, name, value, promise = BUGS[bug]
    monkeypatch.setattr(place, name, value)
    broken = (each for seed in range(100) for each in simulate(seed, 100, fault_rate=0.1).broken)
    return any(each.startswith(promise) for each in broken)
