"""Appends calls to a local journal file, keeping in memory only what finds the next delta."""

from array import array
from collections.abc import Callable
from pathlib import Path

import msgspec

from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import Json
from rollyard.record.calls import Call, Facts, History, Rewrite, Tokens, shared_prefix

# A conversation that has dropped out of these is written out once more; nothing is lost.
_RECENT_CALLS = 64
_RECENT_ID_BYTES = 12 << 20


class Sampled(msgspec.Struct, frozen=True):
    """The prompt stays text, as in b"1,22,333,": parsing 100,000 ids costs more than the rest of a call."""

    prompt: bytes
    prompt_length: int
    output: list[int]
    logprobs: list[float | None]


class Exchange(msgspec.Struct):
    """One call in full, which the proxy fills in as the call goes."""

    facts: Facts
    request: Request  # as the agent sent it
    pinned: Request | None = None  # with the same fields and as many messages, if a pin changed any
    rewrites: list[Rewrite] = []
    overrides: Json | None = None
    reply: bytes | None = None
    sampled: Sampled | None = None


class JournalWriter:
    def __init__(self, path: Path, redact: Callable[[bytes], bytes] = bytes) -> None:
        self.path = path
        self.line_ends: list[int] = []
        self.messages = 0  # over all requests, repeats included
        self._redact = redact
        self._parts: dict[bytes, int] = {}
        self._histories: dict[int, array[int]] = {}
        self._ids: dict[int, bytes] = {}
        path.write_bytes(b"")

    @property
    def size(self) -> int:
        return self.line_ends[-1] if self.line_ends else 0

    @property
    def parts(self) -> int:
        return len(self._parts)

    def knows(self, part: Part) -> bool:
        return part.digest in self._parts

    def append(self, exchange: Exchange) -> None:
        facts, sent, sampled = exchange.facts, exchange.request, exchange.sampled
        request = exchange.pinned or sent
        first, new = len(self._parts), list[msgspec.Raw]()

        def number(part: Part) -> int:
            if part.digest not in self._parts:
                self._parts[part.digest] = len(self._parts)
                new.append(msgspec.Raw(self._redact(bytes(part.data))))
            return self._parts[part.digest]

        history = None if request.history is None else array("I", map(number, request.history))
        call = Call(
            facts=facts,
            first_part=first,
            parts=new,
            fields={name: number(part) for name, part in request.fields.items()},
            history=None if history is None else self._history(facts.number, history),
            rewrites=exchange.rewrites,
            unpinned_fields={
                name: number(part) for name, part in sent.fields.items() if part is not request.fields[name]
            },
            unpinned_messages={
                index: number(part)
                for index, (part, pinned) in enumerate(
                    zip(sent.history or (), request.history or (), strict=True)
                )
                if part is not pinned
            },
            overrides=None if exchange.overrides is None else number(Part.of(exchange.overrides)),
            reply=msgspec.Raw(exchange.reply or b"null"),
            tokens=self._tokens(facts.number, sampled) if sampled else None,
        )
        # In valid JSON a line break can only be layout.
        line = msgspec.json.encode(call).replace(b"\n", b" ").replace(b"\r", b" ")
        with self.path.open("ab") as file:
            file.writelines((line, b"\n"))
        self.line_ends.append(self.size + len(line) + 1)

    def _history(self, number: int, parts: "array[int]") -> History:
        self.messages += len(parts)
        keep, base = max(
            ((shared_prefix(parts, old), n) for n, old in self._histories.items()), default=(0, 0)
        )
        if keep and keep == len(self._histories[base]):
            del self._histories[base]
        self._histories[number] = parts
        if len(self._histories) > _RECENT_CALLS:
            del self._histories[next(iter(self._histories))]
        return History(base=base if keep else None, keep=keep, append=parts[keep:].tolist())

    def _tokens(self, number: int, sampled: Sampled) -> Tokens:
        prompt = sampled.prompt
        shared, base = max(((_shared_ids(prompt, old), n) for n, old in self._ids.items()), default=(0, 0))
        append = msgspec.json.decode(b"[" + prompt[shared:-1] + b"]", type=list[int])
        if shared and shared >= 0.9 * len(self._ids[base]):
            del self._ids[base]
        self._ids[number] = prompt + b"".join(b"%d," % token for token in sampled.output)
        while len(self._ids) > 1 and (
            len(self._ids) > _RECENT_CALLS or sum(map(len, self._ids.values())) > _RECENT_ID_BYTES
        ):
            del self._ids[next(iter(self._ids))]
        return Tokens(
            base=base if shared else None,
            keep=sampled.prompt_length - len(append),
            append=append,
            output=sampled.output,
            logprobs=sampled.logprobs,
        )


def _shared_ids(prompt: bytes, old: bytes) -> int:
    if prompt.startswith(old):
        return len(old)
    return prompt.rfind(b",", 0, shared_prefix(prompt, old)) + 1
