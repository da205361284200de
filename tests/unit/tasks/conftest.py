import pytest

from rollyard.tasks import folders
from tests.support.task_folders import write_task


@pytest.fixture
def read(tmp_path_factory):
    def read(files=None, *, toml=None, variables=None):
        files = (files or {}) | ({} if toml is None else {"task.toml": toml})
        return folders.read(folders.Folder("t", write_task(tmp_path_factory.mktemp("t"), files)), variables)

    return read
