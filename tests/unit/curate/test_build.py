"""`tasks build` against a scripted stand-in for docker. The cluster tests use a real engine."""

import json

import pytest
from typer.testing import CliRunner

from rollyard.cli.main import build
from rollyard.tasks import folders
from tests.support.task_folders import Mode, snapshot, write_files, write_task

SCRIPTED_DOCKER = """#!/bin/sh
here=$(dirname "$0")
echo "$@" >> "$here/calls"
case $1 in
build)
    while [ "$1" != --file ]; do shift; done
    if grep -q 'RUN false' "$2"; then echo 'step 2 broke' >&2; exit 1; fi
    if grep -q 'RUN sleep' "$2"; then exec sleep 60; fi ;;
image) cat "$here/inspected" ;;
push) [ ! -e "$here/registry-down" ] ;;
esac
"""


@pytest.fixture
def root(tmp_path):
    write_files(
        tmp_path, {"docker": Mode(0o755, SCRIPTED_DOCKER), "inspected": '[{"Config": {}}]', "calls": ""}
    )
    for name, base in {"a": "one", "b": "one", "c": "two"}.items():
        write_task(tmp_path / "tasks" / name, {"environment/Dockerfile": f"# {name}\nFROM {base}\n"})
    return tmp_path / "tasks"


def run(root, *flags):
    """The exit code, the summary, and the engine's commands."""
    calls = root.parent / "calls"
    calls.write_text("")
    arguments = ["tasks", "build", str(root), "--engine", str(root.parent / "docker"), "-o", "json", *flags]
    result = CliRunner().invoke(build(arguments), arguments, catch_exceptions=False)
    return (
        result.exit_code,
        json.loads(result.stdout),
        [line.split()[0] for line in calls.read_text().splitlines()],
    )


def manifests(root):
    return {each.name: folders.read(each).manifest for each in folders.find(root)}


def images(root):
    return {name: manifest.environment.image for name, manifest in manifests(root).items()}


def test_each_environment_is_built_and_pushed_once_and_recorded(root):
    code, summary, calls = run(root, "--push", "registry.example/envs")
    assert (code, calls.count("build"), calls.count("push")) == (0, 2, 2)
    assert summary["images"] == {
        each.environment.digest: each.environment.image for each in manifests(root).values()
    }
    assert images(root)["a"].startswith("registry.example/envs:env-")
    write_task(root / "d", {"environment/Dockerfile": "FROM one"})
    assert run(root, "--push", "registry.example/envs")[2] == []
    assert images(root)["d"] == images(root)["a"] != images(root)["c"]


def test_a_services_image_is_built_recorded_and_built_again_when_it_changes(root):
    compose = "services: {api: {build: api}, twin: {image: $MAIN_IMAGE_NAME}, db: {image: redis}}"
    write_files(root / "a/environment", {"docker-compose.yaml": compose, "api/Dockerfile": "FROM three"})

    def services():
        return [each.environment.image for each in manifests(root)["a"].services]

    assert services() == [None, None, "redis"]
    assert run(root, "--push", "registry.example/envs")[2].count("build") == 3
    api, twin, _ = services()
    assert (api.startswith("registry.example/envs:env-"), twin) == (True, images(root)["a"])
    assert (root / "a/environment/docker-compose.yaml").read_text() == compose
    write_files(root / "a/environment", {"api/Dockerfile": "FROM four"})
    assert services()[0] is None
    assert run(root, "--push", "registry.example/envs")[2].count("build") == 1


def test_a_tasks_own_file_of_our_name_is_not_replaced(root):
    write_files(root / "a", {"images.json": '{"cats": 3}'})
    (root.parent / "inspected").write_text('[{"Config": {"User": "agent"}}]')
    code, summary, _ = run(root)
    assert (code, "did not write" in summary["failed"][0]["reason"]) == (1, True)
    assert (root / "a/images.json").read_text() == '{"cats": 3}'


