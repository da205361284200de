"""A real key is removed everywhere, and a key that is also a word only where it is shown as a key."""

import random
import string

import pytest

from rollyard.util.redaction import Redactor

WORDS = ["x", "EMPTY", "anything", "Password", "assistant", "placeholder", "12345678", "sk-no-key-required"]


@pytest.mark.parametrize("key", WORDS)
def test_a_word_is_left_in_ordinary_text(key):
    redactor, text = Redactor([key]), f"Say {key} to me"
    assert (redactor.text(text), redactor.data(text.encode())) == (text, text.encode())
    assert redactor.value({key: text}) == redactor.error({key: text}, about_the_key=False) == {key: text}


@pytest.mark.parametrize("key", WORDS)
def test_a_word_is_removed_where_an_error_shows_it_as_the_key(key):
    redactor = Redactor([key])
    assert redactor.error(f"Wrong API key: {key}.", about_the_key=False) == "Wrong API key: [redacted]."
    assert redactor.error({"error": f"{key} is unknown"}, about_the_key=True) == {
        "error": "[redacted] is unknown"
    }


@pytest.mark.parametrize(
    ("alphabet", "length"),
    [(string.hexdigits[:16], 24), (string.ascii_letters + string.digits, 16), (string.ascii_lowercase, 24)],
)
def test_a_random_key_is_always_removed(alphabet, length):
    dice = random.Random(0)
    for _ in range(2000):
        key = "".join(dice.choices(alphabet, k=length))
        assert Redactor([key]).text(f"a{key}b") == "a[redacted]b"


@pytest.mark.parametrize("key", ["correct-horse-battery", "hunter2hunter2", "zxcvbnmk", 'a/b&"c"<d>'])
def test_a_chosen_key_is_removed(key):
    assert Redactor([key]).value({"said": [f"It is {key}."]}) == {"said": ["It is [redacted]."]}
