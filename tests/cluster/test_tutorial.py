"""Runs the `console` blocks of the pages that a newcomer follows, and compares what the commands print."""

import doctest
import re

import pytest

from hack.dev.shell import ROOT
from tests.cluster.harness import image

CREATED = ("rly/fizzbuzz", "rya/opencode-demo", "ryb/baselines")


def commands(page):
    """Each command, with the output that the page shows for it."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [step.split("\n", 1) for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]


@pytest.mark.parametrize("page", ["tutorial.md", "guides/write-a-task.md"])
def test_the_commands_print_what_the_page_shows(cluster, tmp_path, page):
    image("opencode")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    cluster.kubectl("delete", "--ignore-not-found", *CREATED)
    steps = commands(ROOT / "docs" / page)
    assert len(steps) > 5
    for command, shown in steps:
        env = {"ROLLYARD_TASK_IMAGE": image("task")}
        printed = cluster.command(
            "bash", "-c", f"exec 2>&1; {command}", cwd=tmp_path, env=env, timeout=400
        ).stdout
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, flags), f"$ {command}\n{printed}"
