"""What a Benchmark owns, above all the Rollouts that fill its slots."""

from rollyard.api import names
from rollyard.api.benchmark import Template, rollout_name
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.controller.runtime.context import Context
from rollyard.formats import codec
from rollyard.formats.benchmark import BenchmarkPlan, Slot
from rollyard.kube.client import ROLLOUTS, Kind, KubeError, Object
from rollyard.storage import layout
from rollyard.util.concurrency import for_each


def owner_reference(name: str, uid: str) -> Object:
    """Marks an object as this Benchmark's."""
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Benchmark",
        "name": name,
        "uid": uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def owned(context: Context, kind: Kind, namespace: str, name: str, uid: str) -> list[Object]:
    """The Benchmark's objects of one kind, without what an earlier Benchmark of the same name left behind."""
    return [
        item
        for item in context.cache.owned(kind, namespace, ("Benchmark", name))
        if any(owner["uid"] == uid for owner in item["metadata"]["ownerReferences"])
    ]


def slot_name(child: Object) -> str:
    """The slot that a Rollout fills."""
    return str(child["metadata"].get("annotations", {}).get(names.SLOT_ANNOTATION, ""))


def has_ended(child: Object) -> bool:
    """Whether a Rollout has its verdict."""
    return child["status"].get("phase") in TERMINAL_PHASES


async def cancel_rollouts(context: Context, benchmark: Object) -> None:
    """Cancels what is running. It needs neither the plan nor the store, so no outage keeps agents going."""
    namespace, name, uid = (benchmark["metadata"][key] for key in ("namespace", "name", "uid"))

    async def cancel(child: Object) -> None:
        change = {"spec": {"cancel": True}}
        try:
            patched = await context.kube.patch(ROLLOUTS, namespace, child["metadata"]["name"], change)
        except KubeError as error:
            if error.status != 404:
                raise
        else:
            context.cache.put(ROLLOUTS, patched)

    children = owned(context, ROLLOUTS, namespace, name, uid)
    await for_each(cancel, (c for c in children if not has_ended(c) and not c["spec"].get("cancel")))


def build_rollout(plan: BenchmarkPlan, template: Template | None, slot: Slot) -> Object:
    """The Rollout of one slot. Everything that could change under a run comes from the plan."""
    given = template.dump() if template else {}
    metadata = given.get("metadata", {})
    agent, task = plan.agents[slot.agent], plan.tasks[slot.task]
    dataset = {"uri": plan.dataset, "name": task.name, "digest": task.digest}
    images = {"image": task.image, "verifierImage": task.verifier_image, "serviceImages": task.service_images}
    annotations = {names.SLOT_ANNOTATION: slot.name, names.AGENT_ANNOTATION: agent.name}
    if plan.pinned is not None:
        annotations[names.PINNED_ANNOTATION] = codec.encode(plan.pinned).decode()
    spec = given.get("spec", {})
    if plan.regrade_of:
        source = layout.slot_folder(plan.regrade_of, plan.regraded_slots[plan.position(slot)])
        spec = spec | {"regrade": {"source": source}}
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Rollout",
        "metadata": {
            "name": rollout_name(plan.name, plan.uid, slot),
            "namespace": plan.namespace,
            "labels": metadata.get("labels", {}) | {names.BENCHMARK_LABEL: names.shorten(plan.name)},
            "annotations": metadata.get("annotations", {}) | annotations,
            "ownerReferences": [owner_reference(plan.name, plan.uid)],
        },
        "spec": spec
        | {"agent": agent.spec, "task": {"dataset": dataset | {k: v for k, v in images.items() if v}}},
    }
