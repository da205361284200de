"""The files that are derived from others. `make generate` writes them, and a test catches drift."""

import json
import tomllib
from pathlib import Path

from hack.dev import chart_values
from hack.dev.shell import ROOT
from rollyard.api.crds import manifests


def derived_files() -> dict[Path, str]:
    # The files in crds/ are links to these.
    crds = {ROOT / "charts/rollyard/files/crds" / name: text for name, text in manifests().items()}
    # A copy, so that other edits to pyproject.toml do not make the image install everything again.
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    # uv is large, and for clients alone.
    dependencies = [each for each in dependencies if not each.startswith("uv>")]
    requirements = "\n".join(["# Written from pyproject.toml by `make generate`.", *dependencies, ""])
    return crds | {
        ROOT / "images/rollyard/requirements.txt": requirements,
        ROOT / "charts/rollyard/values.schema.json": json.dumps(chart_values.schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, content in derived_files().items():
        path.write_text(content)
