"""`${VAR}` and `${VAR:-default}` in env tables.

A value that --env names is written into the task. Any other template stays a reference, for a Rollout's
`variables` to fill. A task may come from anyone, so none reads the process's environment.
"""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from rollyard.formats.task import TaskManifest, Variable
from rollyard.formats.variables import VariableUse, uses
from rollyard.tasks.errors import TaskError
from rollyard.util.errors import RollyardError

_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_EMBEDDED = re.compile(r"\$\{([A-Za-z_]\w*+)(?::-([^${}]*+))?\}", re.ASCII)


def named_variables(named: Iterable[str], environ: Mapping[str, str], flag: str = "--env") -> dict[str, str]:
    """The values of `--env NAME=VALUE`, and of `--env NAME`, which takes NAME's from `environ`."""
    variables = {}
    for each in named:
        name, has_value, value = each.partition("=")
        if not name:
            raise RollyardError(f"{flag} takes NAME or NAME=VALUE")
        if not has_value and name not in environ:
            raise RollyardError(f"{flag} {name}: it is not set here; export it, or write {name}=VALUE")
        variables[name] = value if has_value else environ[name]
    return variables


def resolve(table: Mapping[str, str], variables: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
    """Fills in an env table. As in Harbor, only a value that is one whole template is replaced."""
    matches = {key: _TEMPLATE.fullmatch(value) for key, value in table.items()}
    return {
        key: _value(match[1], match[2], variables, warnings) if match else table[key]
        for key, match in matches.items()
    }


def resolve_embedded(text: str, variables: Mapping[str, str], warnings: list[str]) -> str:
    """Fills in an MCP server's header, where a template may be a part of the value."""
    if "${" in _EMBEDDED.sub(" ", text):
        raise TaskError(f"task.toml: in the header {text[:100]!r}, write ${{NAME}} or ${{NAME:-default}}")
    return _EMBEDDED.sub(lambda match: _value(match[1], match[2], variables, warnings), text)


def _value(name: str, default: str | None, variables: Mapping[str, str], warnings: list[str]) -> str:
    if name not in variables:
        return str(VariableUse(name=name, if_unset=default))
    warnings.append(stored(name))
    return variables[name]


def stored(name: str) -> str:
    """The warning for a value that --env gave."""
    return f"the value of ${name} is stored in the dataset, for all who can read it or the pods"


def variables_of(manifest: TaskManifest) -> list[Variable]:
    """What the manifest's references name. One is required if any of them is certain to need it."""
    required: dict[str, bool] = {}
    for use, certain in uses(replace(manifest, metadata={})):
        required[use.name] = required.get(use.name) or (certain and use.if_unset is None)
    return [Variable(name=name, required=required[name]) for name in sorted(required)]
