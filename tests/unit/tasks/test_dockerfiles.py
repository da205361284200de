import pytest

from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import build_context, parser, patterns
from rollyard.tasks.errors import TaskError


def final(text):
    return parser.parse(text.encode(), "Dockerfile").final


def tree(files):
    entries = {
        path: each if isinstance(each, trees.TreeEntry) else trees.file(each.encode())
        for path, each in files.items()
    }
    return {parent: trees.FOLDER for path in files for parent in trees.parents(path)} | entries


def digest(text, **files):
    return build_context.read(
        tree({"e/Dockerfile": text} | {f"e/{name}": each for name, each in files.items()}), "e"
    ).digest


@pytest.mark.parametrize(
    ("text", "entrypoint"),
    [
        ('FROM a\nENTRYPOINT ["x", "y z"]\nCMD ["c"]', ("x", "y z")),
        ("FROM a\nentrypoint x \\\n\n# a comment\n y", ("/bin/sh", "-c", "x  y")),
        ('FROM a\nSHELL ["bash", "-c"]\nENTRYPOINT x', ("bash", "-c", "x")),
        ('FROM a AS one\nENTRYPOINT ["x"]\nFROM b', None),
        ('FROM a AS One\nENTRYPOINT ["x"]\nFROM one', ("x",)),
        ('FROM a\nRUN cat > f <<"END" && cat <<-B\nENTRYPOINT ["x"]\nEND\n\tFROM b\n\tB\n', None),
        ('FROM a\nRUN echo "<<END" $((1 << 2))\nENTRYPOINT ["x"]', ("x",)),
    ],
)
def test_entrypoint_is_the_last_stages(text, entrypoint):
    assert final(text).entrypoint == entrypoint


@pytest.mark.parametrize(
    ("text", "workdir"),
    [
        ("FROM ubuntu:24.04", "/"),
        ("FROM example.com/ubuntu", None),
        ("FROM mine\nWORKDIR sub", None),
        ("FROM mine\nWORKDIR /a\nWORKDIR ../b/", "/b"),
        (
            "ARG V=1\nFROM a\nARG V\nENV A='/x y' B=2\nENV C old form\nWORKDIR $A/${B:-3}/$V/$C",
            "/x y/2/1/old form",
        ),
        ("FROM a\nWORKDIR $HOME/a", None),
        pytest.param("FROM a\nENV A=/a\n" + "ENV A=$A$A\n" * 60 + "WORKDIR $A", None, id="doubling"),
    ],
)
def test_the_working_directory_is_known_or_unknown_and_never_guessed(text, workdir):
    assert final(text).workdir == workdir


def test_the_digest_ignores_what_does_not_reach_the_image():
    base = digest("FROM a\nCOPY x /\n", x="1")
    assert digest("# note\r\n\r\nfrom a\r\nCOPY x /", x="1", unused="2") == base
    assert digest("FROM a\nCOPY x /\n", x=trees.file(b"1", 0o664)) == base
    assert digest("FROM a\nCOPY x /\n", x="2") != base
    assert digest("FROM a\nCOPY x /\n", x=trees.file(b"1", 0o755)) != base
    assert digest("FROM a\nRUN <<E\n# 1\nE\n") != digest("FROM a\nRUN <<E\n# 2\nE\n")


@pytest.mark.parametrize(
    "line",
    [
        "COPY . /",
        "ADD x /",
        "COPY ? /",
        "COPY $UNKNOWN /",
        "COPY link /",
        "RUN --mount=target=/m true",
        "COPY x /\nFROM b",
    ],
)
def test_the_digest_covers_every_way_to_read_the_context(line):
    link = trees.TreeEntry("link", 0o777, target="x")
    assert digest(f"FROM a\n{line}", x="1", link=link) != digest(f"FROM a\n{line}", x="2", link=link)


@pytest.mark.parametrize(
    ("rules", "hidden"),
    [
        ("*.log", {"a.log"}),
        ("**/*.log", {"a.log", "d/b.log"}),
        ("/d/", {"d", "d/b.log", "d/c"}),
        ("d/**", {"d/b.log", "d/c"}),
        ("*\n!d/c", {"a.log", "d/b.log"}),
        ("#a.log\n[^a]/?", {"d/c"}),
    ],
)
def test_dockerignore_follows_dockers_rules(rules, hidden):
    context = tree({"a.log": "", "d/b.log": "", "d/c": ""})
    assert context.keys() - patterns.without_ignored(context, rules).keys() == hidden


@pytest.mark.parametrize(
    ("line", "check"),
    [
        ("HEALTHCHECK CMD curl -f x || exit 1", ("curl -f x || exit 1", 90, 30)),
        ('healthcheck --interval=1m30s --retries=2 --timeout=500ms cmd ["a", "b c"]', ("a 'b c'", 180, 0.5)),
        ("HEALTHCHECK --start-period=1h --interval=0s \\\n  CMD true", ("true", 3690, 30)),
        ("HEALTHCHECK CMD true\nHEALTHCHECK NONE", None),
        ("HEALTHCHECK CMD true\nFROM b", None),
    ],
)
def test_a_health_check_is_waited_for_as_long_as_docker_would(line, check):
    found = final(f"FROM a\n{line}").healthcheck
    assert (found and (found.command, found.start_period_seconds, found.timeout_seconds)) == check


@pytest.mark.parametrize("flag", ["--interval=5", "--retries=many"])
def test_a_health_check_that_docker_would_refuse_is_refused(flag):
    with pytest.raises(TaskError, match=f"HEALTHCHECK {flag} must be"):
        final(f"FROM a\nHEALTHCHECK {flag} CMD true")
