"""What an engine must give for a call, and the checks that are the same for all."""

import abc
import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects.base import Ending
from rollyard.dialects.values import Json, as_dict, objects
from rollyard.record.writer import Sampled

# Posts JSON to a path: below the API root, or with a leading slash below the server's own root.
Post = Callable[[str, bytes], Awaitable[bytes]]

_PROMPT_IDS = re.compile(rb'"prompt_token_ids"\s*:\s*\[')


@dataclass(frozen=True)
class EngineTokens:
    """What an engine sent, not yet checked."""

    output: Any
    logprobs: list[Any]
    weight_versions: list[str]


class TokenEngine(abc.ABC):
    """A server that can return the ids and logprobs that it sampled."""

    title: str
    remedy: str  # what to change on a server that withholds ids

    @abc.abstractmethod
    def overrides(self, seed: object) -> Json:
        """The request fields that ask for ids and logprobs. `seed` is the request's, if it has one."""

    async def complete(self, post: Post, body: bytes) -> tuple[bytes, bytes | None]:
        """The reply, and the prompt's ids as the text between their brackets."""
        return cut_array(await post("chat/completions", body), _PROMPT_IDS)

    @abc.abstractmethod
    def take(self, reply: Json, choice: Json) -> EngineTokens:
        """Removes the engine's own fields, so that the agent gets an ordinary reply."""

    def check(self, prompt: bytes | None, found: EngineTokens, ending: Ending) -> Sampled:
        commas = (prompt or b"").translate(None, b"0123456789")
        if prompt and commas.count(b",") != len(commas):
            prompt, commas = prompt.translate(None, b" \t\r\n"), commas.translate(None, b" \t\r\n")
        if not prompt or commas.count(b",") != len(commas):
            raise self._missing("no token ids for the prompt")
        output = found.output
        if not isinstance(output, list) or not all(type(token) is int and token >= 0 for token in output):
            raise self._missing("no token ids for its reply")
        counts, reported = (len(commas) + 1, len(output)), (ending.input_tokens, ending.output_tokens)
        if counts != reported:
            raise self._missing(
                "{} prompt and {} output token ids, but reported {} and {} tokens".format(*counts, *reported)
            )
        logprobs = [
            float(v) if isinstance(v, int | float) and math.isfinite(v) else None for v in found.logprobs
        ]
        logprobs += [None] * (len(output) - len(logprobs))
        return Sampled(prompt + b",", counts[0], output, logprobs[: len(output)])

    def _missing(self, what: str) -> Fault:
        return Fault(FaultKind.NO_TOKENS, f"{self.title} returned {what}: {self.remedy}", 400)


def cut_array(data: bytes, opening: re.Pattern[bytes]) -> tuple[bytes, bytes | None]:
    """Takes a flat array out of JSON unparsed. Inside a string its key's closing quote would be escaped."""
    match = opening.search(data)
    end = data.find(b"]", match.end()) if match else -1
    if not match or end < 0:
        return data, None
    return data[: match.end()] + data[end:], data[match.end() : end]


def scored(choice: Json) -> list[Json]:
    """The entries of a choice's logprobs."""
    return objects(as_dict(choice.get("logprobs")).get("content"))


def aligned(output: Any, pairs: list[tuple[Any, Any]]) -> list[Any]:
    """A logprob for each id, from (id, logprob) pairs that may skip some. None where it is uncertain."""
    if not isinstance(output, list):
        return []
    early, late = _match(output, pairs), _match(output[::-1], pairs[::-1])[::-1]
    places = zip(early, late, strict=True)
    return [
        pairs[a][1] if a is not None and b is not None and a + b == len(pairs) - 1 else None
        for a, b in places
    ]


def is_subsequence(part: list[Any], whole: list[Any]) -> bool:
    """Whether `whole` holds all of `part`, in order."""
    rest = iter(whole)
    return all(token in rest for token in part)


def _match(output: list[Any], pairs: list[tuple[Any, Any]]) -> list[int | None]:
    places: list[int | None] = []
    place = 0
    for token in output:
        hit = place < len(pairs) and pairs[place][0] == token
        places.append(place if hit else None)
        place += hit
    return places


def versions(spans: Any) -> list[str]:
    """The distinct weight versions that sampled a reply, in order."""
    return list({str(span["version"]): None for span in objects(spans) if span.get("version") is not None})
