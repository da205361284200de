"""The client and the operator choose the same tasks."""

import pytest

from rollyard.api.benchmark import Select
from rollyard.client import sources
from rollyard.tasks.datasets.selection import select_tasks
from tests.support.task_folders import write_task


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ({"include": ["t[1]"]}, ["t1", "t[1]"]),
        ({"exclude": ["t[1]"]}, ["u"]),
        ({"limit": 2}, ["t1", "t[1]"]),
        ({"names": ["u", "broken", "t1", "t[1]"], "limit": 2}, ["u", "t1"]),
    ],
)
async def test_folders_and_a_dataset_give_one_selection(tmp_path, select, expected):
    for name in ("t[1]", "t1", "u"):
        write_task(tmp_path / name, {"task.toml": 'environment.docker_image = "a"'})
    write_task(tmp_path / "broken", {"instruction.md": ""})
    write_task(tmp_path / "no-image")
    select = Select(**select)
    local = await sources.read_tasks(sources.find_folders([tmp_path], select), limit=select.limit)
    whole = await sources.read_tasks(sources.find_folders([tmp_path]))
    assert [task.manifest.name for task in local.tasks if sources.can_run(task)] == expected
    assert [task.name for task in select_tasks(whole.index, select, {})[0]] == expected
