"""A patched task's agent finds exactly the files that the original Dockerfile puts in a real image.

Both versions of each task are built and run, and their agents list what they see. Most forms share one
Dockerfile, each writing to a folder of its own, because every further task costs two builds and two pods.
"""

import json

import pytest

from tests.cluster.harness import image, unique
from tests.support.building import build_flags
from tests.support.task_folders import Link, Mode, write_task

CONTEXT = {
    "a.txt": "a\r\n",
    "b.txt": Mode(0o600),
    "with space.txt": "space\n",
    "tool.sh": Mode(0o755),
    "dir/": Mode(0o750),
    "dir/one": "one\n",
    "dir/.hidden": "hidden\n",
    "dir/debug.log": "log\n",
    "dir/sub/": Mode(0o711),
    "dir/sub/two": Mode(0o640),
    "dir/sub/keep.log": "kept\n",
    "dir/sub/up": Link("../one"),
    "dir/empty/": "",
    "dir2/one": "another one\n",
}
PREPARE = (
    "RUN mkdir -p /etc /t/existing-folder/d /t/merge/sub /t/through-link/real /t/overwrite"
    " && chmod 700 /t/merge && echo old > /t/merge/old && echo old > /t/overwrite/f"
    " && chmod 755 /t/overwrite/f && chown 7:7 /t/overwrite/f && ln -s real /t/through-link/link"
    " && echo dev:x:1234:2345::/tmp:/bin/sh > /etc/passwd"
    " && printf 'dev:x:2345:\\nops:x:99:\\n' > /etc/group\n"
)
FORMS = {
    "file": "COPY a.txt /t/file/",
    "folder": "COPY dir /t/folder",
    "several": "COPY a.txt tool.sh dir2/ /t/several/",
    "glob": "COPY *.txt dir? /t/glob/",
    "relative": "WORKDIR /t/relative\nCOPY a.txt .\nCOPY dir ./x/../y",
    "rename": "COPY a.txt /t/rename/new.txt",
    "existing-folder": "COPY a.txt /t/existing-folder/d",
    "json": 'COPY ["with space.txt", "/t/json/new name/"]',
    "chown": "COPY --chown=dev:ops dir /t/chown/made/here/",
    "chown-number": "COPY --chown=55 a.txt /t/chown-number/a.txt",
    "chown-name": "COPY --chown=dev a.txt /t/chown-name/",
    "chmod": "COPY --chmod=751 dir2 tool.sh /t/chmod/",
    "chmod-folders": "COPY --chmod=750 dir /t/chmod-folders/d",
    "merge": "COPY dir/ /t/merge/\nCOPY dir2/ /t/merge/",
    "overwrite": "COPY b.txt /t/overwrite/f",
    "through-link": "COPY dir2 /t/through-link/link",
    "variable": "ARG NAME=a\nENV WHERE=/t/variable\nCOPY ${NAME}.txt \\\n  $WHERE/",
}
TASKS = {
    "forms": {"Dockerfile": PREPARE + "\n".join(FORMS.values())},
    "dockerignore": {
        "Dockerfile": "COPY . /t/dockerignore/",
        ".dockerignore": "# no logs\n**/*.log\n!dir/sub/keep.log\ndir2\n/b.txt\n",
    },
    "workdir-after": {"Dockerfile": "COPY dir /t/workdir-after\nWORKDIR /t/workdir-after/sub"},
    "user": {"Dockerfile": "USER 1000:1000\nCOPY a.txt b.txt /t/user/\nCOPY --chown=1000 dir /t/user/d"},
}
LIST = (
    "echo /t/. $(id -u) $PWD; find /t -exec stat -c '%n %F %a %u:%g %N' {} +;"
    " find /t -type f -exec md5sum {} + 2>&1 | sed -E 's/^([0-9a-f]{32})  (.*)/\\2 \\1/'"
)


@pytest.fixture(scope="module")
def runs(cluster, tmp_path_factory):
    root, base = tmp_path_factory.mktemp("forms") / unique("forms"), image("busybox")
    for name, files in TASKS.items():
        files = CONTEXT | files | {"Dockerfile": f"FROM {base}\n{files['Dockerfile']}\n"}
        write_task(root / "original" / name, {f"environment/{path}": each for path, each in files.items()})
    patch = cluster.cli("tasks", "patch", root / "original", "--out", root / "patched", "-o", "json")
    assert json.loads(patch.stdout)["counts"]["Patched"] == len(TASKS)
    assert not any("COPY" in path.read_text() for path in root.glob("patched/*/environment/Dockerfile"))
    cluster.cli("tasks", "build", root, *build_flags())
    uri = json.loads(cluster.cli("tasks", "push", root, "--strict", "-o", "json").stdout)["uri"]
    names = [f"{version}/{name}" for name in TASKS for version in ("original", "patched")]
    return {
        name: cluster.run(LIST, name="copy", task={"dataset": {"uri": uri, "name": name}}) for name in names
    }


def listing(rollout, folder):
    rollout.wait("Completed")
    lines = rollout.text("agent.log").splitlines()
    return sorted(line for line in lines if line.startswith(("/t/. ", f"/t/{folder}/", f"/t/{folder} ")))


@pytest.mark.parametrize("form", [*FORMS, *list(TASKS)[1:]])
def test_the_staged_files_equal_those_of_the_real_image(runs, form):
    task = "forms" if form in FORMS else form
    built = listing(runs[f"original/{task}"], form)
    assert any("regular file" in line for line in built)
    assert listing(runs[f"patched/{task}"], form) == built
