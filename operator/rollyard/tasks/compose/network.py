"""A compose file's networks and names, on the one network that a pod's containers share."""

import ipaddress
import re
from collections.abc import Iterator, Mapping

from rollyard.formats import pod
from rollyard.tasks.compose.builds import ImageSource
from rollyard.tasks.compose.document import ComposeFile
from rollyard.tasks.compose.refusals import refused
from rollyard.tasks.compose.schema import MAIN, Declared
from rollyard.tasks.errors import TaskError

_NO_NETWORK = "none"
_PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(\w+))?")
_HOST_NAME = re.compile(r"[A-Za-z0-9_][\w.-]{0,252}", re.ASCII)


def is_offline(file: ComposeFile) -> bool:
    """Whether `main` has no way out. Raises Unsupported where a pod would join what the file keeps apart."""
    networks = {name: _networks(file, name) for name in file.services}

    def leads_out(name: str) -> bool:
        inner = {key for key, each in file.document.networks.items() if each and each.internal}
        return bool(networks[name] - inner)

    for name in file.services.keys() - {MAIN}:
        if networks[name].isdisjoint(networks[MAIN]):
            raise refused(
                name, "networks", "main must not reach it, and a pod's containers share one network"
            )
        if leads_out(name) and not leads_out(MAIN):
            raise refused(
                name, "networks", "it has a way out that main lacks, and they would share one network"
            )
    return not leads_out(MAIN)


def host_names(file: ComposeFile) -> dict[str, str]:
    """Each name that the file gives to a container or an address. A `main` that is alone needs none."""
    hosts: dict[str, str] = {}
    for name, service in file.services.items():
        aliases = [alias for each in service.attachments.values() for alias in each.aliases]
        links = [link.partition(":")[2] for link in service.links]
        own = [name] if len(file.services) > 1 else []
        names = filter(None, [*own, service.hostname, service.container_name, *aliases, *links])
        hosts |= dict.fromkeys(names, pod.PROXY_HOST)
    for name, service in file.services.items():
        hosts |= _extra_hosts(file, name, service.extra_hosts)
    if odd := next((name for name in hosts if not _HOST_NAME.fullmatch(name)), None):
        raise TaskError(f"{file.path}: {odd[:100]!r} is not a host name")
    return {name.lower(): address for name, address in hosts.items()}


def check_ports(file: ComposeFile, sources: Mapping[str, ImageSource]) -> None:
    """Refuses two containers that say that they listen on one port."""
    taken: dict[str, list[tuple[range, str]]] = {
        "tcp": [(range(port, port + 1), "the pod's own proxy") for port in (pod.PROXY_PORT, pod.GATE_PORT)]
    }
    for name in file.services:
        for ports, protocol in list(_ports(file, name, sources[name]))[:100]:
            for others, owner in taken.get(protocol, ()):
                if owner != name and (first := max(ports.start, others.start)) < min(ports.stop, others.stop):
                    why = f"{owner} listens on {first} too, and a pod's containers share their ports"
                    raise refused(name, "ports", why)
            taken.setdefault(protocol, []).append((ports, name))


def _networks(file: ComposeFile, name: str, depth: int = 0) -> set[str]:
    service = file.services[name]
    kind, _, other = (service.network_mode or "").partition(":")
    if kind == "service" and other in file.services and depth < len(file.services):
        return _networks(file, other, depth + 1)
    if kind == _NO_NETWORK:
        return set()
    if kind not in ("", "bridge", "default"):
        raise refused(name, "network_mode", f"an unprivileged pod has only its own network, not {kind[:40]}")
    for network, attachment in service.attachments.items():
        if attachment.ipv4_address or attachment.ipv6_address:
            raise refused(name, "networks", "the cluster gives a pod its one address")
        if network not in file.document.networks and network != "default":
            raise TaskError(f"{file.path}: services.{name}.networks names {network}, which is not declared")
        if (file.document.networks.get(network) or Declared()).external:
            raise refused(name, "networks", f"{network} is external, and a pod has only its own network")
    return set(service.attachments)


def _extra_hosts(file: ComposeFile, name: str, given: list[str] | dict[str, str]) -> dict[str, str]:
    lines = [f"{host}={address}" for host, address in given.items()] if isinstance(given, dict) else given
    hosts = {}
    for line in lines:
        host, _, address = line.partition("=" if "=" in line else ":")
        if address == "host-gateway":
            raise refused(name, "extra_hosts", "a pod does not reach its host")
        try:
            hosts[host] = str(ipaddress.ip_address(address.strip("[]").partition("%")[0]))
        except ValueError:
            raise TaskError(
                f"{file.path}: services.{name}.extra_hosts: {line[:100]!r} is not NAME=IP"
            ) from None
    return hosts


def _ports(file: ComposeFile, name: str, source: ImageSource) -> Iterator[tuple[range, str]]:
    """The ports inside the container. EXPOSE counts only where the file names none, and not for `main`."""
    service = file.services[name]
    named = [
        each.rpartition(":")[2] if isinstance(each, str) else f"{each.target}/{each.protocol}"
        for each in service.ports
    ]
    named += service.expose
    if not named and source.build and name != MAIN and not (service.command or service.entrypoint):
        exposing = (each for each in source.build.dockerfile.last_stage() if each.keyword == "EXPOSE")
        named = [word or "" for each in exposing for word in each.arguments()]
    for match in filter(None, map(_PORTS.fullmatch, named)):
        yield range(int(match[1]), int(match[2] or match[1]) + 1), (match[3] or "tcp").lower()
