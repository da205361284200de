import gzip
import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rollyard.cli.main import build
from rollyard.curate.patch import output
from rollyard.tasks import folders
from tests.support.nemotron import generate
from tests.support.tar_members import UNSAFE, member, tar
from tests.support.task_folders import MINIMAL, names, snapshot, write_files, write_task


def patch(*arguments):
    arguments = ["tasks", "patch", *map(str, arguments), "-o", "json"]
    result = CliRunner().invoke(build(arguments), arguments)
    return result, json.loads(result.stdout or "null")


def visible(folder):
    return [name for name in names(folder) if name != ".rollyard-patched"]


def task_members(name):
    return [member(f"{name}/{path}", data=text.encode()) for path, text in MINIMAL.items()]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("shards"), 20)


def test_shards_stay_apart_and_share_images(shards, tmp_path):
    result, summary = patch(*shards.tarballs, "--out", tmp_path)
    assert (result.exit_code, summary["imagesBefore"], summary["imagesAfter"]) == (0, 20, 10)
    assert [each.name for each in folders.find(tmp_path)] == sorted(each.name for each in shards.tasks)
    assert (tmp_path / shards.tasks[0].name / "setup_files/run.sh").stat().st_mode == 0o100755


def test_a_second_run_changes_nothing_and_keeps_what_was_added_since(shards, tmp_path):
    patch(shards.tarballs[0], "--out", tmp_path)
    task = tmp_path / shards.tasks[0].name
    built = (task / "task.toml").read_text() + 'docker_image = "built"\n'
    write_files(task, {"solution/solve.sh": "true", "task.toml": built})
    before = snapshot(tmp_path)
    result, summary = patch(shards.tarballs[0], "--out", tmp_path)
    assert (result.exit_code, summary["written"], snapshot(tmp_path)) == (0, 0, before)


def test_a_changed_task_is_replaced_only_when_asked(tmp_path):
    source, out = write_task(tmp_path / "in/t").parent, tmp_path / "out"
    patch(source, "--out", out)
    untouched = snapshot(write_task(source / "t", {"instruction.md": "New."}))
    assert "--overwrite" in patch(source, "--out", out)[1]["tasks"][0]["reason"]
    assert patch(source, "--out", out, "--overwrite")[1]["written"] == 1
    assert snapshot(out / "t") == snapshot(source / "t") == untouched


BUILT = f"registry.example/envs:env-{'0' * 24}"


@pytest.fixture
def worked_on(tmp_path):
    """A source, and its output after `solve`, `build` and a person have been there."""
    source = write_task(tmp_path / "in/t", {"tests/old.py": "", "solution/solve.sh": "# placeholder"})
    patch(source.parent, "--out", tmp_path / "out")
    added = {
        "solution/solve.sh": "mine",
        "solution/candidates/1.sh": "one",
        "notes": "n",
        "tests/more.py": "m",
    }
    write_files(tmp_path / "out/t", added | {"task.toml": f'[environment]\ndocker_image = "{BUILT}"\n'})
    return source, tmp_path / "out/t", added


def test_overwrite_keeps_what_others_added(worked_on):
    source, task, added = worked_on
    assert patch(source.parent, "--out", task.parent)[0].exit_code == 0
    (source / "tests/old.py").unlink()
    write_files(source, {"instruction.md": "New.", "task.toml": "[agent]\ntimeout_sec = 5\n"})
    refused = patch(source.parent, "--out", task.parent)[1]["tasks"][0]["reason"]
    assert "differs in instruction.md, task.toml, tests/old.py" in refused
    patch(source.parent, "--out", task.parent, "--overwrite")
    assert {path: (task / path).read_text() for path in added} == added
    assert ((task / "instruction.md").read_text(), (task / "tests/old.py").exists()) == ("New.", False)
    settings = folders.read_settings(task)
    assert (settings.agent.timeout_sec, settings.environment.docker_image) == (5, BUILT)
    assert patch(source.parent, "--out", task.parent)[1]["written"] == 0


@pytest.mark.parametrize("has_record", [True, False])
def test_overwrite_saves_and_names_an_edit_that_it_undoes(worked_on, has_record):
    source, task, _ = worked_on
    if not has_record:
        shutil.rmtree(task.parent / ".rollyard-patched")
    write_files(task, {"tests/test.sh": "edited"})
    warnings = patch(source.parent, "--out", task.parent, "--overwrite")[1]["tasks"][0]["warnings"]
    assert ".rollyard-replaced/1/tests/test.sh" in warnings[1]
    assert (task / ".rollyard-replaced/1/tests/test.sh").read_text() == "edited"
    assert (task / "tests/test.sh").read_text() == MINIMAL["tests/test.sh"]
    assert (task / "solution/solve.sh").read_text() == "mine"


def test_a_solution_that_came_from_the_source_follows_it(tmp_path):
    for script in ("first", "second"):
        write_task(tmp_path / "in/t", {"solution/solve.sh": script})
        patch(tmp_path / "in", "--out", tmp_path / "out", "--overwrite")
    assert snapshot(tmp_path / "out/t") == snapshot(tmp_path / "in/t")


