"""Reading a task that has [[steps]]."""

import pytest

from rollyard.curate.check.variants import prepare
from rollyard.curate.patch.rewrite import rewrite
from rollyard.curate.solve.files import refuse_steps
from rollyard.formats.task import ProcessSettings
from rollyard.tasks import folders
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError, Unsupported
from tests.support.task_folders import Link, write_task

TWO = '[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n'
FILES = {
    "task.toml": TWO,
    "instruction.md": None,
    "steps/a/instruction.md": "A.\n",
    "steps/b/instruction.md": "B.\n",
}
SETTINGS = """
multi_step_reward_strategy = "final"
artifacts = ["/all"]
agent = { timeout_sec = 10, user = "ann" }
verifier = { env = { A = "task", B = "task" }, collect = [{ command = "all" }] }
[[steps]]
name = "a"
min_reward = 0
[[steps]]
name = "b"
min_reward = { style = 0.5 }
artifacts = ["/own"]
agent = { user = 0 }
healthcheck = { command = "true" }
[steps.verifier]
timeout_sec = 5
env = { B = "step" }
environment_mode = "separate"
collect = [{ command = "own" }]
"""


@pytest.fixture
def folder(tmp_path_factory):
    return lambda files=None: folders.Folder(
        "t", write_task(tmp_path_factory.mktemp("t"), FILES | (files or {}))
    )


def texts(task):
    return {
        path: trees.read(task.bundle, path, 1000).decode()
        for path, entry in task.bundle.items()
        if entry.kind == "file" and path.startswith("steps/")
    }


def test_a_step_has_the_tasks_settings_under_its_own(folder):
    task = folders.read(folder({"task.toml": SETTINGS}))
    first, second = task.manifest.steps
    assert (task.warnings, task.manifest.last_step_counts, task.manifest.separate) == ([], True, True)
    assert (first.agent, first.separate) == (ProcessSettings(timeout_seconds=10, user="ann"), False)
    assert (second.agent, second.separate) == (ProcessSettings(timeout_seconds=10, user="0"), True)
    assert second.verifier == ProcessSettings(timeout_seconds=5, env={"A": "task", "B": "step"})
    assert (first.min_rewards, second.min_rewards) == ({"reward": 0}, {"style": 0.5})
    assert [each.source for each in second.artifacts] == ["/all", "/own"]
    assert [each.command for each in second.collect] == ["all", "own"]
    assert second.healthcheck.command == "true"


def test_a_steps_tests_lie_over_the_tasks_and_its_solution_replaces_the_tasks(folder):
    files = {
        "tests/test.sh": "shared\n",
        "tests/helper": "helper",
        "solution/solve.sh": "shared\n",
        "solution/data": "data",
        "steps/b/instruction.md": "\ufeff<!-- harbor-canary GUID 1234 -->\r\nB.\r\n",
        "steps/b/tests/test.sh": "\ufeffown\r\n",
        "steps/b/tests/.harborignore": "notes",
        "steps/b/tests/notes": "",
        "steps/b/tests/linked": Link("../../../solution/data"),
        "steps/b/solution/solve.sh": "own\r\n",
        "steps/b/workdir/setup.sh": "setup\r\n",
    }
    task = folders.read(folder(files))
    assert task.manifest.has_solution
    assert texts(task) == {
        "steps/1/instruction.md": "A.\n",
        "steps/1/tests/test.sh": "shared\n",
        "steps/1/tests/helper": "helper",
        "steps/1/solution/solve.sh": "shared\n",
        "steps/1/solution/data": "data",
        "steps/2/instruction.md": "B.\n",
        "steps/2/tests/test.sh": "own\n",
        "steps/2/tests/helper": "helper",
        "steps/2/tests/linked": "data",
        "steps/2/solution/solve.sh": "own\n",
        "steps/2/workdir/setup.sh": "setup\n",
    }


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"steps/b/instruction.md": None}, "steps/b/instruction.md is missing"),
        ({"tests/test.sh": None, "steps/a/tests/test.sh": "true"}, "step b: tests/test.sh is missing"),
        ({"task.toml": TWO.replace('"b"', '"A"')}, "two steps are named 'A'"),
        ({"task.toml": TWO.replace('"b"', '"../tests"')}, "must be named as its folder"),
        ({"task.toml": TWO.replace('"b"', '".."')}, "must be named as its folder"),
        ({"task.toml": TWO + "min_reward = nan"}, "min_reward must be a finite number"),
        ({"task.toml": TWO + 'artifacts = ["../x"]'}, "without '..'"),
        ({"task.toml": TWO * 26}, "length <= 50"),
    ],
)
def test_a_broken_step_is_named(folder, files, words):
    with pytest.raises(TaskError, match=words):
        folders.read(folder(files))


def test_a_misspelt_key_of_a_step_is_a_warning(folder):
    (warning,) = folders.read(folder({"task.toml": TWO + "min_rewards = 1"})).warnings
    assert warning.endswith("steps.min_rewards is ignored; the nearest known key is steps.min_reward")


def test_a_grader_of_one_steps_own_is_refused_by_name(folder):
    files = {
        "task.toml": TWO + 'verifier.environment_mode = "separate"',
        "steps/b/tests/Dockerfile": "FROM a",
    }
    with pytest.raises(Unsupported, match="steps/b/tests/Dockerfile"):
        folders.read(folder(files))


def test_check_needs_a_solution_for_every_step(folder):
    files = {"task.toml": f'environment.docker_image = "i"\n{TWO}', "steps/a/solution/solve.sh": "true"}
    assert prepare(folder(files), {}).finding.verdict == "NoSolution"
    assert prepare(folder(files | {"steps/b/solution/solve.sh": "true"}), {}).finding is None


def test_patch_moves_data_notes_it_in_the_first_step_and_reads_every_steps_tests(folder):
    files = {
        "environment/Dockerfile": "FROM debian\nCOPY data /srv/\n",
        "environment/data": "1",
        "steps/b/tests/test.sh": 'if [ "$PWD" = "/" ]; then exit 1; fi',
    }
    done = rewrite(trees.scan(folder(files).path), with_preamble=True)
    assert (done.moved, done.workdir) == (1, "/app")
    assert b"/setup_files" in trees.read(done.files, "steps/a/instruction.md", 1000)


def test_solve_refuses_steps_by_name(folder):
    with pytest.raises(TaskError, match=r"it has \[\[steps"):
        refuse_steps(folder().path)
