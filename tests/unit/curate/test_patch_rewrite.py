"""What patch does to one task. tests/real/test_copy_forms.py compares the results with real images."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.curate.patch.rewrite import rewrite
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.task import assemble
from tests.support.task_folders import Link, Mode, snapshot, write_task

DATA = {"environment/files/a": "a\n", "environment/one": "1\n"}
COMPOSE = "environment/docker-compose.yaml"
PICKY = {"tests/test.sh": 'if [ "$PWD" = "/" ]; then\n  echo "set a WORKDIR"\n  exit 1\nfi\n'}


@pytest.fixture
def patch(tmp_path_factory):
    def patch(lines, files=None, *, head="FROM base\nWORKDIR /app\n", **options):
        files = DATA | {"environment/Dockerfile": head + lines} | (files or {})
        original = trees.scan(write_task(tmp_path_factory.mktemp("t"), files))
        done = rewrite(original, **options)
        assert trees.digest(rewrite(done.files, **options).files) == trees.digest(done.files)
        assert done.moved or done.workdir or done.files == original
        return done

    return patch


def text(done, path):
    return trees.read(done.files, path, 1 << 20).decode()


def placements(done):
    return [tuple(each.values()) for each in json.loads(text(done, "placements.json"))["placements"]]


def test_only_the_copy_and_the_image_go_and_every_other_byte_stays(patch):
    toml = "\ufeff# mine\r\n[environment]\r\ndocker_image = \"a\"\r\nmemory  =  '2G'  # legacy\r\n"
    done = patch("COPY files/ \\\r\n /app/\r\n# end\r\n", {"task.toml": toml}, head="\ufeffFROM base\r\n")
    assert text(done, "task.toml") == toml.replace('docker_image = "a"\r\n', "")
    assert text(done, "environment/Dockerfile") == "\ufeffFROM base\r\n# end\r\n"
    assert text(done, "instruction.md") == "Do the task.\n"
    assert placements(done) == [("setup_files", "/app/")]
    assert {"setup_files/a", "environment/one"} <= done.files.keys()
    assert "environment/files" not in done.files


@pytest.mark.parametrize(
    "toml",
    [
        'environment.docker_image = "a"\n',
        'environment = { docker_image = "a", cpus = 1 }\n',
        '[environment]\ndocker_image="a"\n[agent]\n[environment.env]\nA="b"',
    ],
)
def test_the_image_is_dropped_however_the_table_is_written(patch, toml):
    assert (
        assemble("t", patch("COPY one .", {"task.toml": toml}).files, {}).manifest.environment.image is None
    )


def test_the_copies_after_the_last_run_move_and_the_rest_is_explained(patch):
    done = patch("COPY one .\nRUN cat one\nCOPY files sub\nCOPY one /etc/x\n", {"setup_files/own": ""})
    assert text(done, "environment/Dockerfile").endswith("COPY one .\nRUN cat one\n")
    assert placements(done) == [("setup_files/copy-1", "/app/sub/"), ("setup_files/copy-2/one", "/etc/x")]
    assert done.reason == "line 3, `COPY one .`: the RUN on line 4 may use its files"
    assert {"environment/one", "setup_files/own"} <= done.files.keys()


def test_a_missing_folder_was_an_empty_one(patch):
    assert "placements.json" not in patch("COPY gone/ /app/").files
    assert placements(patch("COPY gone/ /data/")) == [("/data/",)]


def test_data_that_the_tests_link_to_stays(patch):
    done = patch("COPY files/ /app/", {"tests/a": Link("../environment/files/a")})
    assert assemble("t", done.files, {}).bundle["tests/a"].size == 2


@pytest.mark.parametrize(
    ("lines", "files", "reason"),
    [
        ("COPY one /\nRUN sh /one && rm /one", {}, "RUN on line 4 may use"),
        ("COPY one /\nCOPY --from=other /one /", {}, "may overwrite"),
        ("COPY one /\nRUN rm /one \\\n", {}, "RUN on line 4 may use"),
        ("COPY one /\nRUN\\\n rm /one", {}, "RUN on line 4 may use"),
        ("ADD one /", {}, "ADD may download"),
        ("COPY --link one /", {}, "--link"),
        ("COPY --chmod=u+x one /", {}, "octal"),
        ("COPY one $HOME/", {}, "variable"),
        ("FROM other\nCOPY one .", {}, "relative"),
        ("COPY one files /x", {}, "must end with /"),
        ("COPY nothing /", {}, "nothing in environment/ matches"),
        ("COPY one /", {"environment/.dockerignore": "one"}, "nothing in environment/ matches"),
        ("COPY one /tests/", {}, "the pod itself provides /tests"),
        ("COPY one /etc/hosts", {}, "the pod itself provides /etc/hosts"),
        ("COPY link /", {"environment/link": Link("one")}, "symbolic link"),
        ("COPY files /x", {"environment/files/py": Link("/usr/bin/python3")}, "leads out"),
        ("COPY one /", {"environment/one": Mode(0o4755)}, "cannot keep the mode"),
        ("COPY --chown=7 files /x\nWORKDIR /x", {}, "would make its folder first"),
        ("COPY files /x\nWORKDIR /x/l/y", {"environment/files/l": Link(".")}, "would make its folder first"),
        ("COPY . /a\nRUN true\nCOPY one /b", {}, "holds the Dockerfile itself"),
        ("COPY one /", {COMPOSE: "services: {main: {privileged: true}}"}, "main.privileged"),
        ("COPY one /", {"placements.json": '{"first": "Ada"}'}, "did not write"),
        ("COPY one /x/", {COMPOSE: "services: {main: {tmpfs: /x}}"}, "mounts /x"),
        ("COPY one /", {COMPOSE: "services: {a: {image: i, volumes: ['./one:/1']}}"}, "reads the same files"),
        ("COPY one /", {COMPOSE: "services: {a: {build: .}}"}, "reads the same files"),
        ("COPY . /app", {COMPOSE: "services: {a: {image: i}}"}, "reads the same files"),
        ("ARG A\nCOPY one /", {COMPOSE: "services: {main: {build: {args: [A=1]}}}"}, "with arguments"),
    ],
)
def test_what_cannot_move_safely_is_left_alone_with_the_reason(patch, lines, files, reason):
    done = patch(lines, files)
    assert done.moved == 0
    assert reason in done.reason


def test_data_moves_out_of_main_beside_a_service_that_does_not_read_it(patch):
    done = patch("COPY one /", {COMPOSE: "services: {a: {image: i, volumes: ['./files:/f']}}"})
    manifest = assemble("t", done.files, {}).manifest
    assert (done.moved, len(manifest.environment.placements), len(manifest.services)) == (1, 1, 1)


@pytest.mark.parametrize(
    ("head", "toml", "file", "added"),
    [
        ("FROM base\nWORKDIR /", "", "environment/Dockerfile", "WORKDIR /\nWORKDIR /app\n"),
        ("FROM ubuntu\nUSER dev\n", "", "environment/Dockerfile", "WORKDIR /tmp\n"),
        ("FROM ubuntu\nENTRYPOINT ./x\n", "", "task.toml", 'workdir = "/app"\n'),
        ("FROM ubuntu\n", '[environment]\ndocker_image = "a"\n', "task.toml", '"a"\nworkdir = "/app"\n'),
    ],
)
def test_a_task_whose_tests_refuse_the_root_folder_gets_a_working_directory(patch, head, toml, file, added):
    assert text(patch("", PICKY | {"task.toml": toml}, head=head), file).endswith(added)


@pytest.mark.parametrize(
    ("test", "workdir"),
    [
        ("cat one", None),
        ('[ "$PWD" = "/srv" ] && exit 1', None),
        ('if [ "$PWD" = / ]; then cd /srv || exit 1; fi', None),
        ('# if [ "$PWD" = "/" ]; then exit 1; fi', None),
        ('[ "$PWD" = / ] || exit 1', None),
        ('if [ "$PWD" != "/" ]; then exit 1; fi', None),
        ('[[ $(pwd) == "/" ]] && exit 2', "/app"),
        ('[ "${PWD}" != / ] || { echo no; exit 1; }', "/app"),
        ("python3 -c \"import os; assert os.getcwd() != '/'\"", "/app"),
    ],
)
def test_any_other_task_stays_in_the_root_folder(patch, test, workdir):
    done = patch("COPY one .", {"tests/test.sh": test}, head="FROM ubuntu\n")
    assert (done.workdir, len(placements(done))) == (workdir, 2 if workdir else 1)


@pytest.mark.parametrize(
    ("line", "destinations"),
    [
        ("COPY one .", ["/", "/app/"]),
        ("COPY one /one", ["/one", "/app/one"]),
        ("COPY files/ in/put", ["/in/put/", "/app/in/put/"]),
        ("COPY files/ /app/", ["/app/"]),
    ],
)
def test_data_in_the_old_working_directory_is_also_in_the_new(patch, line, destinations):
    done = patch(line, PICKY, head="FROM base\nWORKDIR /\n")
    assert ([place[1] for place in placements(done)], done.warning) == (destinations, None)


@pytest.mark.parametrize("lines", ["COPY one .\nRUN true", "COPY one .\nENTRYPOINT rm one"])
def test_data_that_cannot_follow_the_working_directory_is_warned_of(patch, lines):
    assert "line 2 stay in /" in patch(lines, PICKY, head="FROM ubuntu\n").warning


def test_a_git_lfs_pointer_is_not_moved_as_if_it_were_the_data(patch):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    with pytest.raises(TaskError, match="git lfs pull"):
        patch("COPY one /app/", {"environment/one": pointer})


def test_a_working_directory_that_only_the_base_knows_is_kept(patch):
    assert patch("", PICKY, head="FROM base\n").workdir is None


def test_the_preamble_goes_below_the_canary_and_its_commands_work(patch, tmp_path):
    target = tmp_path / "it's here"
    lines = f'COPY ["files", "{tmp_path}/a b;c"]\nCOPY one {tmp_path}/x/renamed\n'
    done = patch(lines, {"instruction.md": "# harbor-canary\n\nGo.\n"}, with_preamble=True)
    instruction = assemble("t", done.files, {}).instruction
    assert instruction.startswith("Before you start")
    assert instruction.endswith("```\n\nGo.\n")
    trees.write(trees.below(done.files, "setup_files"), target)
    commands = instruction.split("```")[1].removeprefix("sh").replace(" /setup_files/", " ./")
    subprocess.run(["sh", "-ec", commands], cwd=target, check=True)
    assert [snapshot(tmp_path)[path][1] for path in ("a b;c/a", "x/renamed")] == [b"a\n", b"1\n"]


def test_the_preamble_is_only_for_tasks_whose_data_the_agent_can_place(patch):
    assert text(patch("COPY gone/ /app/", with_preamble=True), "instruction.md") == "Do the task.\n"
    assert "ENTRYPOINT would start" in patch("COPY one /\nENTRYPOINT x", with_preamble=True).reason


def test_a_chmod_stays_in_the_image_because_the_preamble_would_lose_it(patch):
    done = patch("COPY --chmod=755 one /app/", with_preamble=True)
    assert (done.moved, done.reason) == (0, "the set-up note would not apply --chmod")


KEYWORDS = ["COPY"] * 6 + [
    "RUN",
    "ADD",
    "WORKDIR",
    "ENV",
    "ARG",
    "USER",
    "FROM",
    "ENTRYPOINT",
    "VOLUME",
    "#",
    "",
]
WORDS = [
    "one",
    "files",
    "files/",
    "gone/",
    ".",
    "..",
    "/",
    "/x/",
    "*",
    "[",
    "$A",
    "A=/a",
    "${A:-",
    '"',
    "\\",
    "<<E",
]
WORDS += [
    "--chown=1",
    "--chmod=7",
    "--",
    "[]",
    '["one","/y"]',
    '["\\ud800","/\\u0000"]',
    '["one","/\\ud800"]',
    "\0",
    "\x0c",
]
LINES = st.tuples(st.sampled_from(KEYWORDS), st.lists(st.sampled_from(WORDS), max_size=3))


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    return trees.scan(write_task(tmp_path_factory.mktemp("any"), DATA | PICKY))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(LINES, max_size=5))
def test_any_dockerfile_is_refused_or_patched_to_a_readable_task_once(scanned, lines):
    source = "\n".join(["FROM debian", *(" ".join([keyword, *words]) for keyword, words in lines)])
    original = trees.rewritten(scanned, "environment/Dockerfile", source.encode())
    try:
        assemble("t", original, {})
    except TaskError:
        return
    patched = rewrite(original).files
    assert assemble("t", patched, {}).instruction == "Do the task.\n"
    assert rewrite(patched).files == patched