def test_loading_uses_one_archive_and_follows_a_build_that_went_nowhere(root):
    run(root)
    assert run(root, "--load", f"{root.parent}/docker loader")[2][-2:] == ["save", "loader"]


def test_a_build_that_goes_nowhere_does_not_replace_a_delivered_image(root):
    run(root, "--push", "registry.example/envs")
    before = snapshot(root)
    assert (run(root)[2], snapshot(root)) == ([], before)


def test_a_build_gets_only_the_variables_that_are_named(root, monkeypatch):
    monkeypatch.setenv("MIRROR", "near")
    (root.parent / "docker").rename(root.parent / "podman")
    run(root, "--engine", str(root.parent / "podman"), "--build-arg", "MIRROR", "--build-arg", "A=b")
    assert (
        "--http-proxy=false --build-arg=MIRROR=near --build-arg=A=b " in (root.parent / "calls").read_text()
    )


def test_an_image_that_was_not_delivered_is_not_recorded(root):
    write_files(root.parent, {"registry-down": ""})
    assert run(root, "--push", "registry.example/envs")[0] == run(root, "--load", "false")[0] == 1
    assert set(images(root).values()) == {None}


@pytest.mark.parametrize(
    ("line", "reason"), [("RUN false", "step 2 broke"), ("RUN sleep", "stopped after 0.3 s")]
)
def test_a_failed_build_says_why_and_does_not_stop_the_rest(root, line, reason):
    timeout = "environment.build_timeout_sec = 0.3" if "sleep" in line else ""
    write_task(root / "a", {"environment/Dockerfile": f"FROM one\n{line}", "task.toml": timeout})
    code, summary, _ = run(root)
    assert code == 1
    assert reason in summary["environments"][0]["reason"]
    assert [bool(image) for image in images(root).values()] == [False, True, True]


def test_an_edited_dockerfile_outdates_its_image(root):
    run(root)
    write_files(root / "c", {"environment/Dockerfile": "FROM three"})
    assert images(root)["c"] is None
    assert run(root)[2].count("build") == 1
    assert images(root)["c"]


def test_somebody_elses_image_is_replaced_only_with_all(root):
    write_files(root / "c", {"task.toml": '[environment]\r\ndocker_image = "theirs"  # why\r\n'})
    run(root)
    assert images(root)["c"] == "theirs"
    for flags in (["--dry-run"], []):
        assert run(root, "--all", *flags)[1]["environments"][1]["replaced"] == {"c": "theirs"}
    assert (
        root / "c/task.toml"
    ).read_bytes().decode() == f'[environment]\r\ndocker_image = "{images(root)["c"]}"  # why\r\n'
    assert images(root)["c"] != "theirs"


def test_what_an_image_inherits_from_its_base_reaches_the_manifest(root):
    write_files(root.parent, {"inspected": '[{"Config": {"User": "dev", "Entrypoint": ["tini", "--"]}}]'})
    run(root)
    environment = manifests(root)["b"].environment
    assert (environment.user, environment.entrypoint) == ("dev", ["tini", "--", "sh", "-c", "sleep infinity"])


def test_a_verifiers_image_is_recorded_and_its_settings_stay(root):
    toml = '[verifier]\nenvironment_mode = "separate"\n\n[environment]\ncpus = 2\nenv = { A = "b" }\n'
    write_files(root / "a", {"task.toml": toml, "tests/Dockerfile": "FROM grader\nCOPY . /tests"})
    _, summary, _ = run(root)
    grading = manifests(root)["a"].verifier_environment
    assert (grading.image, grading.cpus, grading.env) == (summary["images"][grading.digest], 2, {"A": "b"})


@pytest.mark.parametrize(("flag", "builds"), [("--dry-run", 0), ("--no-record", 2)])
def test_the_tasks_can_stay_untouched(root, flag, builds):
    before = snapshot(root)
    _, summary, calls = run(root, flag)
    assert (len(summary["images"]), calls.count("build"), snapshot(root)) == (2, builds, before)
