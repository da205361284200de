import pytest

from rollyard.formats import codec
from rollyard.formats.report import Report
from rollyard.util.durations import format_duration, parse_duration


def test_keys_of_a_later_release_are_ignored():
    assert codec.decode(b'{"formatVersion": 1, "new": 1, "warnings": ["w"]}', Report, "f").warnings == ["w"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'{"formatVersion": 99}', "upgrade rollyard"),
        (b'{"warn', "f is not a valid Report"),
        (b"[]", "not a valid"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(data, words):
    with pytest.raises(codec.FormatError, match=words):
        codec.decode(data, Report, "f")


@pytest.mark.parametrize(("text", "seconds"), [("0.5s", 0.5), ("15m", 900), ("1h30m", 5400), ("1m5s", 65)])
def test_durations_round_trip(text, seconds):
    assert parse_duration(text) == seconds
    assert format_duration(seconds) == text


def test_a_duration_needs_a_unit():
    with pytest.raises(ValueError, match="write it like 90s"):
        parse_duration("90")
