"""Whether a rollout's pod can look up names and reach the store."""

import asyncio
import re
from pathlib import Path

from rollyard.formats.diagnosis import Diagnosis
from rollyard.storage.store import Store, StoreError, StoreRefused

_NAME = "kubernetes.default.svc"
_DNS_SECONDS = 8  # the resolver asks again after 5
_STORE_SECONDS = 10


async def check_dns(settings: Path = Path("/etc/resolv.conf")) -> Diagnosis:
    """Looks up a name that every cluster has."""
    try:
        await asyncio.wait_for(asyncio.get_running_loop().getaddrinfo(_NAME, 443), _DNS_SECONDS)
    except OSError as error:
        servers = ", ".join(re.findall(r"(?m)^nameserver\s+(\S+)", settings.read_text()))
        return Diagnosis(
            "DNS",
            "failed",
            f"a rollout's pod cannot look up {_NAME} at {servers}: {error.strerror or 'no answer'}",
            "add that server's pods, or its address as an ipBlock, to the chart's networkPolicy.dns",
        )
    return Diagnosis("DNS", "ok", "a rollout's pod can look up names")


async def check_store(store: Store, uri: str) -> Diagnosis:
    """Asks for an object that the sidecar will need."""
    name = "store from a pod"
    try:
        await asyncio.wait_for(store.exists(uri), _STORE_SECONDS)
    except StoreRefused as error:
        return Diagnosis(name, "failed", str(error), "correct the namespace's store Secret or store.options")
    except (StoreError, TimeoutError) as error:
        fix = "if DNS works, list the store's address in the chart's networkPolicy.extraEgress"
        return Diagnosis(name, "failed", str(error) or f"no answer in {_STORE_SECONDS}s", fix)
    return Diagnosis(name, "ok", "a rollout's pod can read it")
