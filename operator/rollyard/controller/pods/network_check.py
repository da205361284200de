"""Finds out by experiment whether a pod that should have no network really has none.

The API server accepts a NetworkPolicy whether or not anything enforces it. So two helper pods on one node try
to connect to the operator's own pod: a control that the chart's policy lets through, and then one with the
labels of a rollout that has no network. Only the first's success makes the second's failure mean anything.

That verdict is about one node at one moment. So each such rollout also begins with a guard, an init container
that waits until its own pod is cut off.
"""

import asyncio
import logging
import secrets
from dataclasses import dataclass
from typing import NamedTuple

from rollyard.api import names
from rollyard.api.rollout import PodOptions
from rollyard.api.settings import Settings, Tenant
from rollyard.attempts.starting import GATED, Obstacle, refusal
from rollyard.controller.pods import helper_pods
from rollyard.controller.pods.helper_pods import HelperFailed, HelperPod
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.queue import loop_time
from rollyard.formats.outcomes import Outcome
from rollyard.helpers import network_probe
from rollyard.helpers.network_probe import ProbeAnswer, ProbeRequest
from rollyard.kube.client import PODS, KubeError, Object
from rollyard.util.retry import retry

log = logging.getLogger(__name__)

CHECKING = "CheckingNetwork"
ASK_AGAIN_SECONDS = 2

_KIND = "network-probe"
_CONTROL_LABELS = {names.ROLE_LABEL: "probe-control"}
_OFFLINE_LABELS = {names.ROLE_LABEL: "rollout", names.NETWORK_LABEL: "none"}

_LATE_POLICY_SECONDS = 15
_GUARD_SECONDS = 60  # a CNI lags most in a burst of pods
_HOLD_SECONDS = 3
_DEADLINE_SECONDS = 900
_POLL_SECONDS = 0.5
_NO_ROOM_SECONDS = 30  # on the control's node, before the experiment starts over elsewhere
_UNWANTED_SECONDS = 60
_KEEP_ENFORCED_SECONDS = 600
_KEEP_REFUSAL_SECONDS = 60

_WAIVED = "the task's network limits may not have held: the chart sets networkPolicy.allowUnenforced"


class Clearance(NamedTuple):
    """Leave to run a task that asks for no network."""

    guard: Object | None = None  # the pod's first init container
    warning: str | None = None  # for the result


@dataclass
class _Experiment:
    state: Clearance | Obstacle
    asked: float
    expires: float | None = None  # once it has ended


class _StartOver(Exception):
    """The experiment is given up without a verdict."""


