"""Leader election by Lease.

The `kubernetes` package's elector never hands its Lease back, which would stall every upgrade for the
Lease's whole duration. As in client-go, expiry is judged by our own clock, from when we last saw a change.
"""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime

from rollyard.controller.runtime.queue import loop_time
from rollyard.kube.client import LEASES, Kube, KubeError, Object
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry

log = logging.getLogger(__name__)

DURATION = 20
_RENEW_EVERY = 5
_GIVE_UP_AFTER = 17
_RETRY_EVERY = 1


class Lease:
    """One replica's claim to lead."""

    def __init__(self, kube: Kube, namespace: str, name: str, identity: str) -> None:
        self._kube, self._namespace, self._name, self._identity = kube, namespace, name, identity
        self._lease: Object = {}
        self._changed_at = loop_time()

    async def acquire(self) -> None:
        """Returns once this replica leads."""
        announced = False
        while True:
            try:
                if await self._take():
                    log.info("leading as %s", self._identity)
                    return
                if not announced:
                    log.info("standing by while %s leads", self._holder)
                    announced = True
            except KubeError as error:
                log.log(
                    logging.DEBUG if error.status == 409 else logging.WARNING,
                    "cannot take the Lease: %s",
                    error,
                )
            await asyncio.sleep(_RETRY_EVERY)

    async def hold(self) -> None:
        """Keeps renewing. Raises once the Lease may be someone else's, before they could begin to act."""
        while True:
            try:
                async with asyncio.timeout(self._changed_at + _GIVE_UP_AFTER - loop_time()):
                    await asyncio.sleep(_RENEW_EVERY)
                    await self._renew()
            except TimeoutError:
                raise RollyardError(
                    f"could not renew the Lease for {_GIVE_UP_AFTER}s, so another replica may lead"
                ) from None

    async def release(self) -> None:
        """Hands the Lease back, if it is still ours."""
        with contextlib.suppress(KubeError):
            await self._read()
            if self._holder == self._identity:
                await self._write({"holderIdentity": None})

    @property
    def _holder(self) -> str | None:
        holder: str | None = self._lease.get("spec", {}).get("holderIdentity")
        return holder

    async def _renew(self) -> None:
        kept = await retry(
            self._take,
            when=lambda error: isinstance(error, KubeError),
            seconds=DURATION,
            longest_pause=_RETRY_EVERY,
            announce=lambda error, _: log.warning("cannot renew the Lease: %s", error),
        )
        if not kept:
            raise RollyardError(f"{self._holder} took the Lease")

    async def _take(self) -> bool:
        await self._read()
        ours = self._holder == self._identity
        if self._holder and not ours and loop_time() - self._changed_at < DURATION:
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Object = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        await self._write(spec if ours else spec | {"acquireTime": now})
        return True

    async def _read(self) -> None:
        lease = await self._kube.get(LEASES, self._namespace, self._name) or {}
        if lease.get("spec") != self._lease.get("spec"):
            self._changed_at = loop_time()
        self._lease = lease

    async def _write(self, spec: Object) -> None:
        asked_at = loop_time()
        if self._lease:
            body = {"metadata": {"resourceVersion": self._lease["metadata"]["resourceVersion"]}, "spec": spec}
            self._lease = await self._kube.patch(LEASES, self._namespace, self._name, body)
        else:
            body = {"metadata": {"name": self._name}, "spec": spec}
            self._lease = await self._kube.create(LEASES, self._namespace, body)
        self._changed_at = asked_at
