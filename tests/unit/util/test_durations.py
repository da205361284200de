"""Seeded durations: any text is read or refused, and what is written can be read back."""

import random

import pytest

from rollyard.util.durations import format_duration, parse_duration

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
PIECES = [*UNITS, *"0179.", "", " ", "\n", "-", "+", "e9", "d", "µs", "\u0663", "_", ",", "inf", "9" * 400]


def test_a_duration_is_the_sum_of_its_terms():
    rng = random.Random(0)
    for _ in range(2000):
        terms = [(rng.randrange(10**7), rng.choice([*UNITS])) for _ in range(rng.randint(1, 4))]
        text = "".join(f"{eighths / 8:.3f}{unit}" for eighths, unit in terms)
        assert parse_duration(text) == pytest.approx(
            sum(eighths / 8 * UNITS[unit] for eighths, unit in terms)
        )


def test_any_text_is_a_duration_or_is_refused_with_an_example():
    rng, refusals, read = random.Random(1), [], []
    for _ in range(20_000):
        text = "".join(rng.choices(PIECES, k=rng.randint(0, 5))) * rng.choice([1, 1, 1, 50])
        try:
            read.append((text, parse_duration(text)))
        except ValueError as error:
            refusals.append(str(error))
    assert len(read) > 100
    assert all(0 <= seconds < 1e12 and not text.strip("0123456789.msh") for text, seconds in read)
    assert all("like 90s" in refusal for refusal in refusals)


def test_a_written_duration_reads_back_to_within_its_rounding():
    rng = random.Random(2)
    for seconds in [0, 0.04, 9.96, 59.5, 3599.5, *(10 ** rng.uniform(-3, 10) for _ in range(2000))]:
        assert abs(parse_duration(format_duration(seconds)) - seconds) <= (0.0501 if seconds < 10 else 0.5)
