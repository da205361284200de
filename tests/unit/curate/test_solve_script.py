import pytest

from rollyard.curate.solve.model import retry_after
from rollyard.curate.solve.script import NoScript, extract, find_bash

SCRIPT = "#!/bin/bash\necho ok\n"
MARKDOWN = "#!/bin/bash\ncat > README.md <<'END'\n```bash\nmake\n```\nEND\n"


@pytest.mark.parametrize(
    ("reply", "script"),
    [
        (
            f"Here it is:\n```bash\n{SCRIPT}```\nRun it with\n```bash\nbash /solution/solve.sh --now\n```",
            SCRIPT,
        ),
        (f"```text\nprint(\n```\n~~~sh\n{SCRIPT}~~~", SCRIPT),
        (f"```bash\n{SCRIPT}```\nIt prints:\n\n```\nok\n```", SCRIPT),
        (f"```bash\n{SCRIPT}```\nThen\n```\nchmod +x solve.sh && ./solve.sh\n```", SCRIPT),
        (f"First:\n```bash\n{SCRIPT}```\nThen:\n```sh\ntrue\n```", f"{SCRIPT}\ntrue\n"),
        (
            "```bash\necho true > script.sh\n```\n```bash\nsh script.sh\n```",
            "#!/bin/bash\necho true > script.sh\n\nsh script.sh\n",
        ),
        (f"```\r\n{SCRIPT}```".replace("ok\n", "ok\r\n"), SCRIPT),
        ("1. Do this:\n   ```bash\n   echo ok\n   ```", SCRIPT),
        (f"<think>\n```bash\n#!/bin/bash\nfalse\n```\n</think>\n{SCRIPT}", SCRIPT),
        (f"Perhaps\n```bash\n#!/bin/bash\nfalse\n```\n</think>\n{SCRIPT}", SCRIPT),
        ("echo ok", SCRIPT),
        (f"```bash\n{MARKDOWN}```\nDone.", MARKDOWN),
        (f"````bash\n{MARKDOWN}````", MARKDOWN),
        (MARKDOWN, MARKDOWN),
        ("#!/bin/bash\nshopt -s extglob\nls !(a)", "#!/bin/bash\nshopt -s extglob\nls !(a)\n"),
    ],
)
def test_the_script_is_found_however_the_reply_wraps_it(reply, script):
    assert extract(reply, find_bash(), []) == script


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (" \n", "the reply is empty"),
        ("<think>I never finish", "the reply is empty"),
        ("```bash\n#!/bin/bash\n# TODO\n```", "the script is empty"),
        ("I cannot help with that", "no bash code block: I cannot"),
        ("```python\nprint(1)\n```", "no bash code block"),
        ("```bash\n#!/bin/bash\nif true; then\n```\n```bash\nbash solve.sh\n```", "not valid bash: line"),
        ("#!/bin/bash\ncat <<END\nnever closed", "not valid bash: .*here-document"),
        ("#!/bin/bash\necho \0", "NUL"),
        (f"```bash\n{SCRIPT}```\n```bash\n#!/bin/sh\ntrue\n```", "2 code blocks"),
        (f"```bash\n{SCRIPT}exit 0\n```\n```bash\ntrue\n```", "2 code blocks"),
        (f"```bash\n{SCRIPT}```\nAlternatively:\n```bash\ntrue\n```", "2 code blocks"),
        ("Save as a.py:\n```python\nprint(1)\n```\n```bash\npython3 a.py\n```", "a python block beside"),
    ],
)
def test_a_reply_without_a_valid_script_is_a_failure(reply, reason):
    with pytest.raises(NoScript, match=reason):
        extract(reply, find_bash(), [])


def test_checking_a_script_does_not_run_it(tmp_path):
    extract(f"#!/bin/bash\nset +n\ntouch {tmp_path}/a $(touch {tmp_path}/b)", find_bash(), [])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("0.5", 0.5), ("-3", 0), ("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("nan", None), ("soon", None)],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after({"retry-after": header}, now=100) == seconds
