"""Files as frames, and back."""

import os

import pytest

from rollyard.runner import protocol
from rollyard.runner.carrying import Mirror
from rollyard.runner.reading import Walk
from rollyard.runner.writing import Copy


def make(root, **files):
    for name, text in files.items():
        path = root / name.replace("__", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


def listing(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def mode(path):
    return path.stat().st_mode & 0o7777


def test_a_folder_merges_and_only_what_is_in_it_takes_its_modes(tmp_path):
    source, image = (
        make(tmp_path / "s", sub__new="new", same="new"),
        make(tmp_path / "i", sub__old="old", same=""),
    )
    for path, bits in ((source, 0o700), (source / "sub", 0o750), (source / "same", 0o4711), (image, 0o775)):
        path.chmod(bits)
    Copy(str(image)).write(Walk(str(source)))
    assert listing(image) == {"sub/new": "new", "sub/old": "old", "same": "new"}
    assert (mode(image), mode(image / "sub"), mode(image / "same")) == (0o775, 0o750, 0o711)


@pytest.mark.parametrize(("to", "lands"), [("a/b", "a/b"), ("a/b/", "a/b/file"), ("folder", "folder/file")])
def test_a_file_lands_where_copy_would_put_it(tmp_path, to, lands):
    (tmp_path / "image/folder").mkdir(parents=True)
    Copy(f"{tmp_path}/image/{to}", "file", mode=0o640).write(Walk(str(make(tmp_path, file="x") / "file")))
    assert listing(tmp_path / "image") == {lands: "x"}
    assert mode(tmp_path / "image" / lands) == 0o640


def test_the_images_links_to_folders_are_followed(tmp_path):
    image = make(tmp_path / "image", usr__bin__sh="")
    (image / "bin").symlink_to("usr/bin")
    Copy(str(image)).write(Walk(str(make(tmp_path / "source", bin__tool="x"))))
    assert (image / "bin").is_symlink()
    assert (image / "usr/bin/tool").read_text() == "x"


@pytest.mark.parametrize("path", ["../x", "/x", "a/../../x", "a//b"])
def test_an_entry_cannot_leave_its_root(tmp_path, path):
    frames = [*Walk(str(tmp_path)), (protocol.ENTRY, protocol.encode({"path": path, "kind": "folder"}))]
    with pytest.raises(protocol.Refusal, match="unsafe path"):
        Copy(str(tmp_path)).write(frames)


def test_a_walk_counts_what_it_leaves_out(tmp_path):
    make(tmp_path, a="1", big="123456", cache__x="", sub__b="2", sub__c_tmp="")
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to("a")
    walk = Walk(str(tmp_path), ["./cache/", "*_tmp"], max_bytes=5, links=False)
    paths = [protocol.decode(payload)["path"] for kind, payload in walk if kind == protocol.ENTRY]
    assert (paths, walk.omitted, walk.overflowed) == (["", "a", "sub", "sub/b"], 3, True)


def test_a_mirror_loses_what_the_agent_deleted_and_keeps_times(tmp_path):
    sandbox, grader = (
        make(tmp_path / "s", was_folder="x", new="y"),
        make(tmp_path / "g", was_folder__a="", gone=""),
    )
    os.utime(sandbox / "new", (1, 1))
    Mirror(str(grader)).write(Walk(str(sandbox)))
    assert listing(grader) == {"was_folder": "x", "new": "y"}
    assert (grader / "new").stat().st_mtime == 1


def test_nothing_is_written_through_a_carried_link(tmp_path):
    system, app = make(tmp_path / "system", python="real"), make(tmp_path / "sandbox/app", keep="")
    (app / "out").symlink_to(system)
    (tmp_path / "sandbox/link").symlink_to("/fake")
    mirrors = []
    for source, to in (("app", "app"), ("app/keep", "app/out/python"), ("link", "app/out/python")):
        mirrors.append(Mirror(f"{tmp_path}/grader/{to}"))
        mirrors[-1].write(Walk(f"{tmp_path}/sandbox/{source}"))
    for mirror in mirrors:
        mirror.add_links()
    assert (system / "python").read_text() == "real"
