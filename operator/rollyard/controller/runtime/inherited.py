"""What a Benchmark's Rollout takes from its Benchmark, beyond its own spec.

The chart's defaults are fixed when the Benchmark starts, so that one mean never mixes two sets of rules. The
model's endpoint is the opposite: it is looked up for each attempt, so that a run can follow its server.
"""

import functools

from pydantic import ValidationError

from rollyard.api import names
from rollyard.api.agent import AgentSpec
from rollyard.api.base import explain
from rollyard.api.benchmark import Endpoint
from rollyard.api.settings import PinnedSettings, Settings
from rollyard.controller.runtime.cache import Cache
from rollyard.kube.client import BENCHMARKS, Object
from rollyard.util.errors import RollyardError


def settings_for(rollout: Object, settings: Settings) -> Settings:
    """The operator's settings as they apply to this Rollout: with what its Benchmark pinned, if it has one.

    Whoever may create a Rollout may write the annotation, so it holds only what a spec could set as well.
    """
    text = rollout["metadata"].get("annotations", {}).get(names.PINNED_ANNOTATION)
    if text is None:
        return settings
    return settings.model_copy(update=_parse_pinned(text))


@functools.lru_cache(maxsize=64)
def _parse_pinned(text: str) -> dict[str, object]:
    try:
        return dict(PinnedSettings.model_validate_json(text))
    except ValidationError as error:
        raise RollyardError(
            f"the annotation {names.PINNED_ANNOTATION} is the operator's, and was changed: {explain(error)}"
        ) from error


def benchmark_of(cache: Cache, rollout: Object) -> Object | None:
    """The Benchmark that owns this Rollout, as it now stands."""
    metadata = rollout["metadata"]
    for owner in metadata.get("ownerReferences", ()):
        found = cache.get(BENCHMARKS, metadata["namespace"], owner["name"])
        if found and found["metadata"]["uid"] == owner["uid"]:
            return found
    return None


def with_endpoint(agent: AgentSpec, name: str, benchmark: Object | None) -> AgentSpec:
    """The agent called `name`, with its model where the Benchmark's `spec.endpoints` now puts it."""
    given = benchmark["spec"].get("endpoints", {}).get(name) if benchmark else None
    if not given or not agent.model:
        return agent
    moved = {field: value for field, value in Endpoint.model_validate(given) if value is not None}
    return agent.model_copy(update={"model": agent.model.model_copy(update=moved)})
