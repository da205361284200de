"""No Dockerfile, ignore file or compose file crashes a reader, or outlasts the test runner's time limit."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.curate.patch.rewrite import rewrite
from rollyard.tasks import tree as trees
from rollyard.tasks.compose import schema
from rollyard.tasks.errors import TaskError
from rollyard.tasks.task import assemble
from tests.support.task_folders import MINIMAL

LONG, DEEP = "a" * 200, "/".join("a" * 40)
PATHS = ["a.log", "d/b.log", "d/c", "e/d/f", LONG, DEEP]
SEEDED = settings(derandomize=True, deadline=None, max_examples=200, database=None)

pytestmark = pytest.mark.timeout(120)


def task(changes):
    data = {f"{top}/{path}": "x" for top in ("tests", "environment") for path in PATHS}
    files = MINIMAL | {"environment/Dockerfile": "FROM debian\nCOPY . /app\n"} | data | changes
    entries = {
        path: trees.file(each if isinstance(each, bytes) else each.encode()) for path, each in files.items()
    }
    return {parent: trees.FOLDER for path in files for parent in trees.parents(path)} | entries


def read_and_patch(changes):
    with contextlib.suppress(TaskError):
        assemble("t", task(changes), {})
    with contextlib.suppress(TaskError):
        rewrite(task(changes))


def texts(pieces):
    return (
        st.lists(st.sampled_from([*pieces, *"\0\x0c\x85\u2028\ufeff\u00e9"]), max_size=25).map("".join)
        | st.binary()
    )


GLOB = [
    "*",
    "**",
    "?",
    "[",
    "]",
    "[!",
    "[^",
    "-",
    "/",
    "\\",
    "!",
    "#",
    " ",
    "\n",
    "\r\n",
    "a",
    "d",
    ".",
    "..",
]
DOCKER = [f"\n{word} " for word in ("FROM", "RUN", "COPY", "ENV", "ARG", "WORKDIR", "ENTRYPOINT", "SHELL")]
DOCKER += ["<<E", "\nE\n", "--a=", "$a", "${a:-", "}", '"', "'", "=", ",", "# escape=`", "`", *GLOB]


@SEEDED
@given(st.sampled_from(["tests/.harborignore", "environment/.dockerignore"]), texts(GLOB))
def test_any_ignore_file_is_read_or_refused(path, content):
    read_and_patch({path: content})


@SEEDED
@given(st.sampled_from([b"", b"FROM a\n"]), texts(DOCKER))
def test_any_dockerfile_is_read_or_refused(start, content):
    read_and_patch(
        {"environment/Dockerfile": start + (content if isinstance(content, bytes) else content.encode())}
    )


WORDS = [
    "main",
    "a",
    "./d",
    "..",
    ":",
    "/",
    "=",
    "$",
    "${a",
    ":-",
    ":?",
    "}",
    "'",
    " ",
    "1",
    "s",
    "CMD",
    "service:",
]
KEYS = sorted(
    {
        key
        for kind in vars(schema).values()
        for key in getattr(kind, "__struct_fields__", ())
        if isinstance(kind, type) and kind.__module__ == schema.__name__
    }
)
VALUES = st.recursive(
    st.none() | st.lists(st.sampled_from(WORDS), max_size=5).map("".join),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*KEYS, *WORDS]), inner, max_size=3)
    ),
    max_leaves=5,
)
SERVICE = st.dictionaries(
    st.sampled_from([*schema.ServiceSection.__struct_fields__, "extends"]), VALUES, max_size=2
)


@SEEDED
@given(SERVICE, SERVICE)
def test_any_compose_file_is_read_or_refused(main, other):
    services = {"main": main, "a": {"image": "i"} | other}
    read_and_patch({"environment/docker-compose.yaml": json.dumps({"services": services})})


@pytest.mark.parametrize("path", ["tests/.harborignore", "environment/.dockerignore"])
@pytest.mark.parametrize(
    "pattern",
    ["*a" * 30 + "b", "*" * 30 + "b", "**/a/" * 30 + "b", "[" * 60_000],
    ids=["stars", "bare stars", "folders", "brackets"],
)
def test_a_pattern_that_backtracks_hides_nothing(path, pattern):
    assert assemble("t", task({path: pattern}), {}).bundle.keys() >= {f"tests/{each}" for each in PATHS}


@pytest.mark.parametrize(
    "line",
    [
        "RUN " + "--a " * 250_000 + "true",
        "COPY " + "*a" * 400 + "b /",
        "COPY " + "a/" * 400_000 + " /",
        "ENV a=" + '"\\' * 300_000,
    ],
    ids=["flags", "stars", "levels", "quotes"],
)
def test_a_huge_instruction_is_read(line):
    assert assemble(
        "t", task({"environment/Dockerfile": f"FROM a\n{line}\n"}), {}
    ).manifest.environment.digest


@pytest.mark.parametrize(
    "changes",
    [{"environment/Dockerfile": "FROM a\nCOPY " + "? " * 300_000}, {"tests/.harborignore": "?\n" * 3000}],
)
def test_too_many_patterns_are_refused(changes):
    with pytest.raises(TaskError, match="the limit"):
        assemble("t", task(changes), {})


@pytest.mark.parametrize(
    ("rules", "hidden"),
    [
        ({"": "*.log"}, {"a.log", "d/b.log"}),
        ({"": "/*.log  "}, {"a.log"}),
        ({"": "d/"}, {"d", "d/b.log", "d/c", "e/d", "e/d/f"}),
        ({"": "d/\n!d/c\n!e/d"}, {"d", "d/b.log", "d/c"}),
        ({"": "c/\n\\#x\ne/**/f"}, {"e/d/f"}),
        ({"": "*.log", "d/": "![a-c].log\nc"}, {"a.log", "d/c"}),
    ],
)
def test_harborignore_follows_gits_rules(rules, hidden):
    files = task({f"tests/{folder}.harborignore": text for folder, text in rules.items()})
    kept = trees.below(assemble("t", files, {}).bundle, "tests")
    assert trees.below(task({}), "tests").keys() - kept.keys() == hidden
