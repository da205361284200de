"""What an engine must give for a call, and the checks that are the same for all."""

import abc
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from rollyard.capture.engines.ids import take_ids
from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects import CHAT
from rollyard.dialects.base import Ending
from rollyard.dialects.request import Request
from rollyard.dialects.values import Json, as_dict, count, objects
from rollyard.record.calls import WeightSpan
from rollyard.record.writer import Sampled

# Posts JSON to a path, or gets it if there is no body. A leading slash starts at the server's own root.
Fetch = Callable[[str, bytes | None], Awaitable[bytes]]

_CONSTRAINTS = ("structured_outputs", "json_schema", "grammar", "regex", "ebnf")


@dataclass(frozen=True)
class EngineCall:
    """A request in Chat Completions, and the way to the engine."""

    fetch: Fetch
    request: Request
    overrides: Json
    known_ids: bytes = b""  # with which its rendering probably begins

    def field(self, name: str) -> Any:
        return self.overrides[name] if name in self.overrides else self.request.field(name)

    async def post(self, path: str, **changes: Any) -> bytes:
        """Sends the request with some fields changed. None removes one."""
        return await self.fetch(path, CHAT.encode(self.request, self.overrides | changes))

    async def ask(self, path: str, **fields: Any) -> bytes:
        """Sends these fields alone, and the model's name, by which a router picks its server."""
        given = {name: value for name, value in fields.items() if value is not None}
        return await self.fetch(path, msgspec.json.encode({"model": self.field("model")} | given))

    @property
    def messages(self) -> list[msgspec.Raw]:
        return [part.data for part in self.request.history or ()]

    @property
    def constrained(self) -> bool:
        """Whether it has the engine force the reply into a form."""
        forced = self.field("tool_choice") not in (None, "auto", "none")
        shaped = as_dict(self.field("response_format")).get("type", "text") != "text"
        return forced or shaped or any(map(self.field, _CONSTRAINTS))


@dataclass(frozen=True)
class EngineTokens:
    """What an engine sent, not yet checked."""

    output: Any
    logprobs: list[Any]
    weight_spans: list[WeightSpan]
    met_stop_string: bool
    forced: bool = False  # into a form that the request did not ask for


class TokenEngine(abc.ABC):
    """A server that can return the ids and logprobs that it sampled. Ids are text, as in `ids.py`."""

    title: str
    remedy: str  # what to change on a server that withholds ids
    # Each field that shapes the distribution, with the value that leaves it alone. None leaves it out.
    neutral: Mapping[str, Any]
    logprobs_remedy: str = ""  # what to change for logprobs that follow other values
    version_remedy: str = ""  # what to change on a server that names no weight version

    @abc.abstractmethod
    def overrides(self, field: Callable[[str], Any]) -> Json:
        """The request fields that ask for ids and logprobs. `field` reads the request so far."""

    @abc.abstractmethod
    async def render(self, call: EngineCall, messages: Sequence[Any], *, reply: bool = True) -> bytes:
        """The ids that the chat template makes of these messages. `reply` adds the opening of a reply."""

    @abc.abstractmethod
    async def complete(self, call: EngineCall, prompt: bytes | None) -> tuple[bytes, bytes | None]:
        """The reply, and the ids that the engine says it was given. `prompt` is sent for the messages."""

    @abc.abstractmethod
    def take(self, reply: Json, choice: Json) -> EngineTokens:
        """Removes the engine's own fields, so that the agent gets an ordinary reply."""

    @abc.abstractmethod
    async def logprobs_follow(self, call: EngineCall) -> bool:
        """Whether its logprobs allow for the parameters that are not neutral."""

    async def weight_version(self, fetch: Fetch) -> str | None:
        """The version in use now, from an engine that names none in a reply."""
        return None

    async def is_paused(self, fetch: Fetch) -> bool | None:
        """None if it does not tell."""
        return None

    def takes_ids(self, call: EngineCall) -> bool:
        """False for a request with an option that ids would bypass."""
        return call.field("add_generation_prompt") is not False and not call.field("truncate_prompt_tokens")

    def needs_ids(self, call: EngineCall) -> bool:
        """Whether it samples this request as asked only when it is sent ids."""
        return False

    def shaping(self, field: Callable[[str], Any]) -> set[str]:
        """The parameters of a request that are not neutral."""
        return {name for name, value in self.neutral.items() if field(name) not in (None, value)}

    def check(self, prompt: bytes | None, length: int, found: EngineTokens, ending: Ending) -> Sampled:
        if not prompt:
            raise self._missing("no token ids for the prompt")
        output = found.output
        if not isinstance(output, list) or not all(type(token) is int and token >= 0 for token in output):
            raise self._missing("no token ids for its reply")
        counts, reported = (length, len(output)), (ending.input_tokens, ending.output_tokens)
        if counts != reported:
            raise self._missing(
                "{} prompt and {} output token ids, but reported {} and {} tokens".format(*counts, *reported)
            )
        logprobs = [
            float(v) if isinstance(v, int | float) and math.isfinite(v) else None for v in found.logprobs
        ]
        logprobs += [None] * (len(output) - len(logprobs))
        return Sampled(prompt, length, output, logprobs[: len(output)])

    def _rendered(self, call: EngineCall, data: bytes) -> bytes:
        """The ids in an answer from /tokenize."""
        if ids := take_ids(data, "tokens", call.known_ids)[1]:
            return ids
        raise self._missing("no token ids for the prompt")

    def _missing(self, what: str) -> Fault:
        return Fault(FaultKind.NO_TOKENS, f"{self.title} returned {what}: {self.remedy}", 400)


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


def weight_spans(spans: Any) -> list[WeightSpan]:
    """The stretches of a reply for which an engine names a version."""
    return [
        WeightSpan(start=count(span, "start"), end=count(span, "end"), version=str(span["version"]))
        for span in objects(spans)
        if span.get("version") is not None
    ]
