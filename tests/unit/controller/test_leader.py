import asyncio

import pytest

from rollyard.controller.runtime.leader import DURATION, Lease
from rollyard.kube.client import KubeError
from rollyard.util.errors import RollyardError

pytestmark = pytest.mark.looptime


class Link:
    """One replica's way to the API server's only Lease. `fault` makes calls fail, or hang."""

    def __init__(self, stored):
        self.stored, self.fault = stored, None

    async def _travel(self):
        await asyncio.sleep(3600 if self.fault == "hangs" else 0.1)
        if self.fault:
            raise KubeError(0, "no answer")

    async def get(self, *_):
        await self._travel()
        return dict(self.stored) or None

    async def patch(self, *arguments):
        await self._travel()
        body, version = arguments[-1], self.stored.get("metadata", {}).get("resourceVersion", 0)
        if body["metadata"].get("resourceVersion", 0) != version:
            raise KubeError(409, "it has changed")
        spec = self.stored.get("spec", {}) | body["spec"] | {"renewTime": version}
        self.stored.update(metadata={"resourceVersion": version + 1}, spec=spec)
        return dict(self.stored)

    create = patch


def replicas(*identities):
    stored = {}
    links = [Link(stored) for _ in identities]
    return links, [Lease(link, "ns", "lease", name) for link, name in zip(links, identities, strict=True)]


def now():
    return asyncio.get_running_loop().time()


async def test_of_replicas_that_start_together_one_leads_for_as_long_as_it_renews():
    _, leases = replicas("a", "b", "c")
    leaders = []

    async def live(lease):
        await lease.acquire()
        leaders.append(lease)
        await lease.hold()

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*map(live, leases)), 600)
    assert len(leaders) == 1


@pytest.mark.parametrize("fault", ["fails", "hangs"])
async def test_a_leader_that_is_cut_off_stops_before_another_begins(fault):
    (link, _), (first, second) = replicas("a", "b")
    await first.acquire()
    standby = asyncio.create_task(second.acquire())
    asyncio.get_running_loop().call_later(33, setattr, link, "fault", fault)
    with pytest.raises(RollyardError, match="could not renew"):
        await first.hold()
    assert not standby.done()
    await asyncio.wait_for(standby, DURATION)


async def test_a_short_outage_does_not_cost_the_lead():
    (link,), (lease,) = replicas("a")
    await lease.acquire()
    link.fault = "fails"
    asyncio.get_running_loop().call_later(14, setattr, link, "fault", None)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(lease.hold(), 100)


@pytest.mark.parametrize(
    ("successor", "released", "waits"), [("b", True, False), ("a", False, False), ("b", False, True)]
)
async def test_only_a_stranger_to_an_unreleased_lease_waits_for_it_to_expire(successor, released, waits):
    _, (first, second) = replicas("a", successor)
    await first.acquire()
    if released:
        await first.release()
    began = now()
    await second.acquire()
    assert (now() - began >= DURATION) == waits


async def test_a_deposed_leader_stops_and_leaves_the_new_ones_lease_alone():
    (link, _), (first, second) = replicas("a", "b")
    await first.acquire()
    link.stored["spec"] = link.stored["spec"] | {"holderIdentity": None}
    await second.acquire()
    with pytest.raises(RollyardError, match="b took the Lease"):
        await first.hold()
    await first.release()
    assert link.stored["spec"]["holderIdentity"] == "b"
