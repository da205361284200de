"""A compose file's services and mounts, as containers and volumes of the pod.

Services are native sidecars, which the kubelet starts in order, each once the one before it is healthy. It
also knows their images' ENTRYPOINT and CMD, which nothing else in the cluster does. They start before
`capture`, so a container of ours comes first and fills the volumes that they need.
"""

import math
import re
from collections.abc import Mapping

from rollyard.api import names
from rollyard.api.agent import SecretKey
from rollyard.api.rollout import Resources
from rollyard.api.settings import Settings, Tenant
from rollyard.attempts.plan import deadline_seconds
from rollyard.attempts.services import ServiceTerms
from rollyard.controller.pods import resources
from rollyard.controller.pods.hardening import our_container
from rollyard.controller.pods.volumes import mount
from rollyard.formats import codec, variables
from rollyard.formats import pod as paths
from rollyard.formats.plan import GRADER, Plan
from rollyard.formats.task import Environment, Mount, Service
from rollyard.kube.client import Object
from rollyard.util.errors import RollyardError

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_HOST_ALIAS = re.compile(rf"{_LABEL}(\.{_LABEL})*")  # the API server takes no other, so no underscore
_NO_RAW_SOCKETS = {"capabilities": {"drop": ["NET_RAW"]}}


def annotations(plan: Plan) -> dict[str, str]:
    """What the operator later needs to judge each service's status."""
    terms = {
        paths.service_container(each.name): ServiceTerms(
            name=each.name,
            finishes=each.finishes,
            restarts=each.restarts,
            health_seconds=_tries(each),
            has_secret=bool(variables.secrets_in(each)),
        )
        for each in plan.task.services
    }
    return {names.SERVICES_ANNOTATION: codec.encode(terms).decode()} if terms else {}


def add_services(
    spec: Object,
    plan: Plan,
    variable: Object,
    keys: Mapping[str, SecretKey],
    settings: Settings,
    tenant: Tenant,
) -> None:
    """Adds nothing for a task that has no compose file. `variable` hands over the plan."""
    by_name = {each["name"]: each for each in spec["containers"]}
    services = [(_service(each, keys, settings), each.environment) for each in plan.task.services]
    members = [*services, *((by_name[each.name], each.environment) for each in plan.containers)]
    for container, environment in members:
        container["volumeMounts"] += [_mount(each, container["name"]) for each in environment.mounts]
    _add_hosts(spec, plan.task.hosts, [container for container, _ in members])
    for container, _ in services:
        if container["name"] in map(paths.service_container, plan.task.visited_services):
            _add_runner(container, by_name[names.CAPTURE_CONTAINER], plan)
    small = by_name[names.CAPTURE_CONTAINER]["resources"]
    seeders = [
        _seeder(container, environment, number) | {"resources": small}
        for number, (container, environment) in enumerate(members)
        if any(each.seeds for each in environment.mounts)
    ]
    added = [*seeders, *(container for container, _ in services)]
    known = {volume["name"] for volume in spec["volumes"]}
    mounted = [
        each["name"] for container in (*added, *spec["containers"]) for each in container["volumeMounts"]
    ]
    volumes = [name for name in dict.fromkeys(mounted) if name not in known]
    in_memory = {
        _mount(each, box["name"])["name"] for box, env in members for each in env.mounts if each.in_memory
    }
    spec["volumes"] += [
        {"name": name, "emptyDir": {"medium": "Memory"} if name in in_memory else {}} for name in volumes
    ]
    ours = (paths.FILES_VOLUME, paths.HOSTS_VOLUME, paths.SERVICE_RUNNER_VOLUME)
    if filled := [name for name in volumes if name.endswith(ours) and not name.startswith("task-")]:
        added.insert(0, _filler(filled, variable, settings, tenant) | {"resources": small})
    if added:
        spec["initContainers"] = [*spec.get("initContainers", ()), *added]


