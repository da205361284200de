"""Tests against large real parts, on the native cluster. `make test-real` runs them, and CI does not.

To add a part, write test_NAME.py. Its fixtures install the part (`tools.conda`, `tools.debian_unpacked`),
start it (`parts.serving`) and name its version (`tested`). `make test-real PART=NAME` then runs it alone.
"""

import pytest

from hack.dev import nodes
from tests.cluster.conftest import cluster, new_namespace, private_release
from tests.real.parts import SecondNode

__all__ = ["cluster", "new_namespace", "private_release"]

_VERSIONS = pytest.StashKey[dict]()


@pytest.fixture(scope="session")
def tested(pytestconfig):
    """Takes a part's name and what it says of its version, for the end of the run's output."""
    versions = pytestconfig.stash.setdefault(_VERSIONS, {})
    return lambda part, version: versions.update({part: version.strip().splitlines()[0]})


@pytest.fixture(scope="module")
def second_node():
    node = SecondNode(nodes.Native())
    try:
        node.join()
        yield node
    finally:
        node.leave()


def pytest_terminal_summary(terminalreporter, config):
    for part, version in config.stash.get(_VERSIONS, {}).items():
        terminalreporter.write_line(f"tested against {part}: {version}")
