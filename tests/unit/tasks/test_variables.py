"""A task's ${NAME}, from its files to the values that a pod gets."""

import pytest
from typer.testing import CliRunner

from rollyard.api.rollout import TaskVariable
from rollyard.attempts.wiring import with_variables
from rollyard.cli import launch
from rollyard.cli.main import build
from rollyard.cli.tasks import shared
from rollyard.client import sources
from rollyard.formats.task import Variable
from rollyard.tasks.datasets.selection import NothingToRun, check_variables
from rollyard.tasks.harbor import templates
from rollyard.util.errors import RollyardError
from tests.support.task_folders import write_task

JUDGE = 'verifier.env = {K = "${KEY}", M = "${MODEL:-small}", TEXT = "x${KEY} $$ $(A)"}'


def cli(*arguments):
    return CliRunner().invoke(build(arguments), arguments)


def settled(task, **values):
    return with_variables(task.manifest, [TaskVariable(name=k, value=v) for k, v in values.items()])


def test_a_rollout_fills_whole_templates_and_nothing_else(read, monkeypatch):
    monkeypatch.setenv("MODEL", "leaked")
    task = read(toml=JUDGE)
    assert task.manifest.variables == [Variable(name="KEY", required=True), Variable(name="MODEL")]
    assert settled(task, KEY="${MODEL}").verifier.env == {
        "K": "${MODEL}",
        "M": "small",
        "TEXT": "x${KEY} $$ $(A)",
    }
    assert settled(task, KEY="k", MODEL="").verifier.env["M"] == ""  # as in Harbor, unlike a shell
    with pytest.raises(RollyardError, match="needs KEY: pass --secret KEY=SECRET/KEY"):
        settled(task)


def test_a_steps_variable_is_the_tasks(read):
    toml = '[[steps]]\nname = "a"\nverifier.env.K = "${KEY}"'
    task = read({"steps/a/instruction.md": "Do it."}, toml=toml)
    assert settled(task, KEY="k").steps[0].verifier.env == {"K": "k"}


def test_metadata_is_never_a_template(read):
    task = read(toml=JUDGE + '\nmetadata.odd = "\\u0000a\\u0000"')
    assert settled(task, KEY="k").metadata == {"odd": "\0a\0"}


def test_only_a_named_variable_is_stored_and_that_is_said(read):
    environ = {"MODEL": "big", "KEY": "k"}
    assert templates.named_variables([], environ) == {}
    task = read(toml=JUDGE, variables=templates.named_variables(["KEY"], environ))
    assert (task.manifest.verifier.env["K"], task.manifest.variables) == ("k", [Variable(name="MODEL")])
    assert "$KEY is stored in the dataset" in task.warnings[0]


def test_no_host_env_takes_only_values_that_are_written_out():
    assert shared.variables(["A=1"], no_host_env=True) == {"A": "1"}
    with pytest.raises(RollyardError, match="write PATH=VALUE"):
        shared.variables(["PATH"], no_host_env=True)


async def test_a_task_that_needs_a_variable_is_ready_and_is_asked_for_it(tmp_path):
    write_task(tmp_path / "a", {"task.toml": JUDGE + '\nenvironment.docker_image = "i"'})
    listed = cli("tasks", "list", str(tmp_path), "--strict")
    assert (listed.exit_code, "i; needs KEY" in listed.stdout) == (0, True)
    rows = (await sources.read_tasks(sources.find_folders([tmp_path]))).index.tasks
    check_variables(rows, {"KEY"})
    with pytest.raises(NothingToRun, match="a: the task needs KEY"):
        check_variables(rows, {"MODEL"})


def test_the_secret_flag_wins_over_the_template(tmp_path):
    (tmp_path / "t.yaml").write_text("variables: [{name: A, value: a}, {name: B, value: b}]")
    assert launch.run_options(tmp_path / "t.yaml", secrets=["B=judge/token"])["variables"] == [
        {"name": "A", "value": "a"},
        {"name": "B", "secretKeyRef": {"name": "judge", "key": "token"}},
    ]


def test_a_key_given_in_place_of_a_secrets_name_is_not_echoed():
    done = cli("run", ".", "-a", "nop", "--secret", "KEY=sk-Abc123")
    assert (done.exit_code, "sk-Abc123" in done.output, "SECRET/KEY" in done.output) == (2, False, True)
