"""What one folder's changes make of a copy of it as it was."""

import os
import random
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from rollyard.runner import changes
from rollyard.runner.changes import Baseline
from rollyard.runner.protocol import ENTRY, Refusal, decode
from rollyard.runner.replaying import Replay

START = "mkdir -p a/deep b; echo 1 >a/one; echo 2 >a/deep/two; echo 3 >b/one; echo 4 >top; ln -s top link"
EDITS = [
    "echo new >fresh",
    "echo more >>a/one",
    "rm top",
    "rm -r a",
    "mv a moved",
    "mv a swap; mv b a; mv swap b",
    "rm -r b; echo file >b",
    "rm top; mkdir top; touch top/inside",
    "rm -r a; ln -s b a",
    "ln -sfn /nowhere link",
    "ln b/one twin",
    "mkfifo pipe",
    "chmod 4711 b/one",
    "chmod 2750 b",
    "echo same >a/one; touch -d 2001-01-01 a/one",
    "mkdir -p empty/too; : >nothing",
    "head -c 300000 /dev/urandom >large",
    "touch $'\\xff\\n'",
]


def shell(folder, script):
    subprocess.run(["bash", "-c", script], cwd=folder, stderr=subprocess.DEVNULL)


def picture(root):
    """Everything that a test could ask of the files, but for the times of those that did not change."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            status = os.lstat(path)
            found[path] = [status.st_mode, status.st_uid, path.is_symlink() and path.readlink()]
            if stat.S_ISREG(status.st_mode):
                found[path] += [path.read_bytes(), status.st_nlink, status.st_mtime < 1e9]
    return found


def kept(root, script):
    root.mkdir()
    shell(root, START)
    baseline = Baseline([str(root)], [str(root / "tests")])
    shell(root, script)
    return list(baseline.changes())


def replayed(root, frames):
    shutil.rmtree(root)
    root.mkdir()
    shell(root, START)
    replay = Replay()
    for frame in frames:  # a part may end anywhere
        replay.write([frame])
    replay.finish()
    return picture(root)


@pytest.mark.parametrize(
    "script", [*EDITS, *("; ".join(random.Random(seed).sample(EDITS, 6)) for seed in range(40))]
)
def test_a_replay_leaves_the_files_as_the_agent_did(tmp_path, script):
    frames = kept(tmp_path / "root", script)
    assert picture(tmp_path / "root") == replayed(tmp_path / "root", frames)


def test_only_what_changed_is_kept_and_never_the_tests(tmp_path):
    frames = kept(tmp_path / "root", "echo more >>a/deep/two; mkdir tests; touch tests/x")
    paths = [decode(payload)["path"] for kind, payload in frames if kind == ENTRY]
    assert paths == [f"{tmp_path}/root", f"{tmp_path}/root/a/deep/two"]


def test_what_a_newer_image_adds_beside_the_work_stays(tmp_path):
    frames = kept(tmp_path / "root", "rm b/one; touch b/mine")
    shell(tmp_path / "root", "rm b/mine; touch b/one b/pytest")
    replay = Replay()
    replay.write(frames)
    replay.finish()
    assert sorted(each.name for each in (tmp_path / "root/b").iterdir()) == ["mine", "pytest"]


def test_too_much_is_refused_and_not_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "MAX_BYTES", 1000)
    with pytest.raises(Refusal, match="over the limit"):
        kept(tmp_path / "root", "head -c 2000 /dev/zero >large")
