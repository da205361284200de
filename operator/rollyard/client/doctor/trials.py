"""The checks that need a pod. Each is a Rollout, so it goes the usual way and needs no more rights."""

import asyncio
import contextlib
import secrets
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rollyard.api import names
from rollyard.api.agent import AgentSpec
from rollyard.api.presets import PRESETS
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.api.settings import Installation
from rollyard.client import sources
from rollyard.client.connection import Connection
from rollyard.formats import codec
from rollyard.formats.diagnosis import Diagnosis, PodDiagnoses
from rollyard.formats.outcomes import RULES
from rollyard.kube.client import PODS, ROLLOUTS, KubeError, Object
from rollyard.util.durations import format_duration

_POLL_SECONDS = 0.4
_TEST = "echo 1 >/logs/verifier/reward.txt\n"
_PULL_FIX = "correct the image's name, or give the chart's imagePullSecrets a login for its registry"
# The reasons for which a pod waits that time will not mend: the check that each fails, and its fix.
_STUCK = {
    **dict.fromkeys(("ErrImagePull", "ImagePullBackOff", "InvalidImageName"), ("image pulls", _PULL_FIX)),
    "CreateContainerConfigError": ("key", "create that Secret or ConfigMap in the namespace, with that key"),
    "QuotaExceeded": (
        "rollout",
        "raise the namespace's ResourceQuota, or lower the chart's defaults.resources",
    ),
    "PodRefused": ("rollout", "let the namespace admit pods at Pod Security `baseline`"),
}
_SLOW_FIX = "give it longer with --timeout; if no node has room, lower the chart's defaults.resources"


@dataclass
class _Seen:
    status: Object = field(default_factory=dict)
    found: list[Diagnosis] | None = None  # by the pod itself
    fault: Diagnosis | None = None  # what kept it from getting further

    @property
    def ended(self) -> bool:
        return self.status.get("phase") in TERMINAL_PHASES

    @property
    def started(self) -> bool:
        return self.ended or self.status.get("phase") == "Running"


