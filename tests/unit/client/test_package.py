import ast
import subprocess
import sys
from pathlib import Path

import rollyard


def test_importing_the_package_loads_nothing_else_of_it():
    code = "import sys, rollyard; print([name for name in sys.modules if name.startswith('rollyard')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['rollyard']\n"


def test_type_checkers_see_exactly_the_names_that_load():
    stub = ast.parse(Path(rollyard.__file__).with_suffix(".pyi").read_text())
    declared = {node.names[0].name: node.module for node in stub.body if isinstance(node, ast.ImportFrom)}
    public = [getattr(rollyard, name) for name in rollyard._PUBLIC]
    assert declared == {each.__name__: each.__module__ for each in public}
