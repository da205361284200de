"""A result.json and the resources behind it, as the operator wrote them in format 1 for the examples."""

from pathlib import Path

import pytest
import yaml

from rollyard.api import crds
from rollyard.formats import codec
from rollyard.formats.result import Result

V1 = Path(__file__).parent / "v1" / "rollout"


def test_a_result_still_reads():
    result = codec.decode((V1 / "result.json").read_bytes(), Result, "result.json")
    assert (result.name, result.agent, result.outcome, result.reward) == (
        "fizzbuzz",
        "opencode-demo",
        "Completed",
        1,
    )
    assert (result.usage.calls, result.attempts[0].outcome) == (4, "Completed")
    assert result.provenance.image_id.startswith("sha256:")
    assert result.provenance.served_model == "scripted-model"


@pytest.mark.parametrize("resource", crds.RESOURCES, ids=lambda resource: resource.kind)
def test_a_stored_resource_reads_whole(resource):
    (stored,) = (
        each
        for each in yaml.safe_load_all((V1 / "resources.yaml").read_text())
        if each["kind"] == resource.kind
    )
    for part in stored.keys() & {"spec", "status"}:
        read = getattr(resource, part).model_validate(stored[part])
        assert read.model_dump(mode="json", exclude_unset=True) == stored[part]
