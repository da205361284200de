"""The one place that writes a status."""

from typing import Any

from rollyard.api.base import StatusModel
from rollyard.attempts.result import MAX_MESSAGE
from rollyard.controller.runtime.context import Context
from rollyard.kube.client import Kind, Object
from rollyard.util.timestamps import timestamp


def conditions(item: Object, holds: str | None, reason: str, message: str, now: float) -> list[Object]:
    """kstatus's conditions. With none that `holds`, there is no Ready=False either: it means in progress."""
    earlier = {(old["type"], old["status"]): old for old in item["status"].get("conditions", ())}
    states = {"Ready": "False"} | {holds: "True"} if holds else {"Reconciling": "False"}
    return [
        {
            "type": kind,
            "status": state,
            "reason": reason,
            "message": message,
            "lastTransitionTime": earlier.get((kind, state), {}).get("lastTransitionTime", timestamp(now)),
            "observedGeneration": item["metadata"]["generation"],
        }
        for kind, state in states.items()
    ]


def reason_of(item: Object) -> str | None:
    """The reason that the last write gave."""
    return next((str(condition["reason"]) for condition in item["status"].get("conditions", ())), None)


async def write_status(
    context: Context, kind: Kind, item: Object, status: StatusModel, reason: str, *, stalled: bool = False
) -> Object:
    """Replaces the status, unless nothing changed, and returns the object as it now stands.

    The conditions follow `status.phase`; `stalled` marks an object that has not ended but needs a person.
    The write fails with a 409 if the object changed since `item` was read, which the queue retries.
    """
    body: dict[str, Any] = status.dump()
    message = body["message"] = body.get("message", "")[:MAX_MESSAGE]
    holds = {"Succeeded": "Ready", "Failed": "Stalled", "Cancelled": "Stalled", "Suspended": None}.get(
        body["phase"], "Stalled" if stalled else "Reconciling"
    )
    metadata = item["metadata"]
    body["conditions"] = conditions(item, holds, reason, message, context.now())
    body["observedGeneration"] = metadata["generation"]
    if body == item["status"]:
        return item
    patch = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": metadata["resourceVersion"]},
        {"op": "add", "path": "/status", "value": body},
    ]
    path = kind.path(metadata["namespace"], metadata["name"]) + "/status"
    written = await context.kube.request("PATCH", path, patch, content_type="application/json-patch+json")
    context.cache.put(kind, written)
    return written
