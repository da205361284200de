"""The pod of one attempt, as a pure function of its plan."""

import math

import msgspec

from rollyard.api import names
from rollyard.api.agent import AgentSpec
from rollyard.api.rollout import PodOptions, RunOptions
from rollyard.api.settings import Settings, Tenant
from rollyard.controller.pods import resources
from rollyard.controller.pods.hardening import our_container, pod_defaults, unprivileged
from rollyard.formats import codec
from rollyard.formats import pod as paths
from rollyard.formats.plan import Plan
from rollyard.formats.result import Result
from rollyard.formats.task import Environment
from rollyard.kube.client import Object
from rollyard.util.errors import RollyardError

MAX_PLAN_BYTES = 120 << 10  # Linux holds 128 KiB in one variable

_DEADLINE_SLACK = 300

# Volumes, because an image whose USER is not root could not make these folders.
_TASK_FOLDERS = {
    "agent": paths.AGENT_DIR,
    "logs": "/logs",
    "tests": "/tests",
    "solution": "/solution",
    "setup-files": "/setup_files",
}


def pod_name(rollout: str, uid: str, attempt: int) -> str:
    return f"{names.shorten(rollout, 54).replace('.', '-')}-{uid[:5]}-{attempt}"


def toolchain_image(agent: AgentSpec, settings: Settings) -> str | None:
    return agent.image or settings.toolchains.get(agent.preset or "")


def deadline_seconds(plan: Plan) -> int:
    """The backstop: longer than every limit that the pod enforces itself, put end to end."""
    timeouts, task = plan.timeouts, plan.task
    total = timeouts.start + timeouts.agent + timeouts.grading + _DEADLINE_SLACK
    total += 2 * (timeouts.store + timeouts.grace)  # the fetch and the upload; the agent and the grader
    total += plan.agent.model.retry_seconds if plan.agent.model else 0
    total += sum(step.timeout_seconds for step in task.collect)
    for environment in _environments(plan):
        if check := environment.healthcheck:
            total += check.start_period_seconds + check.retries * (
                check.interval_seconds + check.timeout_seconds
            )
    return min(math.ceil(total), 2**31 - 1)


def build_pod(
    plan: Plan, draft: Result, agent: AgentSpec, options: RunOptions, settings: Settings, tenant: Tenant
) -> Object:
    """`draft` is the result so far. It rides on the pod, which can outlive its Rollout."""
    toolchain = toolchain_image(agent, settings)
    sandboxes = [
        _sandbox(name, environment, plan, options, settings)
        for name, environment in zip(
            (names.SANDBOX_CONTAINER, names.GRADER_CONTAINER), _environments(plan), strict=False
        )
    ]
    capture = _capture(plan, agent, settings, tenant)
    capture["resources"] = resources.for_sidecar(settings.capture_resources, sandboxes[0]["resources"])
    # The kubelet starts these in order, and finishes capture's hook before it starts the next.
    containers = [capture, *sandboxes]
    spec = pod_defaults(settings, tenant, options.pod) | {
        "activeDeadlineSeconds": deadline_seconds(plan),
        "containers": containers,
        "volumes": [
            {"name": name, "emptyDir": {}}
            for name in dict.fromkeys(mount["name"] for each in containers for mount in each["volumeMounts"])
        ],
    }
    if toolchain:
        _add_toolchain(spec, toolchain, settings)
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(plan, draft, options, settings),
        "spec": spec,
    }


def _environments(plan: Plan) -> list[Environment]:
    task = plan.task
    graders = [task.verifier_environment or task.environment] if plan.isolation == "Separate" else []
    return [task.environment, *graders]


def _metadata(plan: Plan, draft: Result, options: RunOptions, settings: Settings) -> Object:
    default, own = settings.defaults.pod, options.pod or PodOptions()
    labels = {
        names.ROLE_LABEL: "rollout",
        names.ROLLOUT_LABEL: names.shorten(plan.name),
        # The containers share one network, so the stricter wish holds for both.
        names.NETWORK_LABEL: "public" if all(each.network for each in _environments(plan)) else "none",
    }
    annotations = {
        names.ROLLOUT_ANNOTATION: plan.name,
        names.RECORD_ANNOTATION: codec.encode(draft).decode(),
        "kubectl.kubernetes.io/default-container": names.CAPTURE_CONTAINER,
    }
    # A scale-down would throw away the agent's work so far.
    keep = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
    owner = {"apiVersion": names.API_VERSION, "kind": "Rollout", "name": plan.name, "uid": plan.uid}
    return {
        "name": pod_name(plan.name, plan.uid, plan.attempt),
        "namespace": plan.namespace,
        "labels": (default.labels or {}) | (own.labels or {}) | labels,
        "annotations": keep | (default.annotations or {}) | (own.annotations or {}) | annotations,
        "finalizers": [names.POD_FINALIZER],
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }


