import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.sidecar.rewards import FILES, InvalidReward, choose, parse


@pytest.mark.parametrize(
    ("name", "content", "value"),
    [
        ("reward.txt", b"1", 1),
        ("reward.txt", b"\xef\xbb\xbf 0.5\r\n", 0.5),
        ("reward.txt", "0.25\r\n".encode("utf-16"), 0.25),
        ("reward.txt", b".5\n", 0.5),  # as bc prints it
        ("reward.txt", b"-1e-1", -0.1),
        ("reward.json", b'\xef\xbb\xbf{\r\n"tests": 12,\r\n"reward": 0}\r\n', 0),
        ("reward.json", b'{"accuracy": 7}', 7),
        ("reward.json", b'{"passed": true}', 1),
    ],
)
def test_a_reward_is_read_however_it_was_saved(name, content, value):
    assert choose(name, parse(name, content), None) == value


def test_of_several_keys_only_a_named_one_is_the_reward():
    parts = {"correct": 1, "fast": 0.5}
    assert (choose("reward.json", parts, None), choose("reward.json", parts, "fast")) == (None, 0.5)
    assert choose("reward.json", parts | {"reward": 0}, "fast") == 0.5
    assert choose("reward.txt", {"reward": 1}, "fast") == 1
    with pytest.raises(InvalidReward, match=r"no key 'slow'.*its keys are correct, fast"):
        choose("reward.json", parts, "slow")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("reward.txt", b"\xef\xbb\xbf\r\n", "is empty"),
        ("reward.txt", b"nan", "holds 'nan'"),
        ("reward.txt", b"1e999", "one finite number"),
        ("reward.txt", b"0,5", "holds '0,5'"),
        ("reward.txt", b"1_0", "holds '1_0'"),
        ("reward.txt", b"0\n1\n", "one finite number"),
        ("reward.txt", b"\xff1", "not UTF-8"),
        pytest.param("reward.txt", b"1" * 60_000 + b"x", "one finite number", id="digits"),
        pytest.param("reward.txt", b"0" * 70_000, "over the limit of 64 KiB", id="huge"),
        pytest.param("reward.json", b"[" * 60_000, "not valid JSON", id="nested"),
        pytest.param("reward.json", b'{"reward": 1%s}' % (b"0" * 5000), "finite number", id="overflow"),
        ("reward.json", b"1", "write an object"),
        ("reward.json", b"{}", "write an object"),
        ("reward.json", b'{"reward": NaN}', "'reward' in reward.json is nan"),
        ("reward.json", b'{"reward": "1"}', "is '1'"),
        ("reward.json", b'{"reward": 1, "parts": {"a": 1}}', "'parts' in reward.json"),
        ("reward.json", b'{"reward": 0, "reward": 1}', "two values"),
        ("reward.json", b'{"\\ud800": 1}', "printable"),
    ],
)
def test_anything_else_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(InvalidReward) as error:
        parse(name, content)
    assert cause in str(error.value)
    assert len(str(error.value)) < 400


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(FILES), st.binary() | st.text('{}[]":, 019.e-+naNItru').map(str.encode))
def test_a_reward_is_finite_or_refused(name, content):
    try:
        reward = parse(name, content)
    except InvalidReward:
        return
    assert all(map(math.isfinite, reward.values()))
