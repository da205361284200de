import pytest

from rollyard.sidecar.phases.agent import bypass_proxies
from rollyard.sidecar.scripts import PromisedReport, promised_reports, script_command, was_started


@pytest.mark.parametrize(
    ("head", "interpreter"),
    [
        (b"echo no shebang", ["SHELL"]),
        (b"# a comment\n#!/usr/bin/python3\n", ["SHELL"]),
        (b"#!\n", ["SHELL"]),
        (b"#!/bin/bash -eu\r\n", ["SHELL", "-eu"]),
        (b"#! /usr/bin/env bash\n", ["SHELL"]),
        (b"#!/usr/bin/env -S bash -o pipefail\n", ["SHELL", "-o", "pipefail"]),
        (b"#!/bin/sh -e\n", ["/bin/sh", "-e"]),
        (b"#!/usr/bin/env python3\n", ["/usr/bin/env", "python3"]),
        (b"#!/usr/bin/env -S uv run --script\n", ["/usr/bin/env", "-S", "uv", "run", "--script"]),
    ],
)
def test_a_script_runs_by_its_shebang(head, interpreter):
    assert script_command(head, "/t", "SHELL") == [*interpreter, "/t"]


def test_only_a_shell_is_traced():
    assert script_command(b"#!/bin/bash -e", "/t", "SHELL", traced=True) == ["SHELL", "-e", "-x", "/t"]
    assert script_command(b"#!/usr/bin/perl", "/t", "SHELL", traced=True) == ["/usr/bin/perl", "/t"]


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        (
            "uvx -w pytest-json-ctrf \\\n  pytest --ctrf /logs/verifier/c.json /tests -rA",
            ["/logs/verifier/c.json"],
        ),
        ("pytest --junitxml='/tmp/a b.xml' || true", ["/tmp/a b.xml"]),
        ('OUT=/logs/verifier\npytest --junit-xml "${OUT}/j.xml" | tee log', ["/logs/verifier/j.xml"]),
        ("pytest --ctrf $GIVEN/c.json --html=${UNSET:-/tmp}/r.html", ["/given/c.json", "/tmp/r.html"]),
        ("./t --gtest_output=xml:/tmp/g.xml; npx jest --json --outputFile=/tmp/j", ["/tmp/g.xml", "/tmp/j"]),
        ("rm -f /tmp/c.json\npytest --ctrf /tmp/c.json", ["/tmp/c.json"]),
        ("# pytest --ctrf /tmp/c.json\npytest  # --ctrf /tmp/c.json", []),
        ('echo "try pytest --ctrf /tmp/c.json"', []),
        ("pytest --ctrf $UNKNOWN/c.json --junitxml relative.xml --html $(mktemp)", []),
        ("pytest --ctrf /tmp/c.json || pytest", []),
        ("pytest --ctrf /tmp/c.json\nmv /tmp/c.json /logs/verifier", []),
        ("pytest --ctrf /tmp/out/c.json; rm -rf /tmp/out", []),
        ("node --test-reporter-destination=/dev/stdout", []),
        ("#!/usr/bin/python3\nrun('pytest --ctrf /tmp/c.json')", []),
    ],
)
def test_the_reports_that_a_script_promises(script, paths):
    assert [each.path for each in promised_reports(script.encode(), {"GIVEN": "/given"})] == paths


@pytest.mark.parametrize(
    ("trace", "started"),
    [
        (b"+ cd /app\n+ uv run pytest --ctrf /c.json\n", True),
        (b"+ exec\n++ pytest --ctrf=/c.json\n", True),
        (b"+ ARGS='--ctrf /c.json'\n+ exit 0\n", False),
        (b"usage: pytest --ctrf FILE\n", False),
    ],
)
def test_a_trace_shows_whether_the_runner_was_started(trace, started):
    assert was_started(PromisedReport("--ctrf", "/c.json"), trace) == started


@pytest.mark.parametrize(
    ("env", "lower", "upper"),
    [
        ({}, "127.0.0.1", "127.0.0.1"),
        ({"NO_PROXY": "a"}, "a,127.0.0.1", "a,127.0.0.1"),
        ({"no_proxy": "a", "NO_PROXY": "*"}, "a,127.0.0.1", "*"),
    ],
)
def test_the_sidecar_joins_the_hosts_that_no_proxy_serves(env, lower, upper):
    assert bypass_proxies(env) == {"no_proxy": lower, "NO_PROXY": upper}