def _mount(name: str, path: str, *, read_only: bool = False) -> Object:
    return {"name": name, "mountPath": path, "readOnly": read_only}


def _plan_variable(plan: Plan) -> str:
    lean = msgspec.structs.replace(plan, task=msgspec.structs.replace(plan.task, metadata={}))
    # The kubelet would expand $(NAME) in users' text from this container's secrets.
    text = codec.encode(lean).replace(b"$", b"\\u0024")
    if len(text) > MAX_PLAN_BYTES:
        raise RollyardError(
            f"the agent's command, env and model settings and the task's env come to {len(text) >> 10} KiB, "
            f"over the limit of {MAX_PLAN_BYTES >> 10} KiB: move the large parts into files of the task"
        )
    return text.decode()


def _capture(plan: Plan, agent: AgentSpec, settings: Settings, tenant: Tenant) -> Object:
    env: list[Object] = [
        {"name": paths.PLAN_VARIABLE, "value": _plan_variable(plan)},
        {"name": "TMPDIR", "value": paths.WORK_DIR},
    ]
    if agent.model and (key := agent.model.api_key_secret_ref):
        env.append({"name": paths.MODEL_KEY_VARIABLE, "valueFrom": {"secretKeyRef": key.dump()}})
    mounts = [_mount("runner", paths.RUNNER_DIR), _mount("work", paths.WORK_DIR)]
    if plan.isolation == "Separate":
        mounts.append(_mount("grader", paths.GRADER_DIR))
    # A hook that waited would wedge the pod past its deadline and its deletion.
    copy = ["cp", "-R", f"{paths.RUNNER_SOURCE}/.", paths.RUNNER_DIR]
    return our_container(settings, tenant, names.CAPTURE_CONTAINER) | {
        "command": ["python", "-m", "rollyard.sidecar"],
        "env": env,
        "volumeMounts": mounts,
        "lifecycle": {"postStart": {"exec": {"command": copy}}},
    }


def _sandbox(
    name: str, environment: Environment, plan: Plan, options: RunOptions, settings: Settings
) -> Object:
    grader = name == names.GRADER_CONTAINER
    folders = dict(_TASK_FOLDERS)
    mounts = [_mount("runner", paths.RUNNER_DIR, read_only=True)]
    if grader:
        mounts.append(_mount("grader", paths.GRADER_DIR, read_only=True))
        del folders["solution"]
        if environment.image != plan.task.environment.image:
            del folders["tests"]  # a verifier's own image carries them
    mounts += [_mount(f"{name}-{volume}", path) for volume, path in folders.items()]
    # With raw sockets, root in the sandbox could read the sidecar's traffic, and the model's key in it.
    security: Object = {"capabilities": {"drop": ["NET_RAW"]}}
    if plan.task.needs_root:
        security["runAsUser"] = 0
    own = options.sandbox.resources if options.sandbox else None
    return {
        "name": name,
        "image": environment.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": paths.runner_command(
            paths.GRADER_SOCKET if grader else paths.SANDBOX_SOCKET, plan.timeouts.start
        ),
        "resources": resources.merge(settings.defaults.resources, resources.of_task(environment), own),
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",  # for the words of a runner that cannot start
        "volumeMounts": mounts,
    }


def _add_toolchain(spec: Object, image: str, settings: Settings) -> None:
    mount = _mount("toolchain", paths.TOOLCHAIN_DIR, read_only=True)
    spec["containers"][1]["volumeMounts"].append(mount)
    if settings.toolchain_delivery == "ImageVolume":
        mount["subPath"] = paths.TOOLCHAIN_SOURCE.lstrip("/")
        source = {"reference": image, "pullPolicy": settings.image_pull_policy}
        spec["volumes"].append({"name": "toolchain", "image": source})
        return
    spec["volumes"].append({"name": "toolchain", "emptyDir": {}})
    spec["initContainers"] = [
        {
            "name": names.TOOLCHAIN_CONTAINER,
            "image": image,
            "imagePullPolicy": settings.image_pull_policy,
            "command": ["cp", "-R", f"{paths.TOOLCHAIN_SOURCE}/.", paths.TOOLCHAIN_DIR],
            "resources": spec["containers"][0]["resources"],
            "securityContext": unprivileged(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [_mount("toolchain", paths.TOOLCHAIN_DIR)],
        }
    ]
