from pathlib import Path

import pytest

from rollyard.api import crds
from rollyard.api.agent import Limits

ROOT = Path(__file__).parents[3]


def test_the_committed_crds_match_the_models():
    committed = {path.name: path.read_text() for path in (ROOT / "crds").glob("*s.yaml")}
    assert committed == crds.manifests(), "run `make generate`"


def fields(schema, path=""):
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field.get("items", field), f"{path}.{name}")


@pytest.mark.parametrize("resource", crds.RESOURCES, ids=lambda resource: resource.kind)
def test_kubectl_explain_has_words_for_every_field(resource):
    schema = crds.definition(resource)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert [path for path, field in fields(schema) if not field.get("description")] == [".metadata"]


def test_an_exclusive_bound_is_spelled_as_the_api_server_needs():
    cost = crds.structural(Limits)["properties"]["maxCost"]
    assert (cost["minimum"], cost["exclusiveMinimum"]) == (0, True)
