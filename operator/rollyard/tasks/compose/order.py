"""The order in which services start. A pod starts them one at a time, and `main` last."""

import graphlib
from collections.abc import Collection

from rollyard.tasks.compose.document import ComposeFile
from rollyard.tasks.compose.refusals import refused
from rollyard.tasks.compose.schema import MAIN
from rollyard.tasks.errors import TaskError

_FINISHED, _HEALTHY = "service_completed_successfully", "service_healthy"


def finishing(file: ComposeFile) -> set[str]:
    """The services whose end another waits for."""
    waits = (pair for service in file.services.values() for pair in service.dependencies.items())
    return {name for name, dependency in waits if dependency.condition == _FINISHED}


def start_order(file: ComposeFile, checked: Collection[str]) -> list[str]:
    """`checked` are the services that have a health check.

    Compose starts unrelated services at once, so one may rely on another without saying so. Hence those that
    hold nothing up go first.
    """
    slow = finishing(file) | set(checked)
    sorter = graphlib.TopologicalSorter({name: _needs(file, name, checked) for name in file.services})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise TaskError(f"{file.path}: depends_on goes in a circle: {', '.join(error.args[1])}") from error
    order, ready, places = [], set(), list(file.services)
    while sorter.is_active():
        ready |= set(sorter.get_ready())
        name = min(ready, key=lambda each: (each in slow, each in finishing(file), places.index(each)))
        ready.remove(name)
        sorter.done(name)
        order.append(name)
    return [name for name in order if name != MAIN]


def _needs(file: ComposeFile, name: str, checked: Collection[str]) -> list[str]:
    needs = []
    for other, dependency in file.services[name].dependencies.items():
        if other not in file.services:
            if dependency.required:
                raise TaskError(f"{file.path}: {name} depends on {other}, which is missing or has a profile")
            continue
        if other == MAIN and (
            dependency.condition != "service_started" or name in {*checked, *finishing(file)}
        ):
            raise refused(name, "depends_on", "it waits for main, which a pod starts after every service")
        if dependency.condition == _HEALTHY and other not in checked:
            why = f"{name} waits for its health, and a pod runs no image's HEALTHCHECK: write it here"
            raise refused(other, "healthcheck", why)
        needs.append(other)
    return needs
