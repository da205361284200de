"""The fields that the proxy sets on every request, over whatever the agent sent."""

from typing import Any

from rollyard.dialects.base import Dialect
from rollyard.dialects.request import Request
from rollyard.formats.capture import ModelConfig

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


def overrides_for(request: Request, model: ModelConfig, dialect: Dialect) -> dict[str, Any]:
    """None removes a field. Objects are merged with the agent's, key by key."""
    overrides: dict[str, Any] = {name: None for name in request.fields if name.lower() in _ROUTING}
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
