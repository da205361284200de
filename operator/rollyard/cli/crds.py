"""rollyard crds"""

import re
from pathlib import Path
from typing import Annotated

import typer

from rollyard.api.crds import manifests
from rollyard.cli import files
from rollyard.util.files import replacing

_SIGNATURE = re.compile(rb"---\n# Generated from operator/rollyard/api ")


def command(
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write one file per kind into this folder instead.")
    ] = None,
    overwrite: files.Overwrite = False,
) -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply --server-side --force-conflicts -f -`."""
    texts = manifests()
    if out is None:
        typer.echo("".join(texts.values()), nl=False)
        return
    for name in texts:
        files.check_replaceable(out / name, _SIGNATURE, "a CRD of Rollyard's", overwrite=overwrite)
    for name, text in texts.items():
        with replacing(out / name) as file:
            file.write(text.encode())
