"""rollyard operator"""

import asyncio
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
import yaml
from pydantic import ValidationError

from rollyard.api.base import explain
from rollyard.api.settings import Settings
from rollyard.controller import main
from rollyard.controller.runtime.logs import configure_logging
from rollyard.util.errors import RollyardError


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


def load_settings(path: Path) -> Settings:
    try:
        return Settings.model_validate(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        raise RollyardError(
            f"cannot read {path} ({error.strerror}): name a settings file with --config"
        ) from error
    except yaml.YAMLError as error:
        raise RollyardError(f"{path} is not YAML: {error}") from error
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
    log_level: Level = Level.INFO,
    uninstall: Annotated[
        bool,
        typer.Option(
            "--uninstall", help="Stop the operator, cancel what is running, free its pods and exit."
        ),
    ] = False,
) -> None:
    """Run the operator. It takes the store's credentials from its environment."""
    if malformed := [option for option in store_option or () if "=" not in option]:
        raise RollyardError(f"--store-option {malformed[0]!r} has no value: write KEY=VALUE")
    options = dict(option.split("=", 1) for option in store_option or ())
    settings = load_settings(config)
    configure_logging(log_level.upper())
    host = None if "KUBERNETES_SERVICE_HOST" in os.environ else "127.0.0.1"
    asyncio.run(main.run(settings, options, host=host, port=port, uninstalling=uninstall))
