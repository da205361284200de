"""`rollyard tasks build` with the engine that holds the development images."""

import shlex

from hack.dev import builders
from hack.dev.shell import ROOT


def engine_flags():
    """Builds on what `hack/image` has built."""
    return ["--engine", shlex.join(builders.choose().engine)]


def build_flags():
    """Builds on the development images, and loads the results into the development cluster."""
    return [*engine_flags(), "--load", shlex.quote(str(ROOT / "hack/load-image"))]
