"""AgentSpec: a program, the model behind it, and how its calls are captured."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints

from rollyard.api.base import ApiModel, Duration, Image, Name, Uri, cel, one_of, rule
from rollyard.api.presets import PRESETS, PresetName
from rollyard.api.sampling import sampling_schema

Engine = Literal["vllm", "sglang", "llamacpp", "openai", "anthropic"]

ROUTE_AT_END = "/(chat/completions?|completions|responses|messages)/*$"
_IS_ROOT = rule(
    f"!self.matches('^https?://[^/]+(/[^?]*)?{ROUTE_AT_END}')",
    "must be the API's root: remove the route, such as /chat/completions, from its end",
)
BaseUrl = Annotated[
    str,
    StringConstraints(max_length=1024, pattern=r"^https?://[^\s/@]+(/\S*)?$"),
    Field(json_schema_extra=cel(_IS_ROOT)),
]

Argument = Annotated[str, StringConstraints(max_length=65536)]
Digest = Annotated[str, StringConstraints(max_length=71, pattern=r"^sha256:[0-9a-f]{64}$")]
HeaderName = Annotated[str, StringConstraints(max_length=128, pattern=r"^[-_A-Za-z0-9]+$")]


class EnvVar(ApiModel):
    """A variable in the agent's environment."""

    name: Annotated[str, StringConstraints(max_length=256, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
    """The variable's name."""
    value: Annotated[str, StringConstraints(max_length=32768)] = ""
    """A literal: nothing in it is expanded. The agent can read it, so it must not be a secret."""


class SecretKey(ApiModel):
    """One value of a Secret."""

    name: Name
    """A Secret in the same namespace."""
    key: Annotated[str, StringConstraints(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")]
    """The key within the Secret."""


class ConfigMapKey(ApiModel):
    """One value of a ConfigMap."""

    name: Name
    """A ConfigMap in the same namespace."""
    key: Annotated[str, StringConstraints(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")]
    """The key within the ConfigMap."""


class ModelHeader(ApiModel):
    """A header of every request to the model server."""

    model_config = ConfigDict(json_schema_extra=cel(one_of("value", "secretKeyRef")))

    name: HeaderName
    """The header's name."""
    value: Annotated[str, StringConstraints(max_length=4096, pattern=r"^[ -~]*$")] | None = None
    """A literal, which anyone who can read the spec sees."""
    secret_key_ref: SecretKey | None = None
    """A value that only the capture sidecar holds."""


class ModelProxy(ApiModel):
    """An HTTP proxy between the capture sidecar and the model server."""

    url: Annotated[str, StringConstraints(max_length=512, pattern=r"^https?://[^\s/@]+/?$")]
    """Such as http://proxy.corp:3128, without credentials."""
    auth_secret_ref: SecretKey | None = None
    """USER:PASSWORD, for the proxy's basic authentication."""


class ModelAuthority(ApiModel):
    """Certificates, in PEM."""

    model_config = ConfigDict(json_schema_extra=cel(one_of("configMapKeyRef", "secretKeyRef")))

    config_map_key_ref: ConfigMapKey | None = None
    """From a ConfigMap."""
    secret_key_ref: SecretKey | None = None
    """From a Secret."""


class PriceSpec(ApiModel):
    """What a million tokens cost, in any one currency."""

    input: float = Field(ge=0, le=1e9)
    """Prompt tokens that the server did not take from its cache."""
    cached_input: float | None = Field(None, ge=0, le=1e9)
    """Prompt tokens that it did. Without it, they cost as much as `input`."""
    cache_write: float | None = Field(None, ge=0, le=1e9)
    """Prompt tokens that it reports as written to its cache. Without it, they cost as much as `input`."""
    output: float = Field(ge=0, le=1e9)
    """Sampled tokens, reasoning included."""


class ModelSpec(ApiModel):
    """A model, and the server that has it."""

    name: Annotated[str, StringConstraints(min_length=1, max_length=256)]
    """The model's name on the server. Every request is sent for this model."""
    base_url: BaseUrl = Field(alias="baseURL")
    """The server's API root, such as http://vllm.models:8000/v1."""
    engine: Engine = "openai"
    """What serves the model. `openai` is any compatible server."""
    api_key_secret_ref: SecretKey | None = None
    """The server's key. Only the capture sidecar holds it."""
    api_key_header: HeaderName | None = None
    """The one header that carries the key. The default is `api-key` for Azure's hosts, `x-api-key` for the
    engine `anthropic`, and otherwise `Authorization`, in which the key follows `Bearer`."""
    headers: list[ModelHeader] | None = Field(None, max_length=16)
    """More headers for every request, such as a gateway's."""
    proxy: ModelProxy | None = None
    """The proxy through which the server is reached. The sandbox does not get it."""
    ca: ModelAuthority | None = None
    """Certificate authorities to trust for the server and the proxy, besides the public ones."""
    context_window: int | None = Field(None, ge=1)
    """The model's context length in tokens, for agents that plan around it."""
    sampling: dict[str, Any] | None = Field(None, json_schema_extra=sampling_schema())
    """Parameters, such as temperature, that override what the agent sends. Each must be one that vLLM,
    SGLang, llama.cpp, OpenAI or Anthropic takes. A null removes the agent's."""
    extra_body: dict[str, Any] | None = None
    """Merged into every request to the server. Any other parameter goes here."""
    price: PriceSpec | None = None
    """Gives each rollout a `usage.cost`. Without it the cost is unknown."""
    retry_for: Duration = "10m"
    """The total time to wait out 429s, 5xx and aborted replies. The agent's clock stops meanwhile."""
    max_pause: Duration | None = None
    """The total time for which a paused vLLM or SGLang stops the agent's clock. By default 2h."""


class PinSpec(ApiModel):
    """A volatile part of the system prompt."""

    name: Annotated[str, StringConstraints(min_length=1, max_length=63)]
    """Names the pin in the journal and in errors. It replaces a preset's pin of the same name."""
    pattern: Annotated[str, StringConstraints(min_length=1, max_length=512)]
    """A Python regular expression, in which ^ and $ match at each line, for the text to freeze."""
    required: bool = False
    """End as CaptureFailed if the pattern never matches."""


class CaptureSpec(ApiModel):
    """What is recorded of the model calls."""

    mode: Literal["Text", "Tokens"] = "Text"
    """Text records requests and replies. Tokens adds the engine's token ids and logprobs."""
    continuation: Literal["Splice", "SpliceAll", "Rerender"] | None = None
    """With Tokens, how a prompt goes on from an earlier reply. Splice (the default) keeps the ids that were
    sampled, unless the template would drop earlier reasoning; SpliceAll keeps them even then; Rerender has
    the engine render each request afresh."""
    on_overflow: Literal["LengthStop", "PassThrough"] | None = None
    """When a request does not fit: LengthStop (the default with Tokens) answers with an empty reply that
    stopped on length; PassThrough (the default with Text) hands over the error, so the agent can compact."""
    pins: list[PinSpec] | None = Field(None, max_length=16)
    """Volatile parts of the system prompt to freeze at their value in the session's first call."""
    preset_pins: bool = True
    """Whether the preset's own pins apply."""


class Limits(ApiModel):
    """The agent's budget of model calls, tokens and money."""

    max_calls: int | None = Field(None, ge=1)
    """The most model calls that the agent may make."""
    max_total_output_tokens: int | None = Field(None, ge=1)
    """The most output tokens over all calls."""
    max_cost: float | None = Field(None, gt=0)
    """The cost, at `model.price`, after which no further call is taken. The last call may go past it."""


class AgentFolder(ApiModel):
    """An agent's own files, in the store. `rollyard run --agent ./FOLDER` pushes them and writes this."""

    uri: Uri
    """Where its bundles are, under one of the namespace's dataset prefixes."""
    digest: Digest
    """Of its files. The result records it."""
    packages: dict[str, Digest] | None = Field(None, max_length=4)
    """The digest of its installed Python dependencies, for each kind of node: x86_64 and aarch64."""


_TOKENS = "has(self.capture) && self.capture.mode == 'Tokens'"
_WITHOUT_MODEL = [name for name, dialect in PRESETS.items() if not dialect]


class AgentSpec(ApiModel):
    """A program that works on tasks, the model behind it, and how its calls are captured."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            one_of("preset", "command"),
            rule(
                "!has(self.limits) || !has(self.limits.maxCost)"
                " || (has(self.model) && has(self.model.price))",
                "limits.maxCost needs model.price",
                "limits",
            ),
            rule(
                f"!has(self.preset) || self.preset in {_WITHOUT_MODEL} || has(self.model)",
                "this preset needs a model",
                "model",
            ),
            rule(
                f"!({_TOKENS}) || (has(self.model) && self.model.engine in ['vllm', 'sglang', 'llamacpp'])",
                "capture.mode Tokens needs a model.engine that returns token ids: vllm, sglang or llamacpp",
                "capture",
            ),
        )
    )

    preset: PresetName | None = None
    """A known agent. `oracle` runs the task's reference solution and `nop` does nothing."""
    command: list[Argument] | None = Field(None, min_length=1, max_length=256)
    """Any program. The instruction is on its stdin and in $ROLLYARD_INSTRUCTION_FILE, and
    $OPENAI_BASE_URL and $ANTHROPIC_BASE_URL point at the sidecar."""
    args: list[Argument] | None = Field(None, max_length=256)
    """More arguments for the preset's program, or for the command."""
    prompt_template: Annotated[str, StringConstraints(max_length=65536)] | None = None
    """What the agent is told, with `{{ instruction }}` where the task's instruction goes."""
    folder: AgentFolder | None = None
    """Files that appear in the sandbox at $ROLLYARD_AGENT_FOLDER."""
    image: Image | None = None
    """A toolchain image, whose /toolchain folder is mounted in the sandbox with its bin/ on PATH. Without
    it, a preset uses the chart's toolchain for that preset, or else the agent in the task's image."""
    env: list[EnvVar] | None = Field(None, max_length=128)
    """Variables for the agent."""
    model: ModelSpec | None = None
    """The model server to which the sidecar forwards the agent's calls."""
    capture: CaptureSpec | None = None
    """What is recorded of each model call."""
    limits: Limits | None = None
    """The agent is stopped and graded, as BudgetExceeded, when it asks for more."""
