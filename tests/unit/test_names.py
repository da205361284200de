"""One name means one thing, and what is public says what it is."""

import ast
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "operator/rollyard"
DEFINITIONS = [
    (file.relative_to(SOURCE), node)
    for file in sorted(SOURCE.rglob("*.py"))
    for node in ast.parse(file.read_text()).body
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
    and not node.name.startswith("_")
]


def test_a_class_name_is_used_once():
    counts = Counter(node.name for _, node in DEFINITIONS if isinstance(node, ast.ClassDef))
    # The client's Result is the stored one, with methods that read its files.
    assert {name for name, count in counts.items() if count > 1} == {"Result"}
