"""Reads a grader's reward file by Harbor's rules. What is not clearly a number is never a 0."""

import json
import math
import re

from rollyard.util.text import decode_text

FILES = ("reward.json", "reward.txt")  # the first that exists counts
MAX_BYTES = 64 << 10
MAX_KEYS = 100
MAX_KEY_LENGTH = 128

_NUMBER = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"


class InvalidReward(ValueError):
    """Its message names the file, what it holds and what it should."""


def parse(name: str, content: bytes) -> dict[str, float]:
    """Every key of the file. Plain text has the one key `reward`."""
    if len(content) > MAX_BYTES:
        raise InvalidReward(f"{name} is over the limit of {MAX_BYTES >> 10} KiB: write only the reward there")
    try:
        text = decode_text(content).strip()
    except UnicodeDecodeError:
        raise InvalidReward(f"{name} is not UTF-8 text: it starts with {content[:20]!r}") from None
    if not text:
        raise InvalidReward(f"{name} is empty: the grader must write a reward, such as 0 or 1")
    return _from_json(name, text) if name.endswith(".json") else _from_text(name, text)


def choose(name: str, parts: dict[str, float], key: str | None) -> float | None:
    """The reward among a file's keys, or None if there are several and nothing says which."""
    if key is None or not name.endswith(".json"):
        return parts.get("reward", next(iter(parts.values())) if len(parts) == 1 else None)
    if key not in parts:
        raise InvalidReward(
            f"{name} has no key {key!r}, which grading.rewardKey names: its keys are {', '.join(parts)[:200]}"
        )
    return parts[key]


def _from_text(name: str, text: str) -> dict[str, float]:
    if not (re.fullmatch(_NUMBER, text) and math.isfinite(float(text))):
        raise InvalidReward(f"{name} holds {_quote(text)}: write one finite number, such as 1 or 0.5")
    return {"reward": float(text)}


def _from_json(name: str, text: str) -> dict[str, float]:
    try:
        parts = json.loads(text, parse_int=float, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidReward(f"{name} is not valid JSON ({error}): it holds {_quote(text)}") from None
    if not (isinstance(parts, dict) and parts):
        raise InvalidReward(f'{name} holds {_quote(text)}: write an object, such as {{"reward": 1}}')
    if len(parts) > MAX_KEYS or not all(len(key) <= MAX_KEY_LENGTH and key.isprintable() for key in parts):
        raise InvalidReward(f"{name} may have {MAX_KEYS} keys, each of {MAX_KEY_LENGTH} printable characters")
    for key, value in parts.items():
        if not (isinstance(value, float | bool) and math.isfinite(value)):
            raise InvalidReward(f"{key!r} in {name} is {_quote(value)}: every value must be a finite number")
    return {key: float(value) for key, value in parts.items()}


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"{_quote(key)} has two values")
        found[key] = value
    return found


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:80]}..."
