"""rollyard operator"""

import asyncio
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from rollyard.api.base import explain
from rollyard.api.settings import Settings
from rollyard.cli.options import key_values
from rollyard.controller import main
from rollyard.controller.runtime.logs import configure_logging
from rollyard.util.documents import load_document
from rollyard.util.errors import RollyardError

_MAX_SETTINGS_BYTES = 1 << 20  # all that a ConfigMap holds


class LogLevel(StrEnum):
    """How much the operator logs."""

    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


def load_settings(path: Path) -> Settings:
    """Reads the file that the chart writes."""
    if not path.exists():
        raise RollyardError(f"cannot read {path}, which does not exist: name a settings file with --config")
    try:
        return Settings.model_validate(load_document(path, _MAX_SETTINGS_BYTES))
    except ValidationError as error:
        raise RollyardError(f"{path}: {explain(error)}") from error


def command(
    config: Annotated[Path, typer.Option(help="The settings file, YAML or JSON.")] = Path(
        "/etc/rollyard/config.yaml"
    ),
    store_option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="A store option for this process alone, such as its endpoint."
        ),
    ] = None,
    port: Annotated[int, typer.Option(help="Serves /healthz, /readyz and /metrics.")] = 8080,
    log_level: LogLevel = LogLevel.INFO,
    uninstall: Annotated[
        bool,
        typer.Option(
            "--uninstall", help="Stop the operator, cancel what is running, free its pods and exit."
        ),
    ] = False,
) -> None:
    """Run the operator. It takes the store's credentials from its environment."""
    options = key_values(store_option or (), "--store-option")
    settings = load_settings(config)
    configure_logging(log_level.upper())
    host = None if "KUBERNETES_SERVICE_HOST" in os.environ else "127.0.0.1"
    asyncio.run(main.run(settings, options, host=host, port=port, uninstalling=uninstall))
