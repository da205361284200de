import pytest
from typer.testing import CliRunner

from rollyard.cli.main import build


@pytest.fixture(scope="session")
def rollyard():
    """Runs the command line in this process. A RollyardError passes through."""

    def run(*arguments):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(build(words), words, catch_exceptions=False)

    return run
