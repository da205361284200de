"""Reads the Rollout whose work a regrade grades again."""

from msgspec.structs import replace

from rollyard.api.rollout import Regrade
from rollyard.api.settings import Tenant
from rollyard.attempts.regrade import regrading, without_tests
from rollyard.attempts.starting import Obstacle
from rollyard.controller.runtime.policy import check_results
from rollyard.formats.plan import Plan
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.ledger.slots import read_result
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store


async def plan_regrade(
    plan: Plan, regrade: Regrade, draft: Result, store: Store, tenant: Tenant
) -> Plan | Obstacle:
    """The regrade's plan, or how it ends with no pod. The draft gets what only the source knows."""
    check_results(regrade.source, tenant)
    artifacts = Artifacts(regrade.source.rstrip("/"))
    source = await read_result(store, artifacts)
    report = await store.load(artifacts.report(source.attempt), Report) if source else None
    if failure := without_tests(plan, source, report):
        return Obstacle(failure.outcome, failure.message, failure.outcome, recoverable=False, final=True)
    assert source, "or it could not be regraded"
    draft.provenance = replace(
        draft.provenance,
        regrade_of=artifacts.uri,
        agent_folder=source.provenance.agent_folder,
        base_url=source.provenance.base_url,
        capture_mode=source.provenance.capture_mode,
    )
    return regrading(plan, source)
