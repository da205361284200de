"""What, besides the agent's skill, could explain a difference between two scores."""

from collections.abc import Iterator

import msgspec

from rollyard.reports.results import RunResults
from rollyard.util.differences import changed_paths
from rollyard.util.text import counted, listed


def differences(
    run: RunResults, agent: int, baseline: RunResults, other: int, tasks: set[str]
) -> Iterator[str]:
    """A sentence for each. A fact that only one side recorded is not a difference."""
    digests = {task.name: task.digest for task in baseline.plan.tasks if task.name in tasks}
    if edited := [task.name for task in run.plan.tasks if digests.get(task.name, task.digest) != task.digest]:
        yield f"taskDigest differs for {counted(len(edited), 'task')}: {listed(edited)}"

    now, before = run.tally.agents[agent], baseline.tally.agents[other]
    images, old_images = now.images, before.images
    known = sorted(tasks & images.keys() & old_images.keys())
    if rebuilt := [task for task in known if images[task] != old_images[task]]:
        yield f"imageID differs for {counted(len(rebuilt), 'task')}: {listed(rebuilt)}"

    values, old_values = now.provenance, before.provenance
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
