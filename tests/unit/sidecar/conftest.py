import tempfile
from pathlib import Path

import pytest

from tests.unit.sidecar.playing import compiled_pytest, python_pod
from tests.unit.sidecar.pod import Pod

__all__ = ["compiled_pytest", "python_pod"]


@pytest.fixture
def pod():
    # Not tmp_path, which can be longer than a socket's path may be.
    with tempfile.TemporaryDirectory() as folder:
        pod = Pod(Path(folder).resolve())
        yield pod
        pod.close()
