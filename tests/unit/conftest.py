"""Marks the unit tests that `make test-unit` leaves out, because they need more than .venv."""

import pytest

_FIXTURES_WITH_PROGRAMS = {"render", "browser"}  # Helm and Chromium


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_program: needs a program that `make test` installs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _FIXTURES_WITH_PROGRAMS & set(item.fixturenames):
            item.add_marker("needs_program")
