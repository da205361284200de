import re
from collections import Counter

from hack.dev.shell import ROOT


def test_no_class_name_means_two_things():
    sources = (path.read_text() for path in (ROOT / "operator").rglob("*.py"))
    counts = Counter(
        name for text in sources for name in re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE)
    )
    assert len(counts) > 300
    assert [name for name, count in counts.items() if count > 1] == []
