"""Turns an AgentSpec into what a sidecar needs: a launch, a model and capture settings."""

import re
from importlib import import_module
from itertools import islice

from msgspec.structs import replace

from rollyard.agents import tools
from rollyard.agents.checks import PLACEHOLDER, mistakes
from rollyard.agents.folder import with_folder
from rollyard.agents.preset import ANTHROPIC_URL, OPENAI_URL, PLACEHOLDER_KEY, ModelPreset
from rollyard.api.agent import (
    AgentSpec,
    CaptureSpec,
    ConfigMapKey,
    Limits,
    ModelSpec,
    PinSpec,
    PriceSpec,
    SecretKey,
)
from rollyard.formats import pod
from rollyard.formats.agent import AgentPlan, Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig, Pin, Price
from rollyard.formats.task import Environment
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError

_MISTAKES_NAMED = 5
_MAX_PAUSE = "2h"
_CAN_PAUSE = ("vllm", "sglang")


class AgentError(RollyardError):
    """An AgentSpec that cannot work."""


def prepare(
    spec: AgentSpec, name: str, *, toolchain: bool, network: bool = True, task: Environment | None = None
) -> AgentPlan:
    """Resolves the spec's preset and defaults, or raises AgentError.

    `toolchain` says whether the pod will have one, from the spec or from the chart, and `network` whether
    the task has one. `task` says which MCP servers and skills it offers.
    """
    if (spec.preset is None) == (spec.command is None):
        raise AgentError("set exactly one of the agent's preset and command")
    if found := list(islice(mistakes(spec), _MISTAKES_NAMED)):
        raise AgentError("; ".join(found))
    preset = _load(spec.preset) if spec.preset else Launch(command=spec.command or [])
    model = _model(spec.model) if spec.model else None
    capture = _capture(spec, preset.token_pins if isinstance(preset, ModelPreset) else ())
    capture.network = network
    launch = with_folder(_launch(spec, preset, model, capture, task or Environment()), spec)
    own = {variable.name: variable.value for variable in spec.env or []}
    launch = replace(launch, env=_common_env(model) | launch.env | own, toolchain=toolchain)
    _refuse_nul(launch)
    return AgentPlan(name=name, preset=spec.preset, launch=launch, model=model, capture=capture)


def _launch(
    spec: AgentSpec,
    preset: Launch | ModelPreset,
    model: ModelConfig | None,
    capture: CaptureConfig,
    task: Environment,
) -> Launch:
    prompt = PLACEHOLDER.split(spec.prompt_template) if spec.prompt_template else ["", ""]
    if isinstance(preset, Launch):
        launch = preset
    elif not model:
        raise AgentError(f"the preset {spec.preset} needs a model: set model.name and model.baseURL")
    elif lacking := list(tools.unsupported(preset, task)):
        raise AgentError(
            f"the task has {' and '.join(lacking)}, which {spec.preset} cannot use: choose another agent"
        )
    else:
        launch = tools.with_set_up(preset.launch(model, capture, task.mcp_servers), task, preset)
        prompt[-1] += tools.described(task.mcp_servers) if preset.mcp_in_prompt else ""
    launch = tools.with_tools(launch, task)
    return replace(launch, command=[*launch.command, *(spec.args or [])], prompt=prompt)


def _load(name: str) -> Launch | ModelPreset:
    module = name.replace("-", "_")
    preset: Launch | ModelPreset = getattr(import_module(f"rollyard.agents.{module}"), module.upper())
    return preset


def _model(spec: ModelSpec) -> ModelConfig:
    return ModelConfig(
        name=spec.name,
        base_url=spec.base_url,
        engine=spec.engine,
        context_window=spec.context_window,
        sampling=spec.sampling or {},
        extra_body=spec.extra_body or {},
        retry_seconds=parse_duration(spec.retry_for),
        pause_seconds=parse_duration(spec.max_pause or _MAX_PAUSE) if spec.engine in _CAN_PAUSE else 0,
        key_header=spec.api_key_header,
        headers={each.name: each.value for each in spec.headers or () if each.value is not None},
        secret_headers=[each.name for each in spec.headers or () if each.secret_key_ref],
        proxy_url=spec.proxy.url if spec.proxy else None,
        mounted=list(mounted_files(spec)),
    )


