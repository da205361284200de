"""What a compose file may ask for and a pod cannot give, each with the reason."""

import difflib
from collections.abc import Iterator

from rollyard.tasks.compose.document import ComposeFile
from rollyard.tasks.compose.schema import MAIN, BuildSection, ServiceSection
from rollyard.tasks.errors import TaskError, Unsupported

# Pod Security's `baseline` allows these, and Docker grants them unasked, so `cap_add` need not act on them.
_GRANTED = frozenset(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"}
    | {"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
)
_HOST = "an unprivileged pod gets nothing of its host"
_SHARED = "a pod's containers share their network, and nothing else"
_IMPOSSIBLE = {
    **dict.fromkeys(("devices", "device_cgroup_rules", "cgroup", "cgroup_parent", "runtime"), _HOST),
    **dict.fromkeys(
        ("userns_mode", "uts", "external_links", "use_api_socket", "sysctls", "group_add"), _HOST
    ),
    **dict.fromkeys(("pid", "mac_address", "dns", "dns_search", "dns_opt"), _SHARED),
    **dict.fromkeys(("include", "extends"), "only one compose file is read: copy the other's content here"),
    **dict.fromkeys(("post_start", "provider", "models"), "it needs Compose itself"),
    "volumes_from": "a pod has only named volumes: list them under `volumes`",
    "gpus": "GPUs come from task.toml, and go to main",
}
# They change nothing that a task can see, or only loosen what a pod keeps tight.
_WITHOUT_EFFECT = frozenset(
    {"version", "name", "labels", "annotations", "logging", "init", "pull_policy", "platform", "attach"}
    | {"stop_signal", "stop_grace_period", "pre_stop", "develop", "tty", "stdin_open", "cpu_shares"}
    | {"mem_reservation", "memswap_limit", "mem_swappiness", "oom_score_adj", "domainname", "profiles"}
)
_IGNORED = frozenset(
    {"ulimits", "cap_drop", "pids_limit", "cpuset", "cpu_count", "cpu_period", "cpu_quota", "blkio_config"}
    | {"oom_kill_disable", "storage_opt"}
)


def refused(service: str, key: str, why: str) -> Unsupported:
    """The error for one key of one service."""
    place = ".".join(filter(None, ["services" if service else "", service, key]))
    return Unsupported({"compose": f"{place}: {why}"})


def check(file: ComposeFile) -> list[str]:
    """Raises for the first key that cannot be honoured. Returns a warning for each that is ignored."""
    warnings = []
    for service, key in file.unread:
        where = f"services.{service}.{key}" if service else key
        if key in _IMPOSSIBLE:
            raise refused(service, key, _IMPOSSIBLE[key])
        if key in _IGNORED:
            warnings.append(f"{file.path}: {where} is ignored, since a pod has no such setting")
        elif key not in _WITHOUT_EFFECT:
            known = (ServiceSection if service else type(file.document)).__struct_fields__
            nearest = difflib.get_close_matches(key[:100], known, n=1, cutoff=0)[0]
            raise TaskError(f"{file.path}: unknown key {where[:200]}; the nearest known key is {nearest}")
    for name, service_section in file.services.items():
        for key, why in _impossible(name, service_section):
            raise refused(name, key, why)
    return warnings


def _impossible(name: str, service: ServiceSection) -> Iterator[tuple[str, str]]:
    if service.privileged:
        yield "privileged", "the pod runs at Pod Security `baseline`"
    if extra := sorted({each.upper().removeprefix("CAP_") for each in service.cap_add} - _GRANTED):
        yield "cap_add", f"Pod Security `baseline` does not allow {', '.join(extra)}"
    if loosened := [each for each in service.security_opt if not each.startswith("no-new-privileges")]:
        yield "security_opt", f"Pod Security `baseline` does not allow {loosened[0]}"
    if service.scale != 1 or service.deploy.replicas != 1:
        yield "deploy.replicas", "copies of a service would share their ports"
    if service.deploy.resources.reservations.devices:
        yield "deploy.resources.reservations.devices", _IMPOSSIBLE["gpus"]
    if service.read_only and name == MAIN:
        yield "read_only", "the tests are written into the sandbox"
    if isinstance(service.build, BuildSection):
        for key in ("additional_contexts", "secrets", "ssh"):
            if getattr(service.build, key):
                yield f"build.{key}", "an image is built from one folder of the task, and nothing else"
