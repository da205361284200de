"""Which files of a Windows checkout are mended."""

import subprocess

import pytest

from rollyard.tasks import folders
from rollyard.tasks import tree as trees
from tests.support.task_folders import MINIMAL, Mode, write_task

SHELL, PYTHON = "true\n", "#!/usr/bin/env python3\nprint(1)\n"


def windows(files):
    return {path: text.replace("\n", "\r\n") for path, text in files.items()}


@pytest.fixture
def read(tmp_path_factory):
    return lambda files: folders.read(folders.Folder("t", write_task(tmp_path_factory.mktemp("t"), files)))


def is_mended(task, path):
    return b"\r" not in trees.read(task.bundle, path, 1000)


@pytest.mark.parametrize(
    ("line", "path", "content"),
    [
        ("bash /tests/run.sh", "run.sh", SHELL),
        ("if timeout 5 sh -e /tests/lib/run; then :; fi", "lib/run", SHELL),
        ('source "$(dirname "$0")/common.inc"', "common.inc", SHELL),
        ('. "$(cd "$(dirname "$0")" && pwd)/settings.env"', "settings.env", "A=1\n"),
        ("cd /tests && A=1 ./check.py", "check.py", PYTHON),
        ("x=$(bash /tests/data/make.sh)", "data/make.sh", SHELL),
    ],
)
def test_what_the_tests_run_is_mended_whatever_their_own_endings(read, line, path, content):
    task = read({"tests/test.sh": f"{line}\n"} | windows({f"tests/{path}": content}))
    assert is_mended(task, f"tests/{path}")


@pytest.mark.parametrize(
    ("line", "path", "content", "mended"),
    [
        ("for f in /tests/steps/*; do sh $f; done", "tests/steps/1.sh", SHELL, True),
        ("true", "setup_files/bin/tool", PYTHON, True),
        ("true", "solution/helper.py", PYTHON, True),
        ("true", "setup_files/table.csv", "a,b\n", False),
        ("true", "setup_files/lib.rs", "#![no_std]\n", False),
        ("true", "tests/fixtures/dos.sh", SHELL, False),
        ("cmp /tests/want.sh /app/got.sh", "tests/want.sh", SHELL, False),
        ("python3 /tests/check.py", "tests/check.py", PYTHON, False),
        ("bash /app/run.sh < /tests/input", "tests/input", "1\n", False),
    ],
)
def test_a_windows_checkout_has_its_scripts_mended_and_not_its_data(read, line, path, content, mended):
    assert is_mended(read(windows({"tests/test.sh": f"{line}\n", path: content})), path) == mended


def test_a_task_that_is_about_line_endings_keeps_them(read):
    broken = windows({"setup_files/run.sh": SHELL, "tests/run.sh": SHELL})
    task = read({"tests/test.sh": "bash /setup_files/run.sh\n"} | broken)
    assert not any(is_mended(task, path) for path in broken)


def test_a_windows_checkout_is_the_same_task_and_the_same_image(read):
    files = MINIMAL | {
        "environment/Dockerfile": "FROM debian\nCOPY setup.sh /\nRUN sh /setup.sh\n",
        "environment/setup.sh": SHELL,
        "solution/solve.sh": "sh /solution/more\n",
        "solution/more": SHELL,
    }
    assert read(windows(files)).manifest == read(files).manifest


def test_a_chain_of_mended_scripts_runs(read, tmp_path):
    files = windows({"tests/test.sh": ". ./first\n", "tests/first": "./second\n"})
    task = read(files | {"tests/second": Mode(0o755, "\ufeff#!/bin/sh\r\necho done\r\n")})
    trees.write(trees.below(task.bundle, "tests"), tmp_path / "out")
    assert subprocess.check_output(["sh", "test.sh"], cwd=tmp_path / "out") == b"done\n"
