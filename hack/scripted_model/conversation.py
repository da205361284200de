"""Requests and replies without their dialect."""

from typing import Any

from msgspec import Struct

Json = dict[str, Any]


class ToolCall(Struct):
    name: str
    arguments: str
    id: str = ""
    namespace: str = ""


class Message(Struct):
    role: str
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = []


class Conversation(Struct):
    messages: list[Message]
    tools: dict[str, Json]
    """Each tool's name and the schema of its arguments."""
    output_limit: int | None = None

    def assistant_turns(self) -> int:
        """The Responses API splits one turn into several items, so neighbours count once."""
        roles = [message.role for message in self.messages]
        return sum(role == "assistant" != before for before, role in zip(["", *roles], roles, strict=False))

    def user_said(self, words: str) -> bool:
        return any(words in message.text for message in self.messages if message.role == "user")

    def tool_said(self, words: str) -> bool:
        return any(words in message.text for message in self.messages if message.role == "tool")


class Reply(Struct):
    id: str
    model: str
    message: Message
    finish: str | None
    """stop, tool_calls or length, or whatever a fault put there."""
    prompt_ids: list[int]
    output_ids: list[int]
    logprobs: list[float]


def text_of(content: Any) -> str:
    """The text of a string or of a list of parts, in any dialect."""
    if isinstance(content, list):
        return "".join(part.get("text") or text_of(part.get("content")) for part in content)
    return content or ""


def halves(text: str) -> list[str]:
    """Streams send text in pieces, so that a client which does not join them is caught."""
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]
