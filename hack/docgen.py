"""Rewrites the generated tables in docs/, each between `<!-- generated: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rollyard.api import crds
from rollyard.formats.outcomes import RULES

DOCS = Path(__file__).parents[1] / "docs"
_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
# Listed on a page of their own, Kubernetes's own, or open-ended.
_NOT_EXPANDED = ("agent", "conditions", "pod.tolerations", "agents[].spec", "template.spec", "model.sampling")


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _type(field: dict[str, Any]) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    return "map" if field["type"] == "object" else "list" if field["type"] == "array" else str(field["type"])


def _fields(schema: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for name, field in schema["properties"].items():
        path, inner = prefix + name, field.get("items", field)
        notes = [", required"] * (name in schema.get("required", ()))
        if field.get("default", "") != "" and "properties" not in field:
            default = field["default"]
            notes.append(f", default `{str(default).lower() if isinstance(default, bool) else default}`")
        yield [
            f"`{path}`",
            ("object" if "properties" in field else _type(field)) + "".join(notes),
            field["description"],
        ]
        if "properties" in inner and path not in _NOT_EXPANDED:
            yield from _fields(inner, path + ("[]." if "items" in field else "."))


def block(name: str) -> str:
    """`outcomes`, or a part of a resource, such as `Rollout.spec`."""
    if name == "outcomes":
        rows = ([outcome, r.meaning, r.cause, r.graded, r.retry, r.advice] for outcome, r in RULES.items())
        return _table(["Outcome", "Meaning", "Cause", "Graded", "Retried", "What to do"], rows)
    kind, part = name.split(".")
    resource = next(each for each in crds.RESOURCES if each.kind == kind)
    return _table(["Field", "Type", "Meaning"], _fields(crds.structural(getattr(resource, part))))


def regenerated(text: str) -> str:
    return _BLOCK.sub(lambda found: found[1] + block(found[2]) + found[3], text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(regenerated(page.read_text()))
