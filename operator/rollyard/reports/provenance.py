"""What, besides the agent's skill, could explain a difference between two scores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from rollyard.formats.result import Provenance
from rollyard.ledger.slots import SlotResult
from rollyard.reports.results import RunResults
from rollyard.util.differences import changed_paths
from rollyard.util.text import counted, listed

# The fields of `Provenance` that belong to the whole run, by their names in result.json.
_FIELDS = {
    field.encode_name: field.name
    for field in msgspec.structs.fields(Provenance)
    if field.name not in ("task_digest", "image_id", "agent_digest")
}


def distinct_values(ended: Iterable[SlotResult]) -> dict[str, list[str]]:
    """What the rollouts recorded in each field of their provenance."""
    seen: dict[str, set[str]] = defaultdict(set)
    for each in ended:
        for name, attribute in _FIELDS.items():
            if value := getattr(each.result.provenance, attribute):
                seen[name].update(value if isinstance(value, list) else [str(value)])
    return {name: sorted(seen[name]) for name in _FIELDS if name in seen}


def differences(
    run: RunResults, agent: int, baseline: RunResults, other: int, tasks: set[str]
) -> Iterator[str]:
    """A sentence for each. A fact that only one side recorded is not a difference."""
    digests = {task.name: task.digest for task in baseline.plan.tasks if task.name in tasks}
    if edited := [task.name for task in run.plan.tasks if digests.get(task.name, task.digest) != task.digest]:
        yield f"taskDigest differs for {counted(len(edited), 'task')}: {listed(edited)}"

    now, before = run.of_agent(agent), baseline.of_agent(other)
    images, old_images = _images(run, now), _images(baseline, before)
    known = sorted(tasks & images.keys() & old_images.keys())
    if rebuilt := [task for task in known if images[task] != old_images[task]]:
        yield f"imageID differs for {counted(len(rebuilt), 'task')}: {listed(rebuilt)}"

    values, old_values = distinct_values(now), distinct_values(before)
    for name, value in values.items():
        if old_values.get(name, value) != value:
            yield f"{name} differs: {listed(value)}, against {listed(old_values[name])} in the baseline"

    spec, old_spec = run.plan.agents[agent].spec, baseline.plan.agents[other].spec
    if spec and old_spec and (paths := list(changed_paths(spec, old_spec))):
        yield f"the agent's spec differs in {listed(paths)}"

    template, old_template = run.plan.template, baseline.plan.template
    if template and old_template and (paths := list(changed_paths(template, old_template))):
        yield f"the template differs in {listed(paths)}"

    pinned, old_pinned = (msgspec.to_builtins(each.plan.pinned) for each in (run, baseline))
    if pinned and old_pinned and (paths := list(changed_paths(pinned, old_pinned))):
        yield f"the chart's settings differ in {listed(paths)}"


def _images(run: RunResults, ended: Iterable[SlotResult]) -> dict[str, set[str]]:
    """By digest alone, so that the same image from a mirror is the same."""
    images: dict[str, set[str]] = defaultdict(set)
    for each in ended:
        if image := each.result.provenance.image_id:
            images[run.plan.tasks[each.slot.task].name].add(image.rpartition("@")[2])
    return images
