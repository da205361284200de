"""What is known of a prompt's ids saves work, and never changes an answer."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.capture.engines.ids import IdCounter, as_ids, take_ids

PROMPTS = st.lists(st.sampled_from([1, 12, 123]), min_size=1, max_size=4)


@settings(derandomize=True)
@given(st.lists(PROMPTS), st.sampled_from([(",", ":"), (", ", ": ")]))
def test_each_prompt_is_read_and_counted_whatever_came_before(prompts, separators):
    counter, known = IdCounter(), b""
    for prompt in prompts:
        rest, known = take_ids(json.dumps({"ids": prompt}, separators=separators).encode(), "ids", known)
        assert (json.loads(rest), known) == ({"ids": []}, as_ids(prompt))
        assert counter.count(known) == len(prompt)


@pytest.mark.parametrize("more", [b"-3", b"3.5", b"null", b'"3"'])
def test_what_follows_the_known_ids_is_still_checked(more):
    assert take_ids(b'{"ids":[1,2,%b]}' % more, "ids", b"1,2,")[1] is None
