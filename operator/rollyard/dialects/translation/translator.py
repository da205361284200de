"""Translates the calls of one agent.

The same entry always gives the same bytes, so a history that grows keeps its prefix. An agent sends its
whole history with every call, so what each entry gave is remembered, and only new entries are parsed.
"""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from rollyard.dialects.base import Dialect, Ending
from rollyard.dialects.conversation import ModelMessage
from rollyard.dialects.request import Part, Request
from rollyard.dialects.translation.bridge import (
    SAMPLING,
    Answer,
    Bridge,
    SampledCall,
    ToolOrigin,
    Untranslatable,
)
from rollyard.dialects.translation.history import chat_messages, joined, offered_in
from rollyard.dialects.translation.messages import MessagesBridge
from rollyard.dialects.translation.responses import ResponsesBridge
from rollyard.dialects.translation.tools import Function, by_name, functions
from rollyard.dialects.values import Json, as_dict, as_text, count, objects, parse

_BRIDGES: dict[str, Bridge] = {"messages": MessagesBridge(), "responses": ResponsesBridge()}
_MOST_REMEMBERED_BYTES = 16 << 20
_BYTES_OF_AN_ENTRY = 500  # what remembering one costs, besides its text


@dataclass(frozen=True)
class Translation:
    """A request in Chat Completions, and the way back for its reply."""

    request: Request
    _bridge: Bridge
    _original: Request
    _tools: Mapping[str, Function]

    def reply(self, body: Json, ending: Ending) -> Json:
        """The engine's reply in the agent's dialect."""
        choice = objects(body.get("choices"))[0]
        message, name = as_dict(choice.get("message")), secrets.token_hex(12)
        calls = enumerate(objects(message.get("tool_calls")))
        answer = Answer(
            id=name,
            model=as_text(body.get("model")),
            reasoning=as_text(message.get("reasoning_content")) or as_text(message.get("reasoning")),
            text=as_text(message.get("content")) or as_text(message.get("refusal")),
            calls=[self._call(call, f"call_{name}_{place}") for place, call in calls],
            ending=ending,
            stop_sequence=as_text(choice.get("stop_reason") or choice.get("matched_stop")) or None,
            reasoning_tokens=count(body, "usage", "completion_tokens_details", "reasoning_tokens"),
        )
        return self._bridge.reply(answer, self._original)

    def _call(self, call: Json, spare_id: str) -> SampledCall:
        """A tool that the model made up keeps its name, so that the agent can tell the model so."""
        function = as_dict(call.get("function"))
        name = as_text(function.get("name"))
        tool = self._tools[name].origin if name in self._tools else ToolOrigin(name)
        return SampledCall(as_text(call.get("id")) or spare_id, tool, as_text(function.get("arguments")))


@dataclass(frozen=True, slots=True)
class _Entry:
    """What one part of a request gave: messages with their roles, and tools."""

    messages: list[tuple[str, Part]]
    tools: list[Function]


class Translator:
    """Turns requests in Messages or Responses into requests in Chat Completions."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str | None, bytes], _Entry] = {}
        self._joined: dict[tuple[str, bytes], Part] = {}
        self._bytes = 0

    def translate(self, dialect: Dialect, request: Request) -> Translation:
        """Raises Untranslatable, which names the first thing that Chat Completions cannot say."""
        if self._bytes > _MOST_REMEMBERED_BYTES:
            self._entries, self._joined, self._bytes = {}, {}, 0
        bridge, content = _BRIDGES[dialect.name], ("tools", *dialect.system_fields, dialect.history_field)
        fields = _parameters(bridge, request, content)
        entries = [self._entry(dialect, n, request.fields[n]) for n in content if n in request.fields]
        entries += [self._entry(dialect, None, part) for part in request.history or ()]
        messages = [message for entry in entries for message in entry.messages]
        if bridge.prefills and messages and messages[-1][0] == "assistant":
            raise Untranslatable("a last message of the assistant's for the model to continue")
        if tools := by_name(function for entry in entries for function in entry.tools):
            fields["tools"] = [function.part.data for function in tools.values()]
        elif fields.get("tool_choice", "auto") in ("auto", "none"):  # engines refuse these without tools
            fields = {n: v for n, v in fields.items() if n not in ("tool_choice", "parallel_tool_calls")}
        chat = Request({name: Part.of(value) for name, value in fields.items()}, list(self._turns(messages)))
        return Translation(chat, bridge, request, tools)

    def _entry(self, dialect: Dialect, field: str | None, part: Part) -> _Entry:
        """`field` is None for an entry of the history."""
        key = dialect.name, field, part.digest
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = _read(dialect, field, part)
            self._bytes += len(part.data) + _BYTES_OF_AN_ENTRY
        return entry

    def _turns(self, messages: list[tuple[str, Part]]) -> Iterator[Part]:
        """Joins neighbours of one role. Many templates refuse a late system message, so it is the user's."""
        opening = next((place for place, (role, _) in enumerate(messages) if role != "system"), len(messages))
        if opening:
            yield self._join("system", messages[:opening])
        for role, run in groupby(messages[opening:], lambda each: "user" if each[0] == "system" else each[0]):
            if role == "tool":
                yield from (part for _, part in run)
            else:
                yield self._join(role, list(run))

    def _join(self, role: str, run: list[tuple[str, Part]]) -> Part:
        if len(run) == 1 and run[0][0] == role:
            return run[0][1]
        key = role, b"".join(part.digest for _, part in run)
        if (whole := self._joined.get(key)) is None:
            whole = self._joined[key] = Part.of(joined(role, [parse(part.data) for _, part in run]))
            self._bytes += len(whole.data) + _BYTES_OF_AN_ENTRY
        return whole


def _parameters(bridge: Bridge, request: Request, content: tuple[str, ...]) -> Json:
    fields: Json = {}
    for name, part in request.fields.items():
        if name in content or name in bridge.inert or name == "stream":
            continue
        if (value := _value(name, part)) not in (None, []):
            fields |= {name: value} if name == "model" or name in SAMPLING else bridge.parameter(name, value)
    return fields


def _read(dialect: Dialect, field: str | None, part: Part) -> _Entry:
    value = _value(field or "a message", part)
    if field and not isinstance(value, list | None) and (field == "tools" or not isinstance(value, str)):
        raise Untranslatable(f"{field} that is not a list")
    conversation = dialect.grammar.read({field: value} if field else {dialect.history_field: [value]})
    entries = [ModelMessage("system", conversation.system), *conversation.messages]
    return _Entry(
        [(message["role"], Part.of(message)) for entry in entries for message in chat_messages(entry)],
        [*functions(conversation.tools), *(function for entry in entries for function in offered_in(entry))],
    )


def _value(name: str, part: Part) -> object:
    value = parse(part.data)
    if value is None and bytes(part.data) != b"null":
        raise Untranslatable(f"{name} with a number that is out of range")
    return value