class Trials:
    """Runs Rollouts on Rollyard's own image, each for at most `seconds`, and deletes them again."""

    def __init__(self, connection: Connection, installation: Installation, seconds: float) -> None:
        self._connection, self._installation, self._seconds = connection, installation, seconds

    async def rollout(self) -> list[Diagnosis]:
        """DNS and the store from a pod, and then a whole rollout."""

        def settled(seen: _Seen) -> bool:
            return any(each.state == "failed" for each in seen.found or ())

        seen = await self._run({"agent": {"preset": "nop"}, "task": self._task()}, settled, "none")
        found = seen.found or []
        if seen.fault or settled(seen):
            return [*found, *filter(None, [seen.fault])]
        if seen.status.get("reward") != 1:
            return [*found, _ending("rollout", seen)]
        pulled = Diagnosis("image pulls", "ok", f"a node has {self._installation.image}")
        return [*found, pulled, Diagnosis("rollout", "ok", "a small one ran and was graded")]

    async def policies(self) -> list[Diagnosis]:
        """The operator's own experiment, which a task that asks for no network sets off."""
        name, risk = "network policies", "so a sandbox may reach whatever its node can"
        if self._installation.allow_unenforced:
            fix = "unset it where the CNI enforces NetworkPolicy"
            return [
                Diagnosis(name, "warning", f"networkPolicy.allowUnenforced waives the check, {risk}", fix)
            ]
        task = self._task(network=False)
        seen = await self._run({"agent": {"preset": "nop"}, "task": task}, lambda seen: seen.started)
        if seen.fault:
            return [Diagnosis(name, "skipped", seen.fault.message)]
        if seen.status.get("phase") != "Failed":
            return [Diagnosis(name, "ok", "a pod that should have no network has none")]
        why, _, fix = (
            seen.status["message"].removeprefix("the task asks for no network, but ").partition("; ")
        )
        return [
            Diagnosis(
                name,
                "warning",
                f"{why}, {risk}, and tasks that ask for no network are refused",
                fix or _SLOW_FIX,
            )
        ]

    async def agent(self, agent: AgentSpec) -> list[Diagnosis]:
        """Its model from a pod, and its toolchain's pull. The agent itself does not run."""
        toolchain = agent.image or self._installation.toolchains.get(agent.preset or "")
        spec = {key: value for key, value in agent.dump().items() if key in ("model", "capture")}
        spec |= {"command": ["true"]} | ({"image": toolchain} if toolchain else {})
        dialect = (PRESETS.get(agent.preset or "") or "chat") if agent.model else None
        seen = await self._run({"agent": spec, "task": self._task()}, lambda seen: seen.started, dialect)
        found = seen.found or []
        for each in found:
            if each.check == "tool calls" and each.state == "failed" and not agent.preset:
                each.state = "warning"  # a program of one's own may use none
        if seen.fault:
            return [*found, seen.fault]
        if seen.status.get("outcome") in ("SetupFailed", "StartFailed"):
            return (
                found if any(each.state == "failed" for each in found) else [*found, _ending("agent", seen)]
            )
        return [*found, *([Diagnosis("image pulls", "ok", f"a node has {toolchain}")] if toolchain else [])]

    async def build(self, base: str) -> list[Diagnosis]:
        """A build that runs one command on `base`, and the pull of what it pushed."""
        if not (builds := self._connection.tenant.builds):
            return [Diagnosis("builds", "failed", "they are off", "set the chart's builds.repository")]
        dockerfile = f"FROM {base}\nRUN : {secrets.token_hex(8)}\n"
        files = {
            "task.toml": "",
            "instruction.md": "Nothing.",
            "tests/test.sh": _TEST,
            "environment/Dockerfile": dockerfile,
        }
        with tempfile.TemporaryDirectory(prefix="rollyard-") as scratch:
            for name, text in files.items():
                (path := Path(scratch, "doctor", name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
            uri = await sources.push(
                self._connection, await sources.read_tasks(sources.find_folders([scratch])), 0
            )
        spec = {"agent": {"preset": "nop"}, "task": {"dataset": {"uri": uri, "name": "doctor"}}}
        seen = await self._run(spec, lambda seen: seen.started)
        if seen.fault or seen.status.get("phase") == "Failed":
            return [seen.fault or _ending("builds", seen)]
        return [Diagnosis("builds", "ok", f"an image was built, pushed to {builds.repository} and pulled")]

    def _task(self, *, network: bool = True) -> Object:
        """As root and with a Dockerfile, so that no further pod has to find out what its image needs."""
        image = self._installation.image
        files = {
            "task.toml": f'agent.user = "root"\nenvironment.allow_internet = {str(network).lower()}\n',
            "environment/Dockerfile": f"FROM {image}\n",
            "tests/test.sh": _TEST,
        }
        return {"inline": {"image": image, "instruction": "Nothing.", "files": files}}

    async def _run(self, spec: Object, settled: Callable[[_Seen], bool], dialect: str | None = None) -> _Seen:
        """With a `dialect`, the pod makes checks of its own."""
        kube, namespace, name = (
            self._connection.kube,
            self._connection.namespace,
            f"doctor-{secrets.token_hex(3)}",
        )
        metadata = {"name": name, "annotations": {names.DOCTOR_ANNOTATION: dialect} if dialect else {}}
        body = {
            "apiVersion": names.API_VERSION,
            "kind": "Rollout",
            "metadata": metadata,
            "spec": spec | {"retries": 0},
        }
        seen = _Seen()
        try:
            await kube.create(ROLLOUTS, namespace, body)
            async with asyncio.timeout(self._seconds):
                while not (seen.fault or seen.ended or settled(seen)):
                    await asyncio.sleep(_POLL_SECONDS)
                    await self._look(name, seen)
        except TimeoutError:
            doing = seen.status.get("message", "the operator has not taken it up")
            seen.fault = Diagnosis(
                "rollout", "failed", f"after {format_duration(self._seconds)}: {doing}", _SLOW_FIX
            )
        except KubeError as error:
            fix = "correct that field; if the CRDs are older than this client, run `helm upgrade`"
            seen.fault = Diagnosis("rollout", "failed", str(error), fix)
        finally:
            with contextlib.suppress(KubeError):
                await kube.delete(ROLLOUTS, namespace, name)
        return seen

    async def _look(self, name: str, seen: _Seen) -> None:
        kube, namespace = self._connection.kube, self._connection.namespace
        status = seen.status = (await kube.request("GET", ROLLOUTS.path(namespace, name))).get("status", {})
        waits = [(each["reason"], status.get("message", "")) for each in status.get("conditions", ())]
        pod = status.get("attempts") and await kube.get(PODS, namespace, status["attempts"][-1]["podName"])
        shown = pod["status"] if pod else {}
        for container in (*shown.get("initContainerStatuses", ()), *shown.get("containerStatuses", ())):
            if waiting := container["state"].get("waiting"):
                waits.append((waiting.get("reason", ""), waiting.get("message", "")))
            elif container["name"] == names.DOCTOR_CONTAINER and (
                end := container["state"].get("terminated")
            ):
                seen.found = _read(end.get("message", ""))
        for reason, message in waits:
            if reason in _STUCK:
                seen.fault = Diagnosis(_STUCK[reason][0], "failed", message, _STUCK[reason][1])


def _read(message: str) -> list[Diagnosis]:
    try:
        return codec.decode(message, PodDiagnoses, "the pod's answer").found
    except codec.FormatError:
        return [
            Diagnosis(
                "rollout", "failed", f"the pod's checks broke: {message[-300:]}", "report that as a bug"
            )
        ]


def _ending(check: str, seen: _Seen) -> Diagnosis:
    outcome = seen.status.get("outcome", "")
    advice = next((rule.advice for name, rule in RULES.items() if name == outcome), "see the operator's log")
    return Diagnosis(check, "failed", f"{outcome}: {seen.status.get('message')}", advice)
