"""Runs the control that an attempt's verdict waits for: its task and grading, with `oracle` or `nop`.

A control is a Rollout of its own, so it is scheduled, retried and committed like any other. Its result stays
in the store, where the other Rollouts of a Benchmark that have the same task find it. It is not shared
further, since whether tests work can change with the day, as when they install from a mirror.
"""

import hashlib
import itertools

from rollyard.api import names
from rollyard.api.rollout import RUN_OPTIONS, TERMINAL_PHASES
from rollyard.attempts.controls import Control
from rollyard.controller.rollout.view import RolloutView
from rollyard.controller.runtime.context import Context, Key
from rollyard.formats.outcomes import Outcome
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.kube.client import ROLLOUTS, Object
from rollyard.ledger.slots import control_folder
from rollyard.storage import layout
from rollyard.storage.store import Store


def _folder_of(rollout: RolloutView) -> str:
    """Where its control's files go. One with a Secret is not shared: a judge can go down at any time."""
    has_secret = any("secretKeyRef" in each for each in rollout.spec.get("variables", ()))
    shared = rollout.shares_folder and not has_secret
    return control_folder(rollout.artifacts, rollout.status.task_digest, in_benchmark=shared)


async def load(store: Store, rollout: RolloutView) -> tuple[str, Control | None]:
    """Its control's folder, and how that control ended, if it has.

    One that was cancelled, as when those that first waited for it were, shows nothing. Another follows it.
    """
    first = folder = _folder_of(rollout)
    numbers = itertools.count(2)
    while result := await store.load(layout.Artifacts(folder).result, Result):
        if result.outcome != Outcome.CANCELLED:
            report = await store.load(layout.Artifacts(folder).report(result.attempt), Report)
            return folder, Control(result.outcome, result.message, report)
        folder = f"{first}-{next(numbers)}"
    return folder, None


def build_control(rollout: RolloutView, agent: str, folder: str) -> Object:
    """The control's manifest. The agent's time limit is left out, since it was not set for a solution."""
    metadata = rollout.item["metadata"]
    spec = {key: rollout.spec[key] for key in (*RUN_OPTIONS, "task") if key in rollout.spec and key != "tags"}
    spec["timeouts"] = {key: value for key, value in spec.get("timeouts", {}).items() if key != "agent"}
    if dataset := spec["task"].get("dataset"):
        spec["task"] = {"dataset": dataset | {"digest": rollout.status.task_digest or dataset.get("digest")}}
    pinned = {
        key: value for key, value in metadata.get("annotations", {}).items() if key == names.PINNED_ANNOTATION
    }
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Rollout",
        "metadata": {
            "name": f"control-{hashlib.sha256(folder.encode()).hexdigest()[:16]}",
            "labels": {names.ROLE_LABEL: "control"},
            "annotations": pinned | {names.CONTROL_ANNOTATION: folder},
            "ownerReferences": [
                {"apiVersion": names.API_VERSION, "kind": "Rollout", "name": rollout.name, "uid": rollout.uid}
            ],
        },
        "spec": spec | {"agent": {"preset": agent}},
    }


async def request(context: Context, rollout: RolloutView, agent: str, folder: str) -> str:
    """Creates the control, or joins the Rollouts that own it and wait for it. Returns its name."""
    body = build_control(rollout, agent, folder)
    name, (reference,) = body["metadata"]["name"], body["metadata"]["ownerReferences"]
    if not (control := context.cache.get(ROLLOUTS, rollout.namespace, name)):
        await context.create(ROLLOUTS, rollout.namespace, body)
    elif reference not in (owners := control["metadata"].get("ownerReferences", [])):
        version = control["metadata"]["resourceVersion"]
        change = {"metadata": {"resourceVersion": version, "ownerReferences": [*owners, reference]}}
        context.cache.put(ROLLOUTS, await context.kube.patch(ROLLOUTS, rollout.namespace, name, change))
    return str(name)


def waiting_for(context: Context, control: Object) -> list[Key]:
    """The Rollouts that own a control and have not ended."""
    namespace = control["metadata"]["namespace"]
    owners = (
        context.cache.get(ROLLOUTS, namespace, each["name"])
        for each in control["metadata"].get("ownerReferences", ())
    )
    return [
        Key("Rollout", namespace, owner["metadata"]["name"])
        for owner in owners
        if owner and owner["status"].get("phase") not in TERMINAL_PHASES
    ]


async def dismiss(context: Context, control: Object) -> None:
    """Wakes those that wait for a control that has ended, and deletes it."""
    for key in waiting_for(context, control):
        context.queue.add(key)
    await context.delete(ROLLOUTS, control)
