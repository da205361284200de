"""CustomResourceDefinitions, generated from the models."""

from typing import Any, NamedTuple

import yaml

from rollyard.api.agent import AgentSpec
from rollyard.api.base import ApiModel
from rollyard.api.benchmark import BenchmarkSpec, BenchmarkStatus
from rollyard.api.names import GROUP, VERSION
from rollyard.api.rollout import RolloutSpec, RolloutStatus

Schema = dict[str, Any]


class Column(NamedTuple):
    """One of `kubectl get`'s."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


class Resource(NamedTuple):
    """What one CustomResourceDefinition is made from."""

    kind: str
    short_name: str
    description: str
    spec: type[ApiModel]
    status: type[ApiModel] | None
    columns: tuple[Column, ...]

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


RESOURCES = (
    Resource(
        "AgentSpec",
        "rya",
        "An AgentSpec names an agent and its model, for Rollouts and Benchmarks to refer to.",
        AgentSpec,
        None,
        (
            Column("Preset", ".spec.preset"),
            Column("Model", ".spec.model.name"),
            Column("Capture", ".spec.capture.mode"),
        ),
    ),
    Resource(
        "Rollout",
        "rly",
        "A Rollout runs one agent on one task in a sandbox pod, grades it and stores the trajectory.",
        RolloutSpec,
        RolloutStatus,
        (
            Column("Phase", ".status.phase"),
            Column("Outcome", ".status.outcome"),
            Column("Reward", ".status.reward", "number"),
            Column("Agent", ".status.agent"),
            Column("Attempt", ".status.attempt", "integer", wide=True),
            Column("Message", ".status.message", wide=True),
        ),
    ),
    Resource(
        "Benchmark",
        "ryb",
        "A Benchmark runs agents on a dataset's tasks, several times each, and scores them.",
        BenchmarkSpec,
        BenchmarkStatus,
        (
            Column("Phase", ".status.phase"),
            Column("Done", ".status.done", "integer"),
            Column("Total", ".status.total", "integer"),
            Column("Agent", ".status.scores[0].agent"),
            Column("Mean", ".status.scores[0].meanReward", "number"),
            Column("Active", ".status.active", "integer", wide=True),
            Column("Message", ".status.message", wide=True),
        ),
    ),
)


def structural(model: type[ApiModel]) -> Schema:
    """A model's JSON schema, in the subset that the API server accepts."""
    schema = model.model_json_schema()
    return _convert(schema, schema.pop("$defs", {}))


def _convert(node: Schema, definitions: dict[str, Schema]) -> Schema:
    node = dict(node)
    if "anyOf" in node:
        (only,) = (option for option in node.pop("anyOf") if option.get("type") != "null")
        return _convert(only | node, definitions)
    if "$ref" in node:
        return _convert(definitions[node.pop("$ref").rpartition("/")[2]] | node, definitions)
    node.pop("title", None)
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if flag in node:  # a number in today's JSON Schema, and a flag on the bound in Kubernetes'
            node[bound], node[flag] = node[flag], True
    if node.get("default", ...) is None:
        del node["default"]
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "properties" in node:
        node["properties"] = {
            name: _convert(field, definitions) for name, field in node["properties"].items()
        }
    if "items" in node:
        node["items"] = _convert(node["items"], definitions)
    values = node.pop("additionalProperties", False)
    if values is True:
        node["x-kubernetes-preserve-unknown-fields"] = True
    elif values:
        node["additionalProperties"] = _convert(values, definitions)
    return node


def definition(resource: Resource) -> Schema:
    """The resource's CustomResourceDefinition."""
    properties: Schema = {
        "apiVersion": {"type": "string", "description": f"{GROUP}/{VERSION}"},
        "kind": {"type": "string", "description": resource.kind},
        "metadata": {"type": "object"},
        "spec": structural(resource.spec),
    }
    columns = (*resource.columns, Column("Age", ".metadata.creationTimestamp", "date"))
    version: Schema = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [
            {"name": column.name, "type": column.type, "jsonPath": column.path, "priority": int(column.wide)}
            for column in columns
        ],
    }
    if resource.status:
        # kstatus (Flux, helm --wait) takes an empty status for a ready one.
        properties["status"] = structural(resource.status) | {"default": {"observedGeneration": -1}}
        version["subresources"] = {"status": {}}
    root = {"type": "object", "description": resource.description, "required": ["spec"]}
    version["schema"] = {"openAPIV3Schema": root | {"properties": properties}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{resource.plural}.{GROUP}",
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": resource.kind,
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "shortNames": [resource.short_name],
                "categories": ["rollyard"],
            },
            "versions": [version],
        },
    }


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def manifests() -> dict[str, str]:
    """File name to YAML."""
    header = "---\n# Generated from operator/rollyard/api by `make generate`.\n"
    return {
        f"{resource.plural}.yaml": header
        + yaml.dump(definition(resource), Dumper=_Dumper, sort_keys=False, width=110)
        for resource in RESOURCES
    }
