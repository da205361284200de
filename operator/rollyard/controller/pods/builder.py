"""The pod of one attempt, as a pure function of its plan."""

from rollyard.agents.folder import gets_python
from rollyard.api import names
from rollyard.api.agent import AgentSpec
from rollyard.api.rollout import PodOptions, RunOptions
from rollyard.api.settings import Settings, Tenant
from rollyard.attempts.plan import deadline_seconds
from rollyard.controller.pods import resources, services
from rollyard.controller.pods.hardening import our_container, pod_defaults
from rollyard.controller.pods.model_secrets import add_model_secrets
from rollyard.controller.pods.variables import add_variables, secret_keys
from rollyard.controller.pods.volumes import add_toolchain, gvisor_hints, mount
from rollyard.formats import codec
from rollyard.formats import pod as paths
from rollyard.formats.plan import GRADER, Plan, PlannedContainer, StoredPlan
from rollyard.formats.result import Result
from rollyard.kube.client import Object
from rollyard.storage import layout

_MAX_VARIABLE_BYTES = 120 << 10  # Linux holds 128 KiB in one
# As Docker: any user may ping, and listen on a low port. Pod Security's `baseline` allows both.
_SYSCTLS = [
    {"name": "net.ipv4.ping_group_range", "value": "0 65535"},
    {"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"},
]


def pod_name(rollout: str, uid: str, attempt: int | str) -> str:
    """The name of an attempt's first pod."""
    return f"{names.shorten(rollout, 54).replace('.', '-')}-{uid[:5]}-{attempt}"


def toolchain_image(agent: AgentSpec, settings: Settings) -> str | None:
    """The agent's own, or else ours for its Python, or the chart's for its preset."""
    if gets_python(agent):
        return settings.image
    return agent.image or settings.toolchains.get(agent.preset or "")


def has_network(plan: Plan) -> bool:
    """Whether the pod may have a network. Its containers share one, so the stricter wish holds for all."""
    return all(phase.network for phase in plan.phases)


def plan_variable(plan: Plan) -> tuple[Object, StoredPlan | None]:
    """The variable that hands a sidecar its plan, and where to store the plan if it is too large for that."""

    def escaped(value: object) -> str:
        # The kubelet would expand $(NAME) in users' text from this container's secrets.
        return codec.encode(value).decode().replace("$", "\\u0024")

    if len((text := escaped(plan)).encode()) <= _MAX_VARIABLE_BYTES:
        return {"name": paths.PLAN_VARIABLE, "value": text}, None
    uri = layout.Artifacts(plan.artifacts).attempt(plan.attempt, "plan.json")
    stored = StoredPlan(uri=uri, store_options=plan.store_options, seconds=plan.timeouts.store)
    return {"name": paths.STORED_PLAN_VARIABLE, "value": escaped(stored)}, stored


def build_pod(
    plan: Plan,
    variable: Object,
    draft: Result,
    agent: AgentSpec,
    options: RunOptions,
    settings: Settings,
    tenant: Tenant,
    guard: Object | None = None,
) -> Object:
    """`draft` is the result so far. It rides on the pod, which can outlive its Rollout."""
    toolchain = toolchain_image(agent, settings)
    sandboxes = [_sandbox(each, plan, options, settings) for each in plan.containers]
    capture = _capture(plan, variable, settings, tenant)
    capture["resources"] = resources.for_sidecar(settings.capture_resources, sandboxes[0]["resources"])
    # The kubelet starts these in order, and finishes capture's hook before it starts the next.
    containers = [capture, *sandboxes]
    spec: Object = pod_defaults(settings, tenant, options.pod) | {
        "activeDeadlineSeconds": deadline_seconds(plan),
        "containers": containers,
        "volumes": [
            {"name": name, "emptyDir": {}}
            for name in dict.fromkeys(mount["name"] for each in containers for mount in each["volumeMounts"])
        ],
    }
    if agent.model:
        add_model_secrets(spec, agent.model)
    spec["securityContext"]["sysctls"] = _SYSCTLS
    if toolchain:
        add_toolchain(spec, toolchain, settings)
    keys = secret_keys(options)
    add_variables(spec, plan, keys)
    services.add_services(spec, plan, variable, keys, settings, tenant)
    if guard:
        spec["initContainers"] = [
            guard | {"resources": capture["resources"]},
            *spec.get("initContainers", ()),
        ]
    metadata = _metadata(plan, draft, options, settings, resources.disk_limit(sandboxes[0]["resources"]))
    metadata["annotations"] |= gvisor_hints(spec)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _metadata(plan: Plan, draft: Result, options: RunOptions, settings: Settings, disk: int) -> Object:
    default, own = settings.defaults.pod, options.pod or PodOptions()
    labels = {
        names.ROLE_LABEL: "rollout",
        names.ROLLOUT_LABEL: names.shorten(plan.name),
        names.ATTEMPT_LABEL: str(plan.attempt),
        names.NETWORK_LABEL: "public" if has_network(plan) else "proxy" if plan.egress_proxy else "none",
    }
    annotations = {
        names.ROLLOUT_ANNOTATION: plan.name,
        names.RECORD_ANNOTATION: codec.encode(draft).decode(),
        names.DISK_LIMIT_ANNOTATION: str(disk),
        **services.annotations(plan),
        "kubectl.kubernetes.io/default-container": names.CAPTURE_CONTAINER,
    }
    # A scale-down would throw away the agent's work so far.
    keep = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
    owner = {"apiVersion": names.API_VERSION, "kind": "Rollout", "name": plan.name, "uid": plan.uid}
    return {
        "name": draft.attempts[-1].pod_name,
        "namespace": plan.namespace,
        "labels": (default.labels or {}) | (own.labels or {}) | labels,
        "annotations": keep | (default.annotations or {}) | (own.annotations or {}) | annotations,
        "finalizers": [names.POD_FINALIZER],
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }


def _capture(plan: Plan, variable: Object, settings: Settings, tenant: Tenant) -> Object:
    env: list[Object] = [
        variable,
        {"name": "TMPDIR", "value": paths.WORK_DIR},
        *({"name": name, "value": value} for name, value in paths.MALLOC_VARIABLES.items()),
    ]
    mounts = [mount("runner", paths.RUNNER_DIR), mount("work", paths.WORK_DIR)]
    if any(each.name == GRADER for each in plan.containers):
        mounts.append(mount("grader", paths.GRADER_DIR))
    # A hook that waited would wedge the pod past its deadline and its deletion.
    copy = ["cp", "-R", f"{paths.RUNNER_SOURCE}/.", paths.RUNNER_DIR]
    return our_container(settings, tenant, names.CAPTURE_CONTAINER) | {
        "command": ["python", "-m", "rollyard.sidecar"],
        "env": env,
        "volumeMounts": mounts,
        "lifecycle": {"postStart": {"exec": {"command": copy}}},
    }


def _sandbox(container: PlannedContainer, plan: Plan, options: RunOptions, settings: Settings) -> Object:
    name, environment, grader = container.name, container.environment, container.name == GRADER
    mounts = [mount("runner", paths.RUNNER_DIR, read_only=True)]
    if grader:
        mounts.append(mount("grader", paths.GRADER_DIR, read_only=True))
    folders = container.volumes if grader else [paths.AGENT_DIR, *container.volumes]
    mounts += [mount(f"{name}-{number}", folder) for number, folder in enumerate(folders)]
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
        "resources": resources.merge(
            settings.defaults.resources,
            resources.of_task(environment, settings.defaults.resources),
            own,
            reserve=True,
        ),
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",  # for the words of a runner that cannot start
        "volumeMounts": mounts,
    }
