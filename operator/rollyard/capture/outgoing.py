"""What goes to the model server, with the fields that the proxy sets, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from rollyard.capture.engines.base import TokenEngine
from rollyard.dialects.base import Dialect, Ending
from rollyard.dialects.offline import offline
from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import Json
from rollyard.formats.capture import ModelConfig
from rollyard.record.writer import Sampled

# Engines and gateways read these as another model, another server, or no model at all.
_ROUTING = frozenset(
    {
        *("model", "models", "route", "provider", "fallbacks", "context_window_fallbacks", "model_list"),
        *("api_base", "base_url", "api_key", "custom_llm_provider", "user_config", "extra_body"),
        *("lora", "lora_path", "lora_request", "kv_transfer_params", "bootstrap_host", "bootstrap_port"),
        *("mock_response", "background"),
    }
)
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Outgoing:
    """An override of None removes a field. `headers` are those of the agent's that are passed on."""

    dialect: Dialect
    request: Request
    overrides: Json
    headers: Mapping[str, str]
    is_experiment: bool = False

    def field(self, name: str) -> Any:
        return self.overrides[name] if name in self.overrides else self.request.field(name)

    @property
    def output_limit(self) -> tuple[str, int] | None:
        """The field that limits the reply, and its value."""
        limits = ((name, self.field(name)) for name in self.dialect.output_limits)
        return next(((name, value) for name, value in limits if isinstance(value, int)), None)


def prepare(
    dialect: Dialect,
    request: Request,
    headers: Mapping[str, str],
    model: ModelConfig,
    engine: TokenEngine | None,
) -> Outgoing:
    """Sets the model, its configured parameters, and what the proxy needs to hear back."""
    overrides = _configured(request, model, dialect)
    if engine:
        # Neither the agent nor the model's own generation config has a say in the distribution.
        chosen = _merge(model.sampling, model.extra_body)
        for name, neutral in engine.neutral.items():
            if neutral is not None or name in chosen or name in request.fields:
                overrides[name] = neutral if chosen.get(name) is None else chosen[name]
        overrides |= engine.overrides(Outgoing(dialect, request, overrides, {}).field)
        # Engines lose ids in streams, so the agent's stream is made from the whole reply.
        overrides |= {"stream": False, "stream_options": None}
    elif request.streamed:
        overrides |= dialect.stream_overrides(request)
    passed = {
        name: value[:2048]
        for name in dialect.passed_headers
        if (value := headers.get(name)) and value.isascii() and value.isprintable()
    }
    return Outgoing(dialect, request, overrides, passed)


def offline_config(model: ModelConfig, dialect: Dialect) -> ModelConfig:
    """The configuration without the hosted tools that it would add to each request."""

    def kept(fields: Json) -> Json:
        request, _ = offline(dialect, Request({name: Part.of(value) for name, value in fields.items()}, None))
        return {name: request.field(name) for name in request.fields}

    return replace(model, sampling=kept(model.sampling), extra_body=kept(model.extra_body))


def _configured(request: Request, model: ModelConfig, dialect: Dialect) -> Json:
    """Objects are merged with the agent's, key by key."""
    overrides: Json = {name: None for name in request.fields if name.lower() in _ROUTING}
    sampling = dict(model.sampling)
    for name in [name for name in _OUTPUT_LIMITS if name in sampling]:
        # One limit has three names, and the agent's must not win by using another.
        overrides |= {other: None for other in _OUTPUT_LIMITS if other in request.fields}
        sampling[name if name in dialect.output_limits else dialect.output_limits[0]] = sampling.pop(name)
    for name, value in _merge(sampling, model.extra_body).items():
        own = request.field(name) if isinstance(value, dict) and name not in overrides else None
        overrides[name] = _merge(own, value)
    return overrides | {"model": model.name}


def _merge(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {name: _merge(base.get(name), value) for name, value in top.items()}
    return top


@dataclass
class Completion:
    """A complete reply, without the key and without an engine's own fields."""

    body: Json
    data: bytes  # the same, as JSON
    ending: Ending
    stream: bytes | None = None  # as the server sent it, if it was kept
    sampled: Sampled | None = None
    warnings: Sequence[str] = ()  # of what a trainer would want to know, each with its fix
    spans_update: bool = False  # the weights changed while it was sampled, and the engine cannot say where

    @property
    def weight_versions(self) -> list[str]:
        return list({span.version: None for span in self.sampled.weight_spans}) if self.sampled else []
