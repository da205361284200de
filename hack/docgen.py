"""Rewrites the generated tables in docs/, each between `<!-- generated: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

from rollyard.api import crds
from rollyard.cli import main as cli
from rollyard.formats.outcomes import RULES

DOCS = Path(__file__).parents[1] / "docs"
_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
# Listed on a page of their own, Kubernetes's own, or open-ended.
_NOT_EXPANDED = ("agent", "conditions", "pod.tolerations", "agents[].spec", "template.spec", "model.sampling")
_COMMON_OPTIONS = ("--namespace", "--context")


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


def _option(option: Any, context: typer.Context) -> list[str]:
    usage, meaning = option.get_help_record(context)
    meaning = re.sub(r"  \[(.*)\]$", lambda note: f" ({note[1]})", meaning)
    return ["`" + usage.replace("|", r"\|") + "`", meaning]


def _command(name: str) -> str:
    command: Any = typer.main.get_command(cli.build(name.split()))
    for word in name.split():
        command = command.commands[word]
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [
        each for each in command.params if each not in arguments and each.opts[0] not in _COMMON_OPTIONS
    ]
    rows = [[f"`{each.metavar or each.name.upper()}`", each.help or ""] for each in arguments]
    rows += [_option(each, typer.Context(command)) for each in options if not each.hidden]
    return f"### {name}\n\n{command.help}\n\n" + (_table(["Argument", "Meaning"], rows) if rows else "")


def block(name: str) -> str:
    """`outcomes`, `commands`, or a part of a resource, such as `Rollout.spec`."""
    if name == "commands":
        return "\n".join(map(_command, cli.COMMANDS))
    if name == "outcomes":
        rows = ([outcome, r.meaning, r.cause, r.graded, r.retry, r.advice] for outcome, r in RULES.items())
        return _table(["Outcome", "Meaning", "Cause", "Graded", "Retried", "What to do"], rows)
    kind, part = name.split(".")
    resource = next(each for each in crds.RESOURCES if each.kind == kind)
    return _table(["Field", "Type", "Meaning"], _fields(crds.structural(getattr(resource, part))))


def regenerated(text: str) -> str:
    return _BLOCK.sub(lambda found: found[1] + block(found[2]) + found[3], text)


if __name__ == "__main__":
    for page in DOCS.rglob("*.md"):
        page.write_text(regenerated(page.read_text()))
