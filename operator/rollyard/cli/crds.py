"""rollyard crds"""

from pathlib import Path
from typing import Annotated

import typer

from rollyard.api.crds import manifests


def command(
    out: Annotated[
        Path | None, typer.Option(help="Write one file per kind into this folder instead.")
    ] = None,
) -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply --server-side --force-conflicts -f -`."""
    for name, text in manifests().items():
        if out:
            out.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(text)
        else:
            typer.echo(text, nl=False)
