"""What the proxy is told about a model, and what it reports of the calls."""

from typing import Any, Literal

from rollyard.formats.codec import Message
from rollyard.formats.outcomes import Doubt, Failure

Continuation = Literal["Splice", "SpliceAll", "Rerender"]


class Pin(Message, kw_only=True):
    """Freezes what `pattern` matches in the system prompt at its value in the session's first call."""

    name: str
    pattern: str
    required: bool = False


class ModelConfig(Message, kw_only=True):
    """The one model that the proxy calls, and how."""

    name: str
    base_url: str
    engine: str = "openai"
    context_window: int | None = None
    sampling: dict[str, Any] = {}
    extra_body: dict[str, Any] = {}
    retry_seconds: float = 600
    pause_seconds: float = 0  # for which a paused engine stops the agent's clock, in all
    key_header: str | None = None
    headers: dict[str, str] = {}
    secret_headers: list[str] = []  # the names of those whose values are mounted
    proxy_url: str | None = None
    mounted: list[str] = []  # the files to expect in MODEL_KEY_DIR


class Price(Message, kw_only=True):
    """For a million tokens of each kind."""

    input: float
    cached_input: float
    cache_write: float
    output: float


class CaptureConfig(Message, kw_only=True):
    """What the proxy records, and what it lets the agent do."""

    mode: Literal["Text", "Tokens"] = "Text"
    continuation: Continuation = "Splice"
    on_overflow: Literal["LengthStop", "PassThrough"] = "PassThrough"
    pins: list[Pin] = []
    max_calls: int | None = None
    max_total_output_tokens: int | None = None
    price: Price | None = None
    max_cost: float | None = None
    network: bool = True  # whether the task has one
    count_doubt: bool = False  # a doubtful rollout is charged to the agent, so it must gain nothing by one


class Usage(Message, kw_only=True):
    """What an attempt's calls used. The tokens are None, for unknown, if any reply did not report them."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cached_tokens: int | None = None  # those of the input that the server read from its cache
    cost: float | None = None  # at `model.price`; unknown without one, or if the tokens are
    unmetered_calls: int = 0  # replies that reported no usage
    throttled_seconds: float = 0


class CaptureSummary(Message, kw_only=True):
    """What the calls show about how the attempt ended."""

    usage: Usage
    failure: Failure | None = None  # ModelRejected, ModelUnavailable or CaptureFailed, never recovered from
    doubt: Doubt | None = None  # the calls show neither that the ending is the agent's nor that it is not
    budget_exceeded: str | None = None  # which limit, as a sentence
    context_limited: bool = False
    recovered_from_overflow: bool = False  # the main session went on to a final answer
    served_model: str | None = None
    weight_versions: list[str] = []
    warnings: list[str] = []
    samples: int = 0
    masked_tokens: int = 0  # sampled tokens that came without a logprob
