"""One line of the journal: a model call, as a delta against earlier lines."""

from typing import Any

import msgspec

from rollyard.formats.codec import Message

# How a call ended. Only ANSWERED is a reply from the model.
ANSWERED = "answered"
OVERFLOW = "overflow"
ERROR = "error"
ABORTED = "aborted"

UNKNOWN_VERSION = "unknown"  # of weights for which the engine named none


class History(Message, kw_only=True, omit_defaults=True):
    """The first `keep` messages of call `base`, and then the parts in `append`."""

    base: int | None = None
    keep: int = 0
    append: list[int] = []


class WeightSpan(Message, kw_only=True):
    """The tokens from `start` up to `end` were sampled by the weights of this version."""

    start: int
    end: int
    version: str


class Tokens(Message, kw_only=True, omit_defaults=True):
    """The prompt is the first `keep` ids of call `base`'s prompt and output, and then `append`."""

    base: int | None = None
    keep: int = 0
    append: list[int] = []
    output: list[int] = []
    logprobs: list[float | None] = []
    weight_spans: list[WeightSpan] = []  # of the output
    sampling: dict[str, Any] = {}  # each parameter that shapes the distribution, as it was sent
    exact_logprobs: bool | None = None  # they are known to allow for `sampling`
    spliced: bool = False  # the engine was sent these ids for the prompt
    not_spliced: str | None = None  # why the prompt does not go on from the reply that the request sent back


class Translated(Message, kw_only=True):
    """A call as the engine had it, in Chat Completions. Its history's base is another such history."""

    fields: dict[str, int]
    history: History
    reply: msgspec.Raw


class Rewrite(Message, kw_only=True):
    pin: str
    found: str
    frozen: str


class Experiment(Message, kw_only=True):
    """A request of the proxy's own, sent to find out why a call fails."""

    kind: str
    request_bytes: int
    passed: bool
    status: int | None = None
    message: str = ""
    seconds: float = 0
    input_tokens: int | None = None
    output_tokens: int | None = None


class Facts(Message, kw_only=True):
    """What is known of a call without reading its request or reply."""

    number: int  # in order of arrival; lines are in order of completion
    dialect: str
    agent: str = ""
    model: str = ""
    step: str | None = None  # of a task that has several
    session: str | None = None  # from the agent's headers
    parent_session: str | None = None
    started_at: float = 0
    seconds: float = 0
    held_seconds: float = 0
    retries: int = 0
    redraws: int = 0  # replies that were dropped since a weight update fell inside them
    ending: str = ABORTED
    status: int | None = None
    delivered: bool = False
    stop_reason: str | None = None  # stop, tool_calls, length, or the server's own word
    input_tokens: int | None = None  # None if the server reported no usage
    output_tokens: int | None = None
    cached_tokens: int = 0
    served_model: str | None = None
    weight_versions: list[str] = []
    experiments: list[Experiment] = []
    removed: list[str] = []  # hosted tools that the proxy took out of the request


class Call(Message, kw_only=True):
    """A part is a JSON value, stored once. Parts are numbered from 0 through the whole journal."""

    format_version: int = 2
    facts: Facts
    first_part: int
    parts: list[msgspec.Raw]
    fields: dict[str, int]  # the request after pins, without its history
    history: History | None = None
    rewrites: list[Rewrite] = []
    unpinned_fields: dict[str, int] = {}  # what the agent had sent, where a pin changed it
    unpinned_messages: dict[int, int] = {}
    translated: Translated | None = None
    overrides: int | None = None  # the fields that the proxy then set; null for those it removed
    reply: msgspec.Raw = msgspec.Raw(b"null")
    tokens: Tokens | None = None


def shared_prefix(one: Any, other: Any) -> int:
    """How many leading items two sequences of one type share, by halving so that C does the comparing."""
    low, high = 0, min(len(one), len(other))
    if one[:high] == other[:high]:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle)
    return low
