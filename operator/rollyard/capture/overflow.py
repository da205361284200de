"""Recognises a full context in each server's own words, and an agent that keeps running into it."""

import re

_CODES = ("context_length_exceeded", "exceed_context_size_error")  # OpenAI; llama.cpp
# These only save an experiment, so a phrase that can also mean something else does not belong here.
_WORDS = re.compile(
    "|".join(
        (
            r"maximum context length is \d+ tokens",  # vLLM, SGLang, OpenAI
            r"is longer than the maximum model length",  # vLLM
            r"exceeds (the )?model's maximum context length",  # vLLM, SGLang
            r"is longer than the model's context length",  # SGLang
            r"input length \(\d+ tokens\) exceeds the maximum allowed length",
            r"exceeds the available context size",  # llama.cpp
            r"is larger than the max context size",
            r"context size has been exceeded",
            r"exceeds the context window",  # OpenAI
            r"prompt is too long",  # Anthropic
            r"exceed context limit",
            r"input token count .{0,20}exceeds the maximum",  # Gemini
            r"maximum prompt length is \d+",  # xAI
            r"input is too long for requested model",  # Bedrock
            r"ContextWindowExceededError",  # LiteLLM
        )
    ),
    re.IGNORECASE,
)
# A validation error quotes the request, which may well talk about context lengths.
_QUOTES_INPUT = re.compile(r"validation errors?\b|'loc'|\"loc\"|input_value=")

FUTILE_OVERFLOWS = 5
SHRINKING_OVERFLOWS = 100


def names_an_overflow(message: str, codes: tuple[str, ...]) -> bool:
    """Whether an error has the code or the words by which some server says that a request does not fit."""
    opening = message[:400]
    return any(code in _CODES for code in codes) or bool(
        _WORDS.search(opening) and not _QUOTES_INPUT.search(opening)
    )


class OverflowLoop:
    """Counts overflows since the agent last got any further.

    A summary is no progress, since a loop writes one each time round. A request that is smaller than
    all before it may be, since some agents drop one old message for each try.
    """

    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._futile = 0
        self._setup: object = None

    def overflowed(self, size: int, setup: object) -> bool:
        """Whether it is time to stop the agent. `setup` stands for the system prompt."""
        if not self._sizes or size >= min(self._sizes):
            self._futile += 1
        self._sizes.append(size)
        self._setup = setup
        return self._futile >= FUTILE_OVERFLOWS or len(self._sizes) >= SHRINKING_OVERFLOWS

    def answered(self, setup: object, *, with_tools: bool) -> None:
        if with_tools or setup == self._setup:
            self._sizes, self._futile = [], 0
