"""Refuses an AgentSpec that fits its schema and yet cannot mean what its author wanted.

The API's models do not check this, so that every stored AgentSpec stays readable.
"""

import difflib
import re
import reprlib
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from rollyard.api.agent import ROUTE_AT_END, AgentSpec, ModelSpec
from rollyard.api.presets import MODEL_PRESETS
from rollyard.api.sampling import COMMON_PARAMETERS, OUTPUT_LIMITS, PARAMETERS

PLACEHOLDER = re.compile(r"\{\{\s*instruction\s*\}\}")

_MAX_PLACEHOLDERS = 8
_JINJA = re.compile(r"\{%[-+]? *[a-z]+|\{\{-? *[A-Za-z_]\w* *(\||-?\}\})")
_FRAMING_HEADERS = ("content-length", "content-type", "transfer-encoding", "accept-encoding", "connection")
_LEAST_WINDOW = 1024  # the shortest preset's prompt nearly fills this
_NOT_PARAMETERS = {
    "model": "set model.name",
    "messages": "the agent writes them",
    "input": "the agent writes it",
}
# What other libraries call them, where the spelling alone would not lead to the right name.
_OTHER_NAMES = {
    "temp": "temperature",
    "max_new_tokens": "max_tokens",
    "max_length": "max_tokens",
    "num_predict": "max_tokens",
    "min_new_tokens": "min_tokens",
    "effort": "reasoning_effort",
    "enable_thinking": "chat_template_kwargs: {enable_thinking: ...}",
}
# The name that an engine would ignore without a word, and its own for the same penalty.
_IGNORED = {
    "vllm": ("repeat_penalty", "repetition_penalty"),
    "sglang": ("repeat_penalty", "repetition_penalty"),
    "llamacpp": ("repetition_penalty", "repeat_penalty"),
}


def mistakes(spec: AgentSpec) -> Iterator[str]:
    """Yields a sentence for each mistake, which names its field and its fix."""
    yield from _program(spec)
    if not (model := spec.model):
        if spec.command and spec.limits and spec.limits.dump():
            yield "limits count the calls to `model`, and there is none: set model, or remove limits"
        return
    if model.name != model.name.strip():
        yield f"model.name {model.name!r} starts or ends with white space: remove it"
    if spec.preset in MODEL_PRESETS and (model.context_window or _LEAST_WINDOW) < _LEAST_WINDOW:
        yield f"model.contextWindow is {model.context_window}, which holds no prompt: give it in tokens"
    if mistake := _url_mistake(model.base_url):
        yield f"model.baseURL {mistake}"
    yield from _access(model)
    yield from _sampling(model)
    yield from _extra_body(model)
    yield from _output_limits(model)


def _program(spec: AgentSpec) -> Iterator[str]:
    values: dict[str, str] = {}
    for variable in spec.env or ():
        if values.setdefault(variable.name, variable.value) != variable.value:
            yield f"env gives {variable.name} two values: remove one"
    if spec.args and spec.preset and spec.preset not in MODEL_PRESETS:
        yield f"the preset {spec.preset} takes no args: remove them"
    if (template := spec.prompt_template) is None:
        return
    if not 1 <= len(PLACEHOLDER.findall(template)) <= _MAX_PLACEHOLDERS:
        yield f"promptTemplate must hold {{{{ instruction }}}}, once or up to {_MAX_PLACEHOLDERS} times"
    elif jinja := _JINJA.search(PLACEHOLDER.sub("", template)):
        yield f"promptTemplate has {jinja[0]!r}, and only {{{{ instruction }}}} is filled in: write it out"


def _access(model: ModelSpec) -> Iterator[str]:
    names = [header.name.lower() for header in model.headers or ()]
    if model.api_key_header:
        names.append(model.api_key_header.lower())
        if not model.api_key_secret_ref:
            yield "model.apiKeyHeader has no key to carry: set model.apiKeySecretRef"
    for name in dict.fromkeys(names):
        if names.count(name) > 1:
            yield f"the model's header {name} is given twice: remove one"
        if name in _FRAMING_HEADERS:
            yield f"the model's header {name} is set by the sidecar alone: remove it"
    for header in model.headers or ():
        if (header.value is None) == (header.secret_key_ref is None):
            yield f"the model's header {header.name} needs exactly one of value and secretKeyRef"
    if model.proxy and (mistake := _url_mistake(model.proxy.url)):
        yield f"model.proxy.url {mistake.removesuffix('/v1')}"


