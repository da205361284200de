"""Kubernetes Events and the matching log lines. An Event is a courtesy: losing one delays nothing."""

import asyncio
import logging
from collections.abc import Callable

from rollyard.api import names
from rollyard.kube.client import EVENTS, Kube, KubeError, Object
from rollyard.util.timestamps import timestamp

log = logging.getLogger(__name__)

_BACKLOG = 2000


class Events:
    """A bounded backlog of Events, which `send` posts in the background."""

    def __init__(self, kube: Kube, now: Callable[[], float]) -> None:
        self._kube, self._now = kube, now
        self._backlog: asyncio.Queue[Object] = asyncio.Queue(_BACKLOG)

    def log(self, kind: str, item: Object, reason: str, message: str) -> None:
        log.info(message, extra={"subject": _subject(kind, item), "reason": reason})

    def post(self, kind: str, item: Object, reason: str, message: str, *, warning: bool = False) -> None:
        """Logs and queues an Event about `item`, whose `kind` is such as "Rollout"."""
        namespace, name, uid = (item["metadata"][key] for key in ("namespace", "name", "uid"))
        self.log(kind, item, reason, message)
        if self._backlog.full():
            return
        now = timestamp(self._now())
        self._backlog.put_nowait(
            {
                "metadata": {"namespace": namespace, "generateName": f"{names.shorten(name, 50)}-"},
                "involvedObject": _subject(kind, item) | {"apiVersion": names.API_VERSION, "uid": uid},
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": message[:1000],
                "source": {"component": "rollyard"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
        )

    async def send(self) -> None:
        while True:
            event = await self._backlog.get()
            try:
                await self._kube.create(EVENTS, event["metadata"]["namespace"], event)
            except KubeError as error:
                log.debug("dropped an Event: %s", error)


def _subject(kind: str, item: Object) -> Object:
    return {"kind": kind, "namespace": item["metadata"]["namespace"], "name": item["metadata"]["name"]}
