"""What translation must know of a dialect, beyond its grammar."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rollyard.dialects.base import Ending
from rollyard.dialects.conversation import Node, UnknownItem
from rollyard.dialects.request import Request
from rollyard.dialects.values import Json, as_dict, as_text

# Engines take these under the same names on every route.
SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "seed"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
)


class Untranslatable(Exception):
    """Chat Completions cannot say what the message names."""


@dataclass(frozen=True)
class ToolOrigin:
    """What a function that the engine is offered was in the agent's request."""

    name: str
    namespace: str = ""
    kind: str = "function"  # or custom, or tool_search


@dataclass(frozen=True)
class SampledCall:
    """One tool call of the engine's reply."""

    id: str
    tool: ToolOrigin
    arguments: str


@dataclass(frozen=True)
class Answer:
    """What the engine said."""

    id: str
    model: str
    reasoning: str
    text: str
    calls: list[SampledCall]
    ending: Ending
    stop_sequence: str | None
    reasoning_tokens: int


class Bridge(abc.ABC):
    """Turns one dialect's parameters into those of Chat Completions, and an answer into its reply."""

    # Fields about billing, caching, storage and transport, which change nothing that a model reads or writes.
    inert: frozenset[str]
    prefills = False  # an assistant's message at the end is to be continued

    @abc.abstractmethod
    def parameter(self, name: str, value: Any) -> Json:
        """The fields that stand for one of the request's. Raises Untranslatable."""

    @abc.abstractmethod
    def reply(self, answer: Answer, request: Request) -> Json: ...


def extras(node: Node) -> Mapping[str, Any]:
    """The keys of a node's JSON that are not among its fields, such as its type."""
    if isinstance(node, UnknownItem):
        return as_dict(node.value)
    return node.spelling.fixed if node.spelling else {}


def type_of(node: Node) -> str:
    """A node's type as the agent spelled it, short enough for a message."""
    return as_text(extras(node).get("type"))[:100]


def only(name: str, value: Any, *known: str) -> Json:
    """An object's entries that are not null. Raises Untranslatable if any is not `known`."""
    if not isinstance(value, dict):
        raise Untranslatable(f"{name} that is not an object")
    given = {key: entry for key, entry in value.items() if entry is not None}
    if unknown := [key for key in given if key not in known]:
        raise Untranslatable(f"the field {name}.{unknown[0][:100]}")
    return given


def response_format(name: str, value: Json) -> Json:
    """The field for a reply of a fixed form, which both dialects describe alike."""
    match value.get("type"):
        case "text":
            return {}
        case "json_object":
            return {"response_format": {"type": "json_object"}}
        case "json_schema":
            schema = {"name": "reply"} | {key: entry for key, entry in value.items() if key != "type"}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
    raise Untranslatable(f"{name} of type {as_text(value.get('type'))[:100]!r}")
