"""A whole agent: it gives the model a shell, and stops at the first reply that calls no tool."""

import json
import os
import subprocess
import sys
from typing import Any

from openai import OpenAI

ARGUMENTS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
SHELL: Any = {
    "type": "function",
    "function": {"name": "shell", "description": "Runs a command with sh.", "parameters": ARGUMENTS},
}


def shell(arguments: str) -> str:
    try:
        command = json.loads(arguments)["command"]
        done = subprocess.run(command, shell=True, capture_output=True, input=b"", timeout=300)
    except (ValueError, KeyError, TypeError, subprocess.TimeoutExpired) as error:
        return f"error: {error}"
    return (done.stdout + done.stderr).decode(errors="replace")[-10_000:] + f"\nexit code {done.returncode}"


client = OpenAI(timeout=None)  # $OPENAI_BASE_URL is the proxy, which may hold a call through an outage
messages: list[Any] = [{"role": "user", "content": sys.stdin.read()}]
while True:
    reply = client.chat.completions.create(
        model=os.environ["ROLLYARD_MODEL"], messages=messages, tools=[SHELL]
    )
    message: Any = reply.choices[0].message
    messages.append(message.model_dump(exclude_none=True))
    if not message.tool_calls:
        break
    for call in message.tool_calls:
        messages.append({"role": "tool", "tool_call_id": call.id, "content": shell(call.function.arguments)})