def test_a_kill_in_the_middle_of_an_overwrite_loses_no_solution(worked_on, monkeypatch):
    source, task, _ = worked_on
    write_files(source, {"instruction.md": "New."})
    rename = Path.rename
    with monkeypatch.context() as killed:
        killed.setattr(Path, "rename", lambda path, to: sys.exit(137) if to == task else rename(path, to))
        patch(source.parent, "--out", task.parent, "--overwrite")
    assert not task.exists()
    patch(source.parent, "--out", task.parent, "--overwrite")
    assert (task / "solution/solve.sh").read_text() == "mine"


def test_an_interrupted_run_leaves_whole_tasks_and_is_resumed(shards, tmp_path, monkeypatch):
    write, calls = output.trees.write, []

    def die_in_the_fourth(files, into):
        calls.append(into)
        write(dict(sorted(files.items())[:3]) if len(calls) == 4 else files, into)
        if len(calls) == 4:
            monkeypatch.setattr(output, "remove", lambda _: None)  # a kill cleans nothing up
            raise SystemExit(137)

    monkeypatch.setattr(output.trees, "write", die_in_the_fourth)
    patch(shards.tarballs[0], "--out", tmp_path / "resumed")
    monkeypatch.undo()
    assert len([folders.read(each) for each in folders.find(tmp_path / "resumed")]) == 3
    assert patch(shards.tarballs[0], "--out", tmp_path / "resumed")[1]["written"] == 7
    patch(shards.tarballs[0], "--out", tmp_path / "whole")
    assert snapshot(tmp_path / "resumed") == snapshot(tmp_path / "whole")


def test_a_dry_run_writes_nothing_and_too_many_images_get_advice(tmp_path):
    for name, lines in {"a": "RUN x\nRUN y", "b": "RUN x\nRUN z", "c": "RUN p\nRUN q\nRUN r"}.items():
        write_task(tmp_path / "in" / name, {"environment/Dockerfile": f"FROM base\n{lines}"})
    result, summary = patch(tmp_path / "in", "--out", tmp_path / "out", "--dry-run", "--max-images", 2)
    assert (result.exit_code, names(tmp_path)) == (4, ["in"])
    assert summary["nearest"][0]["difference"] == ["- RUN y", "+ RUN z"]
    assert "- a (1 task) and + b (1 task)" in result.stderr


def test_the_output_may_not_overlap_a_source(tmp_path):
    result, _ = patch(write_task(tmp_path / "t").parent, "--out", tmp_path / "out")
    assert "overlaps" in str(result.exception)


@pytest.mark.parametrize("compression", ["", "bz2", "xz"])
def test_tarballs_of_one_name_stay_apart_and_hard_links_work(tmp_path, compression):
    data = tar([*task_members("t"), member("t/tests/same", tarfile.LNKTYPE, "t/instruction.md")], compression)
    write_files(tmp_path, {"easy/data.tar": data, "hard/data.tar": data})
    patch(tmp_path / "easy/data.tar", tmp_path / "hard/data.tar", "--out", tmp_path / "out")
    assert [each.name for each in folders.find(tmp_path / "out")] == ["easy/data/t", "hard/data/t"]
    assert (tmp_path / "out/easy/data/t/tests/same").read_text() == MINIMAL["instruction.md"]


@pytest.mark.parametrize("case", UNSAFE)
def test_an_unsafe_member_is_refused_and_the_other_tasks_go_on(tmp_path, case):
    outside = write_files(tmp_path, {"outside": "mine"}) / "outside"
    write_files(tmp_path, {"s.tgz": tar([*task_members("t"), *UNSAFE[case](outside), *task_members("good")])})
    result, summary = patch(tmp_path / "s.tgz", "--out", tmp_path / "out")
    assert (result.exit_code, summary["counts"]["Failed"]) == (1, 1)
    assert names(tmp_path / "out/s") == (["good", "t"] if case == "absolute path" else ["good"])
    assert (names(tmp_path), visible(tmp_path / "out")) == (
        ["out", "outside", "s.tgz"],
        ["s"],
    )
    assert outside.read_text() == "mine"


def bomb():
    header, _ = member("t/big")
    header.size = 4 << 30
    return gzip.compress(header.tobuf() + bytes(1 << 20))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (bomb(), "more than 256 MiB, the limit"),
        (tar(task_members("t"))[:-20], "not a sound tar archive"),
        (tar(task_members("t"), "")[:3584], "not a sound tar archive"),
        (b"<html>Not found</html>", "not a sound tar archive"),
        (tar([member("README")]), "holds no task"),
    ],
    ids=["bomb", "cut gzip", "cut tar", "not tar", "no task"],
)
def test_a_bad_tarball_is_reported_and_the_next_is_patched(tmp_path, data, reason):
    write_files(tmp_path, {"bad.tgz": data, "good.tgz": tar(task_members("t"))})
    result, summary = patch(tmp_path / "bad.tgz", tmp_path / "good.tgz", "--out", tmp_path / "out")
    assert (result.exit_code, visible(tmp_path / "out")) == (1, ["good"])
    assert reason in summary["tasks"][0]["reason"]
