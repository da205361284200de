"""What a script is. Unknown fields are refused, so that a typing error cannot make a test pass."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Shape = Literal["vllm", "sglang", "llamacpp", "openai", "anthropic"]


class Strict(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Call(Strict):
    name: str
    arguments: dict[str, Any] | str = {}
    """A string is sent as it is, so it may be broken JSON."""
    namespace: str = ""
    """The group that the tool is in, which only the Responses API has."""


class Fault(Strict):
    kind: Literal["status", "drop", "cut", "hang", "abort", "overflow", "stream_overflow"] = "status"
    """status: an error reply. drop: close the connection without a reply. cut: close it halfway through
    one. hang: never answer. abort: a reply whose finish_reason is abort. overflow: the request does not
    fit. stream_overflow: the same, as an event inside a 200 stream if the request is streamed."""
    status: int = 503
    retry_after: int | str | None = None
    message: str = "a scripted failure"
    shape: Shape | None = None
    """Whose error format to use. By default, the script's engine."""
    finish: str | None = "abort"
    """The finish reason of an `abort`, such as a gateway's network_error. None leaves it out."""
    over_tokens: int | None = None
    """Hit only requests whose prompt is longer than this."""
    over_output_limit: int | None = None
    """Hit only requests that allow more output tokens than this."""
    holding: str | None = None
    """Hit only requests in which a tool's result holds this text."""
    after: int = 0
    """Spare this many of the script's first requests."""
    count: int | None = None
    seconds: float | None = None
    """Counted from the first request that it hits. With neither this nor `count`, it lasts until removed."""


class Step(Strict):
    text: str = ""
    reasoning: str = ""
    shell: str | list[str] = []
    """Commands, each a call of whichever shell tool the agent offers."""
    calls: list[Call] = []
    length: bool = False
    """Stop on length."""
    submit: bool = True
    """A step with no calls means that the work is done, which mini-swe-agent is told by a command. False
    sends the step as it is."""
    delay: float = 0
    hold: bool = False
    """Wait until the script is released."""
    drift: bool = False
    """Sample ids that the tokenizer would not give for the same text, as real sampling sometimes does."""
    fault: Fault | None = None
    """Fail instead of replying, every time that this step is reached."""


Steps = Annotated[list[Step], Meta(min_length=1)]


class Script(Strict):
    steps: Steps
    """The main session's replies. The last one repeats."""
    subagents: dict[str, Steps] = {}
    """Replies for a conversation in which a user message holds the key."""
    auxiliary: list[Step] = []
    """If set, the replies to requests that offer no tools, such as for a title or a summary."""
    advance: Literal["history", "calls"] = "history"
    """history: the step is the number of assistant turns in the request, so any number of rollouts can
    share the script. calls: each request that gets past `faults` takes the next step of its list, which
    suits one rollout whose history is compacted or not sent."""
    faults: list[Fault] = []
    key: str | None = None
    """If set, any other key gets a 401 that echoes the wrong key, as careless servers do."""
    model: str | None = None
    """If set, any other model name gets a 404."""
    engine: Shape = "openai"
    """vllm and sglang return token ids and logprobs when asked in their way. The rest only shape errors."""
    context_window: int | None = None
    """A prompt of more tokens than this overflows."""
    withhold: list[Literal["prompt_ids", "output_ids", "logprobs", "last_id", "last_logprob"]] = []
    """What an engine leaves out although it was asked."""
    weight_version: str = "scripted-1"
    paused: bool = False
    """Calls wait, as during a weight update, and the engine's routes say so."""
    lacks: list[Literal["tokenize", "input_ids", "weight_spans", "weight_info"]] = []
    """What an older engine, or one behind a gateway, does not have. Ids in a request are then ignored."""
