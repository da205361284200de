"""Installs what the tests need, and runs every check."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hack.dev import lifecycle, nodes, releases, tools
from hack.dev.shell import ROOT, DevError, run, say

_CHECKS = (("ruff", "check"), ("ruff", "format", "--check"), ("lint-imports",), ("mypy",))
# Tests build any other image when they first ask for it.
_TEST_IMAGES = ("busybox", "nonroot")
# A worker takes a whole file, so the longest must start first. The unit tests fill the gaps at the end.
_LONGEST_FIRST = (
    *("test_store_outage", "test_results", "test_agents", "test_run_commands", "test_benchmark"),
    *("test_tutorial", "test_starting", "test_client", "test_tasks_check", "test_builds", "test_regrade"),
    *("test_model_outcomes", "test_tenancy", "test_disruption", "test_tampering", "test_endings"),
)


def lint() -> None:
    for name, *arguments in _CHECKS:
        run(Path(sys.executable).with_name(name), *arguments)
        say(f"{' '.join([name, *arguments])}: passed")


def test() -> None:
    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        checks = pool.submit(lint)
        validator = pool.submit(tools.harbor_python)
        tools.system_packages(nodes.choose().kind)  # before Chromium takes apt's lock
        browser = pool.submit(tools.chromium)
        lifecycle.up([*releases.toolchains(), *_TEST_IMAGES])
        for step in (checks, validator, browser):
            step.result()
    say(f"set up in {time.monotonic() - started:.0f}s")
    # A cluster test mostly waits, so there are more workers than cores.
    workers = os.environ.get("WORKERS") or str(min(8, 2 + (os.cpu_count() or 2)))
    options = ["--numprocesses", workers, "--dist", "loadfile", "--no-loadscope-reorder", "--durations", "15"]
    if not _pytest(*options, *_test_paths()):
        raise DevError("tests failed")


def test_unit(parts: Sequence[str]) -> None:
    """Runs the unit tests that need nothing but .venv, or those of the named folders of tests/unit."""
    folders = {path.name: path for path in (ROOT / "tests/unit").glob("[a-z]*/")}
    paths = _chosen(folders, parts).values() if parts else [ROOT / "tests/unit"]
    # Some tests wait for a process or a timer, so one worker more than there are cores pays.
    workers = os.environ.get("WORKERS") or str(0 if parts else min(8, 1 + (os.cpu_count() or 2)))
    options = ["--numprocesses", workers, "--dist", "worksteal", "-q", "-m", "not needs_program"]
    if not _pytest(*options, *paths):
        raise DevError("tests failed")


def test_real(parts: Sequence[str]) -> None:
    """Runs each file of tests/real, or the named ones, in turn. Each installs the real part that it tests."""
    files = {path.stem.removeprefix("test_"): path for path in (ROOT / "tests/real").glob("test_*.py")}
    chosen = _chosen(files, parts or sorted(files))
    if nodes.choose().kind != "native":
        raise DevError("the real parts run on the native cluster: set ROLLYARD_CLUSTER=native")
    lifecycle.up([])
    lines, failed = [], []
    for name, file in chosen.items():
        say(f"testing against {name}")
        started = time.monotonic()
        if not _pytest(file):
            failed.append(name)
        lines.append(
            f"{name}: {'FAILED' if name in failed else 'passed'} in {time.monotonic() - started:.0f}s"
        )
    for line in lines:
        say(line)
    if failed:
        raise DevError(f"tests failed; to repeat them: make test-real PART='{' '.join(failed)}'")


def _chosen(known: dict[str, Path], names: Sequence[str]) -> dict[str, Path]:
    if unknown := [name for name in names if name not in known]:
        raise DevError(f"there is no part {unknown[0]!r}: choose from {', '.join(sorted(known))}")
    return {name: known[name] for name in names}


def _pytest(*arguments: str | Path) -> bool:
    command = [sys.executable, "-m", "pytest", *arguments]
    return subprocess.run(command, env=releases.environment(releases.KUBECONFIG)).returncode == 0


def _test_paths() -> list[str]:
    rank = {name: place for place, name in enumerate(_LONGEST_FIRST)}
    files = sorted(
        (ROOT / "tests/cluster").rglob("test_*.py"), key=lambda f: (rank.get(f.stem, len(rank)), f)
    )
    return [*(str(file.relative_to(ROOT)) for file in files), "tests/unit"]
