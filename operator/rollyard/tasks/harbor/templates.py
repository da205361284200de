"""`${VAR}` and `${VAR:-default}` in env tables.

A resolved value is written to the store and to each pod's spec. So nothing here reads the process's
environment: a caller passes the values, and only the client passes any.
"""

import re
from collections.abc import Iterable, Mapping

from rollyard.tasks.errors import TaskError
from rollyard.util.errors import RollyardError

_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_SECRET_NAME = re.compile(
    r"KEY|SECRET|TOKEN(?!S)|PASS|CRED|AUTH|COOKIE|PRIVATE|DSN|CONNECTION|(^|_)(PAT|SAS)($|_)"
)
_SECRET_VALUE = re.compile(r"://[^/\s]*@|-----BEGIN")


def from_client(environ: Mapping[str, str], granted: Iterable[str] = ()) -> dict[str, str]:
    """What tasks may read of `environ`: whatever does not look like a secret, and each NAME or NAME=VALUE."""
    variables = {name: value for name, value in environ.items() if not looks_secret(name, value)}
    for grant in granted:
        name, has_value, value = grant.partition("=")
        if not has_value and name not in environ:
            raise RollyardError(f"--env {name}: it is not set here; export it, or write --env {name}=VALUE")
        variables[name] = value if has_value else environ[name]
    return variables


def looks_secret(name: str, value: str = "") -> bool:
    return bool(_SECRET_NAME.search(name.upper()) or _SECRET_VALUE.search(value))


def resolve(table: Mapping[str, str], variables: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
    """As in Harbor, only a value that is one whole template is replaced."""
    resolved = dict(table)
    for key, value in table.items():
        if not (match := _TEMPLATE.fullmatch(value)):
            continue
        name, default = match.groups()
        if name not in variables and default is None:
            raise TaskError(
                f"task.toml sets {key} to {value}, which has no value here: give it a default, as in "
                f"${{{name}:-x}}, or push with --env {name}, which stores the value in the dataset"
            )
        resolved[key] = variables.get(name, default)
        if name in variables:
            secret = ", and whoever can read it or the pods can read this secret" * looks_secret(
                name, resolved[key]
            )
            warnings.append(f"this machine's value of ${name} is stored in the dataset{secret}")
        elif looks_secret(name):
            warnings.append(
                f"${name} looks like a secret, so its default is used unless you pass --env {name}"
            )
    return resolved
