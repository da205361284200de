"""`${VAR}` and `${VAR:-default}` in env tables.

A resolved value is written to the store and to each pod's spec, and a task may come from anyone. So a
template gets only the values that the user has named, and never reads the process's environment.
"""

import re
from collections.abc import Iterable, Mapping

from rollyard.formats.variables import VariableUse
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
    resolved = dict(table)
    for key, value in table.items():
        if not (match := _TEMPLATE.fullmatch(value)):
            continue
        name, default = match.groups()
        if name in variables:
            warnings.append(
                f"the value of ${name} is stored in the dataset, for all who can read it or the pods"
            )
        elif default is not None:
            warnings.append(f"${name} takes its default, unless you pass --env {name}")
        else:
            raise TaskError(
                f"task.toml sets {key} to {value}, and no value is taken from the shell unless you name it: "
                f"pass --env {name} or --env {name}=VALUE (in Python, env=), which stores it in the "
                f"dataset, or give it a default, as in ${{{name}:-x}}"
            )
        resolved[key] = variables.get(name, default)
    return resolved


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
