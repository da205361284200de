"""Finds the earlier call whose reply a request sends back, unchanged in meaning."""

from typing import NamedTuple

import msgspec

from rollyard.capture.engines.base import EngineCall
from rollyard.dialects import CHAT
from rollyard.dialects.request import Part
from rollyard.dialects.values import Json, as_dict, objects, parse
from rollyard.record.items import Item, merged, read_items, read_reply

_MOST_CALLS, _MOST_BYTES = 128, 24 << 20
_MOST_MESSAGES = 20_000


class PastCall(msgspec.Struct, eq=False):
    """An answered call that a later one may go on from. Its ids are text."""

    size: int  # its number of messages
    spelling: int  # a hash of its messages, byte for byte
    reply: Item
    rendered: bytes  # what the chat template makes of its messages
    prompt: bytes  # what the engine was given
    output: bytes
    closed: bool  # its last token is one that ends a turn
    first_size: int  # the messages of its sample's first call
    checked: bool  # `rendered` is known to be what the engine's /tokenize gives
    key: int = 0
    failures: int = 0  # of prompts that were spliced onto it
    parent: "PastCall | None" = None

    @property
    def held_bytes(self) -> int:
        ids = len(self.rendered) + len(self.prompt) * (self.prompt is not self.rendered)
        return ids + 2 * len(self.output)


class _Meaning(NamedTuple):
    fingerprint: int
    is_reply: bool
    has_media: bool


class Echoes:
    """The recent ends of an attempt's conversations, each with the call before it, which a retry needs."""

    def __init__(self) -> None:
        self._calls: list[PastCall] = []
        self._meanings: dict[bytes, _Meaning] = {}

    def find(self, call: EngineCall) -> tuple[PastCall, Item] | None:
        """The call that the last reply in the request came from, and that reply as it was sent back."""
        history = call.request.history or []
        meanings = list(map(self._meaning, history))
        size = next((place for place in range(len(history))[::-1] if meanings[place].is_reply), None)
        if size is None or size == len(history) - 1:
            return None
        key, echo = _key(call, meanings[:size]), _item(parse(history[size].data))
        same = [past for past in self._calls if past.key == key and _same(past.reply, echo, call)]
        best = max(same[::-1], key=lambda past: _likeness(past.reply, echo), default=None)
        return (best, echo) if best else None

    def has_media(self, call: EngineCall) -> bool:
        return any(self._meaning(part).has_media for part in call.request.history or ())

    def add(self, call: EngineCall, past: PastCall) -> None:
        past.key = _key(call, list(map(self._meaning, call.request.history or ())))
        outdated = None
        if past.parent:
            outdated, past.parent.parent = past.parent.parent, None
        self._calls = [*(each for each in self._calls if each is not outdated), past][-_MOST_CALLS:]
        while len(self._calls) > 1 and sum(each.held_bytes for each in self._calls) > _MOST_BYTES:
            forgotten = self._calls.pop(0)
            for each in self._calls:
                each.parent = None if each.parent is forgotten else each.parent

    def _meaning(self, part: Part) -> _Meaning:
        if (meaning := self._meanings.get(part.digest)) is None:
            if len(self._meanings) >= _MOST_MESSAGES:
                self._meanings.clear()
            message = as_dict(parse(part.data))
            items = read_items(CHAT, {CHAT.history_field: [message]})
            meaning = self._meanings[part.digest] = _Meaning(
                hash(tuple(item.fingerprint() for item in items)),
                message.get("role") == "assistant",
                any(
                    block.get("type") not in ("text", "refusal") for block in objects(message.get("content"))
                ),
            )
        return meaning


def spelling(messages: list[Part]) -> int:
    """A hash that any change of a byte changes."""
    return hash(tuple(part.digest for part in messages))


def said(reply: Json) -> Item:
    """A reply, for comparing with its echo."""
    return merged(read_reply(CHAT, reply))


def _item(message: Json) -> Item:
    return merged(read_items(CHAT, {CHAT.history_field: [message]}))


def _key(call: EngineCall, meanings: list[_Meaning]) -> int:
    tools = call.request.fields.get("tools")
    return hash((tools.digest if tools else None, *(meaning.fingerprint for meaning in meanings)))


def _same(reply: Item, echo: Item, call: EngineCall) -> bool:
    """An agent may leave the reasoning out, and may fill in an argument's default."""
    if echo.reasoning.strip() not in ("", reply.reasoning.strip()):
        return False
    return reply.fingerprint() == echo.fingerprint() or (
        _with_defaults(reply, call).fingerprint() == _with_defaults(echo, call).fingerprint()
    )


def _with_defaults(item: Item, call: EngineCall) -> Item:
    defaults = {
        function.get("name"): {
            name: schema["default"]
            for name, schema in as_dict(as_dict(function.get("parameters")).get("properties")).items()
            if "default" in as_dict(schema)
        }
        for function in (as_dict(tool.get("function")) for tool in objects(call.field("tools")))
        if isinstance(function.get("name"), str)
    }
    calls = (
        msgspec.structs.replace(each, arguments=defaults.get(each.function_name, {}) | each.arguments)
        for each in item.calls
    )
    return msgspec.structs.replace(item, calls=tuple(calls))


def _likeness(reply: Item, echo: Item) -> bool:
    """Tells two replies of one meaning apart, by the ids that the engine gave their tool calls."""
    return [each.tool_call_id for each in reply.calls] == [each.tool_call_id for each in echo.calls]
