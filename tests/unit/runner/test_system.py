"""Users, processes and the cgroup."""

import socket
import subprocess
import sys

import pytest

from rollyard.runner.processes import Process, foreground
from rollyard.runner.protocol import Refusal
from rollyard.runner.users import User, find_owner, find_user


@pytest.fixture
def etc(tmp_path):
    (tmp_path / "passwd").write_text("# note\nann:x:1000:50::/home/ann:/bin/sh\r\nbroken:x:\n")
    (tmp_path / "group").write_text("staff:x:50:\ndocker:x:99:bob,ann\n")
    return str(tmp_path)


@pytest.mark.parametrize(
    ("spec", "user"),
    [
        ("ann", User(1000, 50, [50, 99], "/home/ann")),
        ("1000", User(1000, 50, [50, 99], "/home/ann")),
        ("ann:docker", User(1000, 99, [99], "/home/ann")),
        ("7", User(7, 0, [0], "/")),
        ("root", User(0, 0, [0], "/")),
    ],
)
def test_users_are_resolved_as_a_runtime_does(etc, spec, user):
    assert find_user(spec, etc) == user


@pytest.mark.parametrize(
    ("spec", "owner"), [("ann", (1000, 50)), ("1000", (1000, 1000)), ("7:docker", (7, 99))]
)
def test_owners_are_resolved_as_copy_does(etc, spec, owner):
    assert find_owner(spec, etc) == owner


@pytest.mark.parametrize(("spec", "words"), [("bob", "no user 'bob'"), ("ann:wheel", "no group 'wheel'")])
def test_an_unknown_name_is_refused(etc, spec, words):
    with pytest.raises(Refusal, match=words):
        find_user(spec, etc)


def test_the_foreground_is_a_job_without_what_left_it():
    table = [
        Process(10, 0, 1, 10, 0b111, "agent"),
        Process(11, 0, 10, 10, 0b100, "bash"),
        Process(12, 0, 11, 10, 0, "make"),
        Process(13, 0, 11, 10, 0b110, "ampersand"),
        Process(14, 0, 13, 10, 0, "its worker"),
        Process(15, 0, 11, 10, 0b001, "nohup"),
        Process(16, 0, 11, 16, 0, "setsid"),
        Process(17, 0, 1, 10, 0, "orphan"),
    ]
    assert [process.name for process in foreground(table, 10)] == ["agent", "bash", "make"]
    assert [process.name for process in foreground(table[2:], 10, known=table[:3])] == ["make"]


def test_a_runner_that_is_not_the_first_process_lists_only_its_own():
    script = """
import subprocess
from rollyard.runner.processes import descendants
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
print([process.pid for process in descendants()] == [child.pid])
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"True\n"


def complaint_of_runner(folder, seconds):
    script = "import sys; from rollyard.runner.main import main; sys.exit(main())"
    ended = subprocess.run([sys.executable, "-c", script, "socket", seconds], cwd=folder, capture_output=True)
    assert ended.returncode == 1
    return ended.stderr.decode()


def test_a_runner_without_a_sidecar_gives_up(tmp_path):
    assert "no sidecar answered" in complaint_of_runner(tmp_path, "0")


def test_a_runner_does_not_wait_for_a_sidecar_that_has_ended(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    assert "the sidecar ended" in complaint_of_runner(tmp_path, "30")
