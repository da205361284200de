"""Builds the requests of experiments: an agent's request with nothing left of what it said."""

import msgspec

from rollyard.dialects.base import Dialect
from rollyard.dialects.conversation import ImageBlock, ModelMessage, TextBlock, ToolGroup
from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import parse

_SYSTEM = TextBlock("Be brief.")
_FILLER = "Go on to row {}, and add 1. "  # at least as many tokens a byte as code has
_BLACK_SQUARE = (  # 64 pixels wide, since some models refuse a smaller one
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAD0lEQVR42mNgGAWjgHwAAA"
    "JAAAHgTR1EAAAAAElFTkSuQmCC"
)


def small_request(dialect: Dialect, request: Request, size: int = 0, *, image: bool = False) -> Request:
    """The same parameters, tools and system roles with harmless content, padded to `size` bytes."""
    system = (request.history or [])[: dialect.system_messages(request)]
    body = {name: request.field(name) for name in request.fields if name not in dialect.content_fields}
    small = dialect.grammar.read(body | {dialect.history_field: [parse(part.data) for part in system]})
    small.system = small.system and [_SYSTEM]
    for message in small.messages:
        message.blocks = [block for block in message.blocks if isinstance(block, ToolGroup)] or [_SYSTEM]
    padding = max(0, size - len(msgspec.json.encode(dialect.grammar.write(small))))
    filler = "".join(map(_FILLER.format, range(padding // len(_FILLER.format(0)) + 1)))[:padding]
    # A request for a JSON reply is refused unless its prompt has that word.
    asked = [TextBlock(f"{filler}\nSay OK, as JSON.".lstrip()), *[ImageBlock(_BLACK_SQUARE)] * image]
    small.messages.append(ModelMessage("user", asked))
    body = dialect.grammar.write(small)
    history = [Part.of(message) for message in body.pop(dialect.history_field)]
    return Request({name: Part.of(value) for name, value in body.items()}, history)
