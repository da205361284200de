"""What a task may reach while it is set up, while the agent runs, and while the tests run."""

import ipaddress
import re
from typing import TypeVar

from msgspec.structs import replace

from rollyard.formats.task import ANY_HOST, Environment, Network, Step, TaskManifest
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import steps
from rollyard.tasks.harbor.config import FILE, NetworkTable, TaskConfig

T = TypeVar("T", TaskManifest, Step)

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_NAME = re.compile(rf"(?:\*\.)?{_LABEL}(?:\.{_LABEL})*+")


def with_networks(manifest: TaskManifest, config: TaskConfig) -> TaskManifest:
    """Where the agent and the tests are both open or both closed, the pod is so, and needs no proxy.

    A compose file that gives `main` no network wins over task.toml, as it does in Harbor.
    """
    configs = [steps.config_of(config, step) for step in config.steps] or [config]
    phases = [
        (
            _first(each.agent, each.environment),
            _first(each.verifier, each.verifier.environment, each.environment),
        )
        for each in configs
    ]
    kinds = {tuple(network.hosts) for pair in phases for network in pair}
    main, grading = manifest.environment, manifest.verifier_environment
    public = main.network and kinds == {(ANY_HOST,)}
    proxied = main.network and not public and kinds != {()}
    table = next((each.verifier.environment for each in configs if each.verifier.separate), None)

    def placed(environment: Environment, *tables: NetworkTable | None) -> Environment:
        return replace(
            environment, network=public and environment.network, egress=_first(*tables) if proxied else None
        )

    def with_phases(part: T, agent: Network, tests: Network) -> T:
        return replace(
            part, agent=replace(part.agent, egress=agent), verifier=replace(part.verifier, egress=tests)
        )

    manifest = replace(
        manifest,
        environment=placed(main, config.environment),
        verifier_environment=grading and placed(grading, table, config.environment),
    )
    if not proxied:
        return manifest
    own = [with_phases(step, *pair) for step, pair in zip(manifest.steps, phases, strict=False)]
    return replace(with_phases(manifest, *phases[0]), steps=own)


def _first(*tables: NetworkTable | None) -> Network:
    table = next(each for each in tables if each and each.network_mode)
    if table.network_mode == "public":
        return Network(hosts=[ANY_HOST])
    return Network(hosts=list(dict.fromkeys(map(_host, table.allowed_hosts or []))))


def _host(entry: str) -> str:
    """As Harbor normalises it."""
    host = entry.strip().lower().rstrip(".")
    try:
        if "%" not in host and ("/" in host or ":" in host):
            return (ipaddress.ip_network(host) if "/" in host else ipaddress.IPv6Address(host)).compressed
    except ValueError:
        pass
    if len(host) > 255 or not _NAME.fullmatch(host):
        raise TaskError(
            f"{FILE}: allowed_hosts has {entry[:100]!r}: write a host name, *.SUFFIX, an address or a range, "
            "with no scheme, port or path"
        )
    return host
