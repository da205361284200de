"""A handler for each kind of phase. It writes its facts into the result that it is given, as it goes."""

from collections.abc import Awaitable, Callable, Mapping

from rollyard.formats.plan import Phase, PhaseKind
from rollyard.formats.report import PhaseResult
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.phases import (
    agent,
    carry,
    collect,
    connect,
    grade,
    health,
    mcp,
    services,
    stage,
    steps,
    survey,
    verify,
    workspace,
)

HANDLERS: Mapping[PhaseKind, Callable[[Attempt, Phase, PhaseResult], Awaitable[None]]] = {
    PhaseKind.CONNECT: connect.connect,
    PhaseKind.STAGE: stage.stage,
    PhaseKind.SNAPSHOT: grade.snapshot,
    PhaseKind.INSTALL: agent.install,
    PhaseKind.HEALTH: health.start_services,
    PhaseKind.CLEAR: steps.clear,
    PhaseKind.PREPARE: steps.prepare,
    PhaseKind.MCP: mcp.await_servers,
    PhaseKind.CHECK: grade.check,
    PhaseKind.MEASURE: carry.measure,
    PhaseKind.SURVEY: survey.survey,
    PhaseKind.AGENT: agent.run,
    PhaseKind.RECORD: collect.place_trajectory,
    PhaseKind.BASELINE: workspace.baseline,
    PhaseKind.KEEP: workspace.keep,
    PhaseKind.RESTORE: workspace.restore,
    PhaseKind.COLLECT: collect.run_hook,
    PhaseKind.STOP: collect.stop,
    PhaseKind.SAVE: collect.save,
    PhaseKind.CARRY: carry.carry,
    PhaseKind.SERVICES: services.collect,
    PhaseKind.SCREEN: survey.screen,
    PhaseKind.GRADE: grade.grade,
    PhaseKind.REPEAT: grade.repeat,
    PhaseKind.VERIFY: verify.verify,
}
