import pytest
import typer

from rollyard.cli.follow import Threshold
from rollyard.cli.launch import run_options
from rollyard.util.errors import RollyardError


@pytest.mark.parametrize(
    ("text", "needed"), [("0.07", 7), ("95%", 95), ("1", 100), ("99.5%", 100), ("12", 12)]
)
def test_a_threshold_is_an_exact_share_or_a_count(text, needed):
    assert Threshold.parse(text).of(100) == needed


@pytest.mark.parametrize("text", ["1.5", "200%", "-1", "nan", "", "1/2"])
def test_any_other_threshold_is_refused(text):
    with pytest.raises(typer.BadParameter):
        Threshold.parse(text)


def test_flags_win_over_a_template_saved_on_windows(tmp_path):
    template = tmp_path / "t.yaml"
    template.write_bytes(b"\xef\xbb\xbftimeouts:\r\n  agent: 1h\r\n  start: 5m\r\nretries: 0\r\n")
    assert run_options(template, agent_timeout="90s", isolation="separate", tags=["a=b=c"]) == {
        "timeouts": {"agent": "90s", "start": "5m"},
        "retries": 0,
        "grading": {"isolation": "Separate"},
        "tags": {"a": "b=c"},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timeout: 5m", "timeout: Extra"),
        ("[1]", "not valid"),
        ("a: [", "as YAML"),
        ("#" * 300_000, "256 KiB"),
    ],
    ids=["unknown key", "a list", "broken", "too large"],
)
def test_a_bad_template_is_named(tmp_path, text, message):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(RollyardError, match=message):
        run_options(tmp_path / "t.yaml")
