"""A tokenizer and a chat template that need no vocabulary file.

A token is up to three bytes, packed into its id, so ids can be decoded. As with a real template, a
conversation that echoes a reply faithfully starts with exactly the ids of that reply's prompt and output.
"""

import json
import re

from .conversation import Conversation, Message

_SPECIALS = ("<|start|>", "<|body|>", "<|end|>", "<|think|>", "<|/think|>", "<|call|>", "<|args|>")
_SPLIT = re.compile(f"({'|'.join(map(re.escape, _SPECIALS))})")
END = _SPECIALS.index("<|end|>")


def encode(text: str, width: int = 3) -> list[int]:
    ids = []
    for part in _SPLIT.split(text):
        if part in _SPECIALS:
            ids.append(_SPECIALS.index(part))
            continue
        data = part.encode(errors="replace")
        ids += [int.from_bytes(b"\1" + data[at : at + width]) for at in range(0, len(data), width)]
    return ids


def token_bytes(token: int) -> bytes:
    if token < len(_SPECIALS):
        return _SPECIALS[token].encode()
    return token.to_bytes(4).lstrip(b"\0")[1:]


def decode(ids: list[int]) -> str:
    return b"".join(map(token_bytes, ids)).decode(errors="replace")


def logprob(token: int, position: int) -> float:
    """Exact in binary, and different enough from its neighbours that a shifted list is caught."""
    return -(1 + (token * 31 + position * 17) % 255) / 64


def prompt_text(conversation: Conversation, *, reply: bool = True) -> str:
    tools = [Message("tools", json.dumps(conversation.tools))] if conversation.tools else []
    turns = [f"<|start|>{m.role}<|body|>{body_text(m)}<|end|>" for m in (*tools, *conversation.messages)]
    return "".join(turns) + "<|start|>assistant<|body|>" * reply


def body_text(message: Message) -> str:
    thought = f"<|think|>{message.reasoning}<|/think|>" if message.reasoning else ""
    calls = "".join(f"<|call|>{call.name}<|args|>{_canonical(call.arguments)}" for call in message.calls)
    return thought + message.text + calls


def _canonical(arguments: str) -> str:
    """Engines parse arguments before templating, so an agent that minifies them changes no token."""
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False)
    except ValueError:
        return arguments
