"""Sets the gate for each phase, and reports what it saw. Most attempts need no gate, and start none."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rollyard.formats import pod
from rollyard.formats.outcomes import Doubt, Failure, Outcome
from rollyard.formats.plan import Phase, PhaseKind, Plan
from rollyard.formats.report import Report
from rollyard.sidecar.egress import hosts
from rollyard.sidecar.errors import AttemptFailed

if TYPE_CHECKING:  # they are imported late, since most attempts need neither
    from rollyard.sidecar.egress.gate import Gate
    from rollyard.sidecar.egress.judge import JudgeWatch


class EgressControl:
    """The gate over the life of one attempt."""

    def __init__(self, port: int = pod.GATE_PORT) -> None:
        self._port = port
        self._gate: Gate | None = None
        self._secrets: Collection[str] = ()
        self._local_names: list[str] = []
        self._proxied = False

    async def start(self, plan: Plan, password: str, secrets: Collection[str]) -> None:
        """Before anything of the agent's can take the port. `secrets` are the values of the variables."""
        self._secrets, self._proxied = secrets, plan.egress_proxy is not None
        self._local_names = [name for name, address in plan.task.hosts.items() if hosts.is_local(address)]
        tests = (each for each in plan.phases if each.kind == PhaseKind.GRADE)
        if not (self._proxied or any(map(self._watch, tests))):
            return
        from rollyard.sidecar.egress.gate import Gate, ProxyDown, Route

        route = Route(plan.egress_proxy, password) if plan.egress_proxy else None
        self._gate = Gate(route, self._local_names)
        try:
            self._port = await self._gate.start(self._port)
            if route:
                (await route.dial())[1].close()
        except ProxyDown as error:
            raise AttemptFailed(Outcome.START_FAILED, f"the egress proxy {error}", recoverable=True) from None
        except OSError as error:
            raise AttemptFailed(
                Outcome.SETUP_FAILED, f"a service has taken port {self._port}: {error}"
            ) from None

    def enter(self, phase: Phase, inherited: Collection[str]) -> Phase:
        """The phase, with the variables that lead its judge's calls here. `inherited` are its container's."""
        if not self._gate:
            return phase
        self._gate.allow(phase.hosts)
        self._gate.judge = watch = self._watch(phase) if phase.kind == PhaseKind.GRADE else None
        if not watch:
            return phase
        proxies = pod.proxy_variables(self._local_names, self._port)
        has_its_own = any(name.lower().endswith("_proxy") for name in (*inherited, *phase.env))
        return replace(phase, env=({} if has_its_own else proxies) | phase.env | watch.env)

    def leave(self, report: Report) -> None:
        """Raises AttemptFailed if the phase that has ended lacked the egress proxy, or its judge."""
        if not self._gate:
            return
        if self._gate.outage:
            raise AttemptFailed(Outcome.DISRUPTED, f"the egress proxy {self._gate.outage}")
        if not (watch := self._gate.judge):
            return
        screening = report.phase(PhaseKind.SCREEN).screening
        finding = watch.finding(may_be_provoked=bool(screening and screening.signs))
        if isinstance(finding, Failure):
            raise AttemptFailed(finding.outcome, finding.message)
        if isinstance(finding, Doubt):
            report.doubt = finding
        report.judge_unseen |= bool(watch.tunnels and not watch.calls)

    def close(self, report: Report) -> None:
        """Notes the hosts that were refused, however the attempt ended."""
        if self._gate:
            report.refused_hosts = list(self._gate.refused)
            self._gate.close()

    def _watch(self, phase: Phase) -> "JudgeWatch | None":
        if not phase.env:
            return None
        from rollyard.sidecar.egress import judge

        url = f"http://{pod.PROXY_HOST}:{self._port}"
        return judge.watch(
            phase.env, self._secrets, url, lambda host: hosts.is_local(host, self._local_names)
        )
