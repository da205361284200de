"""Appends calls to a local journal file, keeping in memory only what finds the next delta."""

import os
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import Json
from rollyard.record.calls import Call, Facts, History, Rewrite, Tokens, Translated, WeightSpan, shared_prefix
from rollyard.record.journal import Journal

# A conversation that has dropped out of these is written out once more; nothing is lost.
_RECENT_CALLS = 64
_RECENT_LENGTH = 12 << 20


class Sampled(msgspec.Struct, frozen=True):
    """The prompt stays text, as in b"1,22,333,": parsing 100,000 ids costs more than the rest of a call."""

    prompt: bytes
    prompt_length: int
    output: list[int]
    logprobs: list[float | None]
    # The rest are as in `Tokens`.
    weight_spans: list[WeightSpan] = []
    sampling: Json = {}
    exact_logprobs: bool | None = None
    spliced: bool = False
    not_spliced: str | None = None


class Exchange(msgspec.Struct):
    """One call in full, which the proxy fills in as the call goes."""

    facts: Facts
    request: Request  # as the agent sent it
    pinned: Request | None = None  # as the proxy rewrote it, with no new field and as many messages
    rewrites: list[Rewrite] = []
    translated: Request | None = None  # that in Chat Completions, for an engine that needs it
    overrides: Json | None = None
    reply: bytes | None = None
    untranslated_reply: bytes | None = None
    sampled: Sampled | None = None


class JournalWriter(Journal):
    """A new journal, which can be read while it grows.

    A call is stored as a delta against whichever recent call saves the most. That is compression alone:
    the call graph says which call it extends.
    """

    def __init__(self, path: Path, redact: Callable[[bytes], bytes] = bytes) -> None:
        path.write_bytes(b"")
        super().__init__(path)
        self.messages = 0  # over all requests, repeats included
        self._redact = redact
        self._parts: dict[bytes, int] = {}
        self._recent_histories: dict[int, array[int]] = {}
        self._recent_translations: dict[int, array[int]] = {}
        self._recent_ids: dict[int, bytes] = {}

    @property
    def parts(self) -> int:
        return len(self._parts)

    def knows(self, part: Part) -> bool:
        return part.digest in self._parts

    def append(self, exchange: Exchange) -> Call:
        """Raises OSError if the line cannot be written, and the journal is then as it was."""
        facts, sent, sampled = exchange.facts, exchange.request, exchange.sampled
        request = exchange.pinned or sent
        numbers: dict[bytes, int] = {}
        new: list[msgspec.Raw] = []

        def number(part: Part) -> int:
            if (known := self._parts.get(part.digest)) is None and (
                known := numbers.get(part.digest)
            ) is None:
                known = numbers[part.digest] = len(self._parts) + len(new)
                new.append(_one_line(self._redact(bytes(part.data))))
            return known

        history = array("I", map(number, request.history or ()))
        fields = {name: number(part) for name, part in request.fields.items()}
        messages = enumerate(zip(sent.history or (), request.history or (), strict=True))
        call = Call(
            facts=facts,
            first_part=len(self._parts),
            parts=new,
            fields=fields,
            history=None if request.history is None else _delta(self._recent_histories, history),
            rewrites=exchange.rewrites,
            unpinned_fields={n: number(p) for n, p in sent.fields.items() if p is not request.fields.get(n)},
            unpinned_messages={place: number(own) for place, (own, part) in messages if own is not part},
            overrides=None if exchange.overrides is None else number(Part.of(exchange.overrides)),
            reply=_one_line(exchange.reply or b"null"),
            tokens=self._tokens(sampled) if sampled else None,
        )
        if chat := exchange.translated:
            translation = array("I", map(number, chat.history or ()))
            call.translated = Translated(
                fields={name: number(part) for name, part in chat.fields.items()},
                history=_delta(self._recent_translations, translation),
                reply=_one_line(exchange.untranslated_reply or b"null"),
            )
        line = msgspec.json.encode(call) + b"\n"
        try:
            with self.path.open("r+b") as file:
                file.seek(self.size)
                file.write(line)
        except OSError:
            os.truncate(self.path, self.size)
            raise
        self._index(call, line)
        self._parts |= numbers
        self.messages += len(history)
        if call.history:
            _remember(self._recent_histories, facts.number, history)
        if call.translated:
            _remember(self._recent_translations, facts.number, translation)
        if sampled:
            ids = sampled.prompt + b"".join(b"%d," % token for token in sampled.output)
            _remember(self._recent_ids, facts.number, ids)
        return call

    def _tokens(self, sampled: Sampled) -> Tokens:
        base, shared = _closest(self._recent_ids, sampled.prompt)
        shared = sampled.prompt.rfind(b",", 0, shared) + 1
        append = msgspec.json.decode(b"[" + sampled.prompt[shared:-1] + b"]", type=list[int])
        return Tokens(
            base=base if shared else None,
            keep=sampled.prompt_length - len(append),
            append=append,
            output=sampled.output,
            logprobs=sampled.logprobs,
            weight_spans=sampled.weight_spans,
            sampling=sampled.sampling,
            exact_logprobs=sampled.exact_logprobs,
            spliced=sampled.spliced,
            not_spliced=sampled.not_spliced,
        )


def _delta(recent: "dict[int, array[int]]", parts: "array[int]") -> History:
    base, keep = _closest(recent, parts)
    return History(base=base, keep=keep, append=parts[keep:].tolist())


def _one_line(value: bytes) -> msgspec.Raw:
    """In valid JSON a line break can only be layout."""
    return msgspec.Raw(value.replace(b"\n", b" ").replace(b"\r", b" ").strip())


def _closest(recent: dict[int, Any], new: Any) -> tuple[int | None, int]:
    """The call with which `new` shares the longest prefix, and that prefix's length.

    The call is forgotten if `new` is about to stand for nearly all of it.
    """
    base, most = None, 0
    for number, old in reversed(recent.items()):
        if old[most : most + 1] == new[most : most + 1] and (shared := shared_prefix(old, new)) > most:
            base, most = number, shared
    if base is not None and most >= 0.9 * len(recent[base]):
        del recent[base]
    return base, most


def _remember(recent: dict[int, Any], number: int, sequence: Any) -> None:
    recent[number] = sequence
    while len(recent) > _RECENT_CALLS or (
        len(recent) > 1 and sum(map(len, recent.values())) > _RECENT_LENGTH
    ):
        del recent[next(iter(recent))]