def _service(service: Service, keys: Mapping[str, SecretKey], settings: Settings) -> Object:
    environment, secrets = service.environment, sorted(variables.secrets_in(service))
    if not environment.image:
        raise RollyardError(
            f"the task's service {service.name} has no image: run `rollyard tasks build` and push it again, "
            f"or give an image for environment {environment.digest}"
        )
    if fixed := variables.secrets_in([environment.image, environment.workdir, service.health_command]):
        raise RollyardError(
            f"the service {service.name} takes the Secret's variable {min(fixed)} only in its environment, "
            "command and entrypoint: a health check can read it from the environment, as $$NAME"
        )
    carriers = {name: f"ROLLYARD_VARIABLE_{number}" for number, name in enumerate(secrets)}

    def text(value: str) -> str:
        """The kubelet puts each Secret in its place, and would expand any other $(NAME) too."""
        return variables.with_secrets(
            value, lambda name: f"$({carriers[name]})", lambda part: part.replace("$", "$$")
        )

    env = [{"name": carriers[name], "valueFrom": {"secretKeyRef": keys[name].dump()}} for name in secrets]
    ids = dict(
        zip(
            ("runAsUser", "runAsGroup"),
            map(int, filter(None, (environment.user or "").split(":"))),
            strict=False,
        )
    )
    limits = {
        name: amount for name, amount in (settings.defaults.resources.limits or {}).items() if "/" not in name
    }
    least = Resources(requests=settings.capture_resources.requests, limits=limits)
    container: Object = {
        "name": paths.service_container(service.name),
        "image": environment.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": list(map(text, service.entrypoint)),
        "args": list(map(text, service.command)),
        "workingDir": environment.workdir or "",
        "env": env + [{"name": name, "value": text(value)} for name, value in environment.env.items()],
        "resources": resources.merge(least, resources.of_task(environment, least)),
        "securityContext": _NO_RAW_SOCKETS | ids | {"readOnlyRootFilesystem": service.read_only},
        "terminationMessagePolicy": "File" if secrets else "FallbackToLogsOnError",
        "volumeMounts": [],
    }
    if not service.finishes:
        container["restartPolicy"] = "Always"
    if service.healthcheck:
        container["startupProbe"] = {
            "exec": {"command": list(map(text, service.health_command))},
            "periodSeconds": 1,
            "timeoutSeconds": math.ceil(min(service.healthcheck.timeout_seconds, 1e6)),
            "failureThreshold": _tries(service) + 1,
            "terminationGracePeriodSeconds": 1,
        }
    return container


def _tries(service: Service) -> int:
    """One a second, for as long as Docker would wait."""
    return math.ceil(min(service.healthcheck.start_period_seconds, 1e6)) if service.healthcheck else 0


def _mount(wanted: Mount, container: str) -> Object:
    """A separate grader gets fresh copies. The prefix keeps a manifest from naming a volume of ours."""
    own = f"{GRADER}-" if container == GRADER else ""
    name = f"task-{own}{wanted.volume}" if wanted.volume else own + paths.FILES_VOLUME
    found = mount(name, wanted.target, read_only=wanted.read_only)
    return found | ({"subPath": wanted.source} if wanted.source else {})


def _add_hosts(spec: Object, hosts: Mapping[str, str], containers: list[Object]) -> None:
    if not all(map(_HOST_ALIAS.fullmatch, hosts)):
        for container in containers:
            container["volumeMounts"].append(mount(paths.HOSTS_VOLUME, "/etc/hosts") | {"subPath": "hosts"})
    elif hosts:
        spec["hostAliases"] = [
            {"ip": address, "hostnames": [name for name in hosts if hosts[name] == address]}
            for address in dict.fromkeys(hosts.values())
        ]


def _add_runner(container: Object, capture: Object, plan: Plan) -> None:
    """Starts a runner beside the service's own process, for its collect hooks and artifacts."""
    name, folder = container["name"], f"{paths.SERVICES_DIR}/{container['name']}"
    container["volumeMounts"] += [
        mount(paths.SERVICE_RUNNER_VOLUME, paths.RUNNER_DIR, read_only=True),
        mount(name, folder, read_only=True),
    ]
    capture["volumeMounts"].append(mount(name, folder))
    command = paths.runner_command(f"{folder}/{paths.SERVICE_SOCKET}", deadline_seconds(plan))
    container["lifecycle"] = {"postStart": {"exec": {"command": [*command, "--beside"]}}}


def _seeder(container: Object, environment: Environment, number: int) -> Object:
    """Copies what the container's image has at its named volumes into them."""
    seeded = {
        _mount(each, container["name"])["name"]: each.target for each in environment.mounts if each.seeds
    }
    pairs = [
        path.replace("$", "$$")
        for name, target in seeded.items()
        for path in (target, f"{paths.VOLUMES_DIR}/{name}")
    ]
    return {
        "name": f"{names.VOLUMES_CONTAINER}-{number}",
        "image": container["image"],
        "imagePullPolicy": container["imagePullPolicy"],
        "command": [*paths.runner_command("-", 0), "--seed", *pairs],
        "workingDir": "/",
        "securityContext": _NO_RAW_SOCKETS | {"runAsUser": 0},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            mount(paths.SERVICE_RUNNER_VOLUME, paths.RUNNER_DIR, read_only=True),
            *(mount(name, f"{paths.VOLUMES_DIR}/{name}") for name in seeded),
        ],
    }


def _filler(volumes: list[str], variable: Object, settings: Settings, tenant: Tenant) -> Object:
    return our_container(settings, tenant, names.VOLUMES_CONTAINER) | {
        "command": ["python", "-m", "rollyard.sidecar.volumes"],
        "env": [variable, {"name": "TMPDIR", "value": paths.WORK_DIR}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            mount("work", paths.WORK_DIR),
            *(mount(name, f"{paths.VOLUMES_DIR}/{name}") for name in volumes),
        ],
    }