class NetworkCheck:
    """Runs one experiment at a time for each namespace and placement, and remembers its verdict a while."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._experiments: dict[tuple[str, str], _Experiment] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def ask(self, namespace: str, settings: Settings, options: PodOptions | None) -> Clearance | Obstacle:
        """Whether a pod with these options may run a task that asks for no network.

        A final obstacle is a refusal. After any other, ask again in `ASK_AGAIN_SECONDS`.
        """
        if settings.network_policy.allow_unenforced:
            return Clearance(warning=_WAIVED)
        if not settings.network_policy.enabled:
            return _refuse("the chart's networkPolicy.enabled is false", "set it to true")
        if self._context.address is None:
            return _refuse(
                "an operator outside the cluster cannot check that NetworkPolicy is enforced",
                "install the operator with the chart",
            )
        now = loop_time()
        self._experiments = {
            key: each for key, each in self._experiments.items() if each.expires is None or each.expires > now
        }
        # Other nodes or labels can mean other rules, and a pod that cannot be placed must hold up no other.
        key = namespace, settings.defaults.pod.model_dump_json() + (options or PodOptions()).model_dump_json()
        if key not in self._experiments:
            experiment = self._experiments[key] = _Experiment(_checking("it has begun"), now)
            prober = _Prober(self._context, settings, self._context.tenants[namespace], options, experiment)
            task = asyncio.create_task(prober.run())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._experiments[key].asked = now
        return self._experiments[key].state


async def delete_old_probes(context: Context) -> None:
    """Deletes the pods of experiments that an earlier operator did not finish."""
    for namespace in context.tenants:
        await helper_pods.delete_helpers(context, _KIND, context.cache.all(PODS, namespace))


@dataclass
class _Prober:
    context: Context
    settings: Settings
    tenant: Tenant
    options: PodOptions | None
    experiment: _Experiment

    async def run(self) -> None:
        keep = 0
        try:
            verdict = self.experiment.state = await self._judge()
            keep = _KEEP_ENFORCED_SECONDS if isinstance(verdict, Clearance) else _KEEP_REFUSAL_SECONDS
            said = "NetworkPolicy is enforced" if isinstance(verdict, Clearance) else verdict.message
            log.info("namespace %s: %s", self.tenant.name, said)
        except _StartOver:
            pass
        except Exception:
            log.exception("the network check failed, and will be repeated")
        self.experiment.expires = loop_time() + keep

    async def _judge(self) -> Clearance | Obstacle:
        try:
            opens = self._container(expect_open=True, wait=_LATE_POLICY_SECONDS)
            control, node = await self._answer(_CONTROL_LABELS, opens)
            if not control.as_expected:
                return _refuse(
                    f"the check of NetworkPolicy proves nothing: its control pod cannot reach the operator "
                    f"({control.error})",
                    f"let pods of namespace {self.tenant.name} in to the operator's pod",
                )
            # A new pod may be cut off at first whatever its policy says, as long as the control was.
            hold = _HOLD_SECONDS + control.waited_seconds
            closes = self._container(expect_open=False, wait=_LATE_POLICY_SECONDS, hold=hold)
            offline, _ = await self._answer(_OFFLINE_LABELS, closes, node)
        except HelperFailed as error:
            return _refuse(f"the check of NetworkPolicy failed: {error}", "fix that")
        if not offline.as_expected:
            return _refuse(
                f"NetworkPolicy does not cut off pods in namespace {self.tenant.name} from the operator",
                "use a CNI that enforces it, and let neither another policy nor extraEgress open that path",
            )
        guard = self._container(expect_open=False, wait=_GUARD_SECONDS)
        return Clearance(guard=guard | {"name": names.NETWORK_GUARD_CONTAINER})

    def _container(self, *, expect_open: bool, wait: float, hold: float = 0) -> Object:
        assert self.context.address, "`ask` refuses without one"
        host, port = self.context.address
        request = ProbeRequest(
            host=host, port=port, expect_open=expect_open, wait_seconds=wait, hold_seconds=hold
        )
        container = helper_pods.helper_container(self.settings, self.tenant, network_probe, request)
        return container | {"envFrom": []}  # it has no use for the store's keys

    async def _answer(
        self, labels: dict[str, str], container: Object, node: str | None = None
    ) -> tuple[ProbeAnswer, str | None]:
        """Runs one pod, on `node` if that is given, and returns its answer and its node."""
        metadata = {"name": f"rollyard-{_KIND}-{secrets.token_hex(4)}", "labels": labels}
        spec: Object = {"containers": [container], "activeDeadlineSeconds": _DEADLINE_SECONDS}
        if node:  # not by nodeName, which a pod with a scheduling gate may not have
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            spec["affinity"] = {"nodeAffinity": required}
        body = helper_pods.build_helper_pod(self.settings, self.tenant, _KIND, metadata, spec, self.options)
        helper = HelperPod(self.context, body, ProbeAnswer)
        try:
            return await self._wait(helper, pinned=bool(node)), (helper.pod or body)["spec"].get("nodeName")
        finally:
            task = asyncio.current_task()
            if task and not task.cancelling():  # else the operator is stopping, and the next one clears up
                await retry(helper.delete, when=lambda error: isinstance(error, KubeError), seconds=60)

    async def _wait(self, helper: HelperPod[ProbeAnswer], *, pinned: bool) -> ProbeAnswer:
        had_room = loop_time()
        while loop_time() - self.experiment.asked < _UNWANTED_SECONDS:
            try:
                state, pause = await helper.poll(), _POLL_SECONDS
            except KubeError as error:
                state, pause = refusal(error), 5.0
            if isinstance(state, ProbeAnswer):
                return state
            if not (pinned and state.reason == "Unschedulable"):
                had_room = loop_time()
            elif loop_time() - had_room > _NO_ROOM_SECONDS:
                break
            self.experiment.state = _delayed_by(state)
            await asyncio.sleep(pause)
        raise _StartOver


def _checking(detail: str, reason: str = CHECKING) -> Obstacle:
    return Obstacle(reason, f"the task limits its network, so a helper pod checks NetworkPolicy: {detail}")


def _delayed_by(obstacle: Obstacle) -> Obstacle:
    """What holds up a helper holds up the Rollouts that wait for it, and a gate stops their clocks too."""
    if obstacle.reason in ("Starting", helper_pods.RUNNING):
        return _checking("it has begun")
    return _checking(
        obstacle.message, obstacle.reason if obstacle.reason in (GATED, "QuotaExceeded") else CHECKING
    )


def _refuse(why: str, fix: str) -> Obstacle:
    message = (
        f"the task limits its network, but {why}; {fix}, or set the chart's networkPolicy.allowUnenforced "
        "to run such tasks with a network"
    )
    return Obstacle("NetworkNotCutOff", message, Outcome.SETUP_FAILED, final=True)
