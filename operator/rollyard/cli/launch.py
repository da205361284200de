"""The options with which `run` and `tasks check` choose tasks and say how their rollouts run."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from rollyard.api.benchmark import Select
from rollyard.api.rollout import RunOptions
from rollyard.cli.options import key_values
from rollyard.client.specs import validated
from rollyard.kube.client import Object
from rollyard.util.documents import load_document
from rollyard.util.durations import parse_duration

_TASKS, _ROLLOUTS = "Which tasks", "How each rollout runs"


def _duration(text: str) -> str:
    try:
        parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    return text


Include = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATTERN", help="Only tasks whose name matches. Repeatable.", rich_help_panel=_TASKS
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="No task whose name matches. Repeatable.", rich_help_panel=_TASKS),
]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the first so many.", rich_help_panel=_TASKS)]
Registry = Annotated[
    str | None,
    typer.Option(
        metavar="URL_OR_FILE",
        help="The registry.json that has NAME. Harbor's by default.",
        rich_help_panel=_TASKS,
    ),
]
GitSecret = Annotated[
    str | None,
    typer.Option(
        metavar="SECRET",
        help="Have the cluster import a private repository with this Secret.",
        rich_help_panel=_TASKS,
    ),
]
Parallelism = Annotated[int | None, typer.Option(min=1, help="The most rollouts at once. The default is 64.")]
AgentTimeout = Annotated[
    str | None,
    typer.Option(
        parser=_duration,
        metavar="DURATION",
        help="Such as 15m. Wins over task.toml.",
        rich_help_panel=_ROLLOUTS,
    ),
]
RequireFile = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE",
        help="A file in /logs/verifier that proves the tests ran, such as ctrf.json. Repeatable.",
        rich_help_panel=_ROLLOUTS,
    ),
]
Template = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="YAML with a Rollout's options, such as timeouts, pod or variables. Flags win over it.",
        rich_help_panel=_ROLLOUTS,
    ),
]
Secret = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=SECRET/KEY",
        help="Fill the tasks' ${NAME} from a Secret in the namespace, such as a judge's key. Repeatable.",
        rich_help_panel=_ROLLOUTS,
    ),
]
Isolation = Annotated[
    str | None,
    typer.Option(metavar="Shared|Separate", help="Where the grader runs.", rich_help_panel=_ROLLOUTS),
]
KeepWorkspace = Annotated[
    bool,
    typer.Option(
        "--keep-workspace", help="Store each agent's work, for `regrade`.", rich_help_panel=_ROLLOUTS
    ),
]
Tag = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE", help="Echoed into every result. Repeatable.", rich_help_panel=_ROLLOUTS
    ),
]


def selection(include: list[str] | None, exclude: list[str] | None, limit: int | None) -> Select:
    """The `select` of a Benchmark."""
    return validated(
        Select, {"include": include or None, "exclude": exclude or None, "limit": limit}, "the selection"
    )


def run_options(
    template: Path | None,
    *,
    agent_timeout: str | None = None,
    require_files: list[str] | None = None,
    isolation: str | None = None,
    tags: Sequence[str] = (),
    secrets: Sequence[str] = (),
    keep_workspace: bool = False,
) -> Object:
    """A Rollout's spec without its agent and task: the template, and the flags over it."""
    fields = _read_template(template) if template else {}
    flags: list[tuple[str, str, object]] = [
        ("timeouts", "agent", agent_timeout),
        ("grading", "requireFiles", require_files or None),
        ("grading", "isolation", isolation and isolation.strip().title()),
        ("grading", "keepWorkspace", keep_workspace or None),
        *(("tags", key, value) for key, value in key_values(tags, "--tag").items()),
    ]
    for section, key, value in flags:
        if value is not None:
            fields.setdefault(section, {})[key] = value
    return with_variables(fields, map(_secret, secrets))


def with_variables(fields: Object, added: Iterable[Object]) -> Object:
    """Run options with more `variables`, which replace earlier ones of their names."""
    variables = {each["name"]: each for each in (*fields.get("variables", ()), *added)}
    return validated(RunOptions, fields | {"variables": list(variables.values()) or None}, "an option").dump()


def variable_names(fields: Object) -> frozenset[str]:
    """Those that run options give."""
    return frozenset(each["name"] for each in fields.get("variables", ()))


def _secret(given: str) -> Object:
    """No error quotes more than the name, since people put the key itself here."""
    name, _, source = given.partition("=")
    if not (match := re.fullmatch(r"([a-z0-9][-.a-z0-9]{0,252})/([-.\w]{1,253})", source, re.ASCII)):
        raise typer.BadParameter(
            "write NAME=SECRET/KEY, after `kubectl create secret generic SECRET --from-file=KEY=FILE`",
            param_hint="--secret",
        )
    return {"name": name, "secretKeyRef": {"name": match[1], "key": match[2]}}


def _read_template(path: Path) -> Object:
    fields = load_document(path)
    return validated(RunOptions, {} if fields is None else fields, str(path)).dump()