def mounted_files(model: ModelSpec) -> dict[str, SecretKey | ConfigMapKey]:
    """What the sidecar reads of Secrets and ConfigMaps, by the name of its file."""
    sources = {
        pod.MODEL_KEY_FILE: model.api_key_secret_ref,
        pod.PROXY_AUTH_FILE: model.proxy and model.proxy.auth_secret_ref,
        pod.AUTHORITY_FILE: model.ca and (model.ca.secret_key_ref or model.ca.config_map_key_ref),
        **{pod.header_file(header.name): header.secret_key_ref for header in model.headers or ()},
    }
    return {path: source for path, source in sources.items() if isinstance(source, SecretKey | ConfigMapKey)}


def _capture(spec: AgentSpec, token_pins: tuple[Pin, ...]) -> CaptureConfig:
    asked, limits = spec.capture or CaptureSpec(), spec.limits or Limits()
    tokens = asked.mode == "Tokens"
    pins = {pin.name: pin for pin in token_pins} if tokens and asked.preset_pins else {}
    return CaptureConfig(
        mode=asked.mode,
        continuation=asked.continuation or "Splice",
        on_overflow=asked.on_overflow or ("LengthStop" if tokens else "PassThrough"),
        pins=list((pins | _own_pins(asked.pins or [])).values()),
        max_calls=limits.max_calls,
        max_total_output_tokens=limits.max_total_output_tokens,
        price=_price(spec.model.price) if spec.model and spec.model.price else None,
        max_cost=limits.max_cost,
    )


def _price(spec: PriceSpec) -> Price:
    cached, written = (spec.input if each is None else each for each in (spec.cached_input, spec.cache_write))
    return Price(input=spec.input, cached_input=cached, cache_write=written, output=spec.output)


def _own_pins(specs: list[PinSpec]) -> dict[str, Pin]:
    pins: dict[str, Pin] = {}
    for spec in specs:
        if spec.name in pins:
            raise AgentError(f"capture.pins has two pins named {spec.name!r}: rename one")
        try:
            pattern = re.compile(spec.pattern, re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            raise AgentError(
                f"capture.pins: the pattern of {spec.name!r} is not a Python regular expression: {error}"
            ) from None
        if pattern.fullmatch(""):
            raise AgentError(
                f"capture.pins: the pattern of {spec.name!r} matches empty text, so it would match every "
                "prompt: include the fixed words around the volatile part"
            )
        pins[spec.name] = Pin(name=spec.name, pattern=spec.pattern, required=spec.required)
    return pins


def _common_env(model: ModelConfig | None) -> dict[str, str]:
    env = {"ROLLYARD_INSTRUCTION_FILE": pod.INSTRUCTION_FILE}
    if model is None:
        return env
    return env | {
        "OPENAI_BASE_URL": OPENAI_URL,
        "OPENAI_API_KEY": PLACEHOLDER_KEY,
        "OPENAI_MODEL": model.name,
        "ANTHROPIC_BASE_URL": ANTHROPIC_URL,
        "ANTHROPIC_API_KEY": PLACEHOLDER_KEY,
        "ANTHROPIC_MODEL": model.name,
        "ROLLYARD_MODEL": model.name,
    }


def _refuse_nul(launch: Launch) -> None:
    """Refuses a NUL in an argument or a variable. YAML can spell one, and no process can take it."""
    if any("\0" in argument for argument in launch.command):
        raise AgentError("the agent's command holds a NUL character, which no argument can: remove it")
    for name, value in launch.env.items():
        if "\0" in value:
            raise AgentError(f"the value of {name} holds a NUL character, which no variable can: remove it")