def _url_mistake(url: str) -> str | None:
    """What keeps a URL from being a server's API root, if anything does."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0:
            return "names no server: write it as http://HOST:PORT/v1"
    except ValueError as error:
        return f"is not a URL: {error}"
    if route := re.search(ROUTE_AT_END, parts.path):
        return f"must be the API's root, to which each call's route is added: remove {route[0]} from its end"
    return None


def _sampling(model: ModelSpec) -> Iterator[str]:
    sampling = model.sampling or {}
    for name, value in sampling.items():
        if not (parameter := PARAMETERS.get(name)):
            yield f"model.sampling has no parameter {reprlib.repr(name)}: {_hint(name)}"
        elif not parameter.has_type(value):
            yield _wrong_type("sampling", name, value)
        elif not parameter.in_range(value):
            yield (
                f"model.sampling.{name} is {reprlib.repr(value)}, and must be {parameter.takes}. "
                "If your server takes more, move it to model.extraBody"
            )
    ignored, own = _IGNORED.get(model.engine, ("", ""))
    if own and sampling.get(ignored) is not None and own not in sampling:
        yield f"model.sampling.{ignored} would be ignored by {model.engine}: write {own}"


def _extra_body(model: ModelSpec) -> Iterator[str]:
    """Any name may be a server's own, so only what is surely a slip in a common parameter is refused."""
    for name, value in (model.extra_body or {}).items():
        if name in _NOT_PARAMETERS:
            yield f"model.extraBody cannot hold {name}: {_NOT_PARAMETERS[name]}"
        elif name in COMMON_PARAMETERS and not COMMON_PARAMETERS[name].has_type(value):
            yield _wrong_type("extraBody", name, value)
        elif name.isdecimal() and value is None:
            yield f"model.extraBody has the key {name}: {_hint(name)}"
        elif name not in PARAMETERS and (meant := _nearest(name, COMMON_PARAMETERS, cutoff=0.88)):
            yield f"model.extraBody has {name!r}, which a server would ignore: write {meant}"


def _output_limits(model: ModelSpec) -> Iterator[str]:
    sampling = model.sampling or {}
    limits = {name: sampling[name] for name in OUTPUT_LIMITS if isinstance(sampling.get(name), int | float)}
    if len(set(limits.values())) > 1:
        yield f"model.sampling gives one limit two values, as {' and '.join(limits)}: keep one"
    for name, limit in limits.items():
        if limit == 0:
            yield f"model.sampling.{name} is 0, so every reply would be empty: raise it, or remove it"
        elif model.context_window and limit >= model.context_window:
            yield f"model.sampling.{name} leaves no room for a prompt in model.contextWindow: lower it"


def _wrong_type(field: str, name: str, value: object) -> str:
    parameter, advice = PARAMETERS[name], ""
    if isinstance(value, str) and int in parameter.types:
        advice = ": write digits and no quotes, with a point before any decimals"
    elif isinstance(value, bool) and str in parameter.types:
        advice = ": quote it, since YAML reads no and off as false"
    return f"model.{field}.{name} is {reprlib.repr(value)}, and must be {parameter.takes}{advice}"


def _hint(name: str) -> str:
    if name.isdecimal():
        return "between braces a decimal comma starts a new key, so write a point"
    if name in _NOT_PARAMETERS:
        return _NOT_PARAMETERS[name]
    if _nearest(name, ["extra_body"], cutoff=1):
        return "move what it holds to model.extraBody"
    meant = _OTHER_NAMES.get(name) or _nearest(name, PARAMETERS, cutoff=0.75)
    elsewhere = "if your server has such a parameter, move it to model.extraBody"
    return f"write {meant}, or {elsewhere}" if meant else elsewhere


def _nearest(name: str, known: Iterable[str], cutoff: float) -> str | None:
    """The most similar name, whatever its case and separators."""
    by_letters = {_letters(each): each for each in known}
    close = difflib.get_close_matches(_letters(name), by_letters, n=1, cutoff=cutoff)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:64]).lower()
