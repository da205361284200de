"""Makes a prompt of an earlier call's ids, the ids that it sampled, and the ids of only what is new.

The proxy has no tokenizer and knows no template. It has the engine render the whole conversation, and takes
the new part from the end of that. Where the reply came back in other tokens, the new part's start is found
by experiment: the conversation is rendered again with a mark in the new messages, and the last token before
the mark that is the one on which the reply ended is the seam. Anything unexpected is a `SpliceDoubt`.
"""

import asyncio
import enum
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from rollyard.capture.echoes import PastCall, spelling
from rollyard.capture.engines.ids import shared_ids
from rollyard.dialects.request import Part
from rollyard.dialects.values import Json, as_dict, as_text, objects, parse
from rollyard.record.items import Item

_MARK = "Zq"
_OPENING_TAG = re.compile(r"\s*(<\w+>)?")  # a template may tell a message's kind by this
_END_OF_THOUGHT = re.compile(r"(?=</(?:\w+:)?think>|\[/THINK\])")  # where no parser took the reasoning out


class SpliceCause(enum.StrEnum):
    """Why a call that sent an earlier reply back was not spliced."""

    REASONING_DROPPED = "reasoning_dropped"
    TEMPLATE_REWRITES = "template_rewrites"
    NO_SEAM = "no_seam"
    CUT_REPLY = "cut_reply"
    MEDIA = "media"
    CONSTRAINED = "constrained"
    RENDER_FAILED = "render_failed"
    RENDERINGS_DIFFER = "renderings_differ"
    IDS_REFUSED = "ids_refused"
    IDS_IGNORED = "ids_ignored"


class SpliceDoubt(Exception):
    """The call is to be rendered afresh."""

    def __init__(self, cause: SpliceCause) -> None:
        self.cause = cause


class Render(Protocol):
    """The ids that the chat template makes of messages. `reply` adds the opening of a reply."""

    async def __call__(self, messages: Sequence[Any], *, reply: bool = True) -> bytes: ...


class Splice(NamedTuple):
    """The ids for the engine, and those that the template makes of the same messages."""

    prompt: bytes
    rendered: bytes


class Splicer:
    """With `keep_reasoning`, earlier turns stay as they were sampled, whatever the template does to them."""

    def __init__(self, *, keep_reasoning: bool) -> None:
        self._keep_reasoning = keep_reasoning
        self._leads: dict[object, bytes] = {}  # the ids between a seam and the first new text

    async def splice(self, past: PastCall, echo: Item, history: list[Part], render: Render) -> Splice:
        """`history` holds `past`'s messages, its reply as `echo`, and at least one more message."""
        messages = [part.data for part in history]
        if past.reply.reasoning.strip() and not (echo.reasoning.strip() or self._keep_reasoning):
            raise SpliceDoubt(SpliceCause.REASONING_DROPPED)
        whole = await render(messages)
        seam = len(past.rendered) + len(past.output)
        unchanged = whole.startswith(past.rendered) and whole.startswith(past.output, len(past.rendered))
        if unchanged and past.prompt == past.rendered:
            return Splice(whole, whole)
        if not past.closed and not unchanged:
            raise SpliceDoubt(SpliceCause.CUT_REPLY)
        respelled = not self._keep_reasoning and spelling(history[: past.size]) != past.spelling
        if (respelled or not past.checked) and await render(messages[: past.size]) != past.rendered:
            raise SpliceDoubt(SpliceCause.RENDERINGS_DIFFER)
        if not unchanged:
            seam = await self._seam(past, messages, whole, render)
        return Splice(b"".join((past.prompt, past.output, whole[seam:])), whole)

    async def _seam(self, past: PastCall, messages: list[Any], whole: bytes, render: Render) -> int:
        shared = shared_ids(past.rendered, whole)
        earlier = messages[: past.size]
        reply, *new = (as_dict(parse(message)) for message in messages[past.size :])
        if shared < len(past.rendered):  # as it may be by the opening of the reply alone
            kept = earlier[: past.first_size] if self._keep_reasoning else earlier
            if shared < shared_ids(await render(kept, reply=False), past.rendered):
                thought = any(_thinks(as_dict(parse(message))) for message in kept)
                raise SpliceDoubt(SpliceCause.REASONING_DROPPED if thought else SpliceCause.TEMPLATE_REWRITES)
        sampled = (past.rendered[shared:] + past.output).split(b",")[:-1]
        end, tail = sampled[-1], whole[shared:].split(b",")[:-1]
        ends = [place + 1 for place, token in enumerate(tail) if token == end][sampled.count(end) - 1 :]
        if not ends:
            raise SpliceDoubt(SpliceCause.NO_SEAM)
        seam = shared + sum(len(token) + 1 for token in tail[: ends[0]])
        # A turn that is laid out as one before it, with as many end tokens, has its seam in the same place.
        layout = _shape(reply, new), end, len(ends)
        if (lead := self._leads.get(layout)) is not None and whole.startswith(lead, seam):
            return seam
        mark = shared_ids(whole, await render([*earlier, messages[past.size], *map(_marked, new)]))
        if mark < seam or end in whole[seam:mark].split(b","):
            raise SpliceDoubt(SpliceCause.NO_SEAM)
        if lead is None:
            await self._check_reply(earlier, reply, new, whole, seam, render)
        self._leads[layout] = whole[seam:mark]
        return seam

    async def _check_reply(
        self, earlier: list[Any], reply: Json, new: list[Json], whole: bytes, seam: int, render: Render
    ) -> None:
        """Marks the reply, to see that the template keeps its reasoning and ends it before the seam."""

        async def with_reply(changed: Json) -> bytes:
            return whole if changed == reply else await render([*earlier, changed, *new])

        thought, text = await asyncio.gather(
            with_reply(_marked_thought(reply)),
            with_reply(reply | {"content": _text(reply) + _MARK} if _text(reply) else reply),
        )
        if _thinks(reply) and thought == whole and not self._keep_reasoning:
            raise SpliceDoubt(SpliceCause.REASONING_DROPPED)
        if not (thought.endswith(whole[seam - 1 :]) and text.endswith(whole[seam - 1 :])):
            raise SpliceDoubt(SpliceCause.NO_SEAM)


def _text(message: Json) -> str:
    content = message.get("content")
    return as_text(content) or "".join(as_text(block.get("text")) for block in objects(content))


def _marked(message: Json) -> Json:
    def mark(text: str) -> str:
        return _OPENING_TAG.sub(lambda match: match[0] + _MARK, text, count=1)

    if blocks := objects(message.get("content")):
        return message | {
            "content": [blocks[0] | {"text": mark(as_text(blocks[0].get("text")))}, *blocks[1:]]
        }
    return message | {"content": mark(_text(message))}


def _marked_thought(reply: Json) -> Json:
    fields = [name for name in ("reasoning_content", "reasoning") if as_text(reply.get(name)).strip()]
    if not fields and _END_OF_THOUGHT.search(_text(reply)):
        return reply | {"content": _END_OF_THOUGHT.sub(_MARK, _text(reply), count=1)}
    return reply | {name: reply[name] + _MARK for name in fields}


def _thinks(message: Json) -> bool:
    return message.get("role") == "assistant" and _marked_thought(message) != message


def _shape(reply: Json, new: list[Json]) -> object:
    """All that a template is known to go by when it lays a turn out."""
    filled = frozenset(name for name, value in reply.items() if value)
    kinds = ((as_text(each.get("role")), *_OPENING_TAG.findall(_text(each)[:64])[:1]) for each in new)
    return filled, _thinks(reply), tuple(kinds)
