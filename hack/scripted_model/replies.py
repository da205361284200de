"""Turns a script's step into a reply for the agent that is asking."""

import json

from . import tokens
from .conversation import Conversation, Json, Message, Reply, ToolCall
from .script import Call, Step

SERVED_MODEL = "scripted-model"

_SHELL_TOOLS = ("bash", "Bash", "exec_command", "shell_command", "shell", "run_shell_command", "terminal")
_SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"  # how mini-swe-agent is told that the work is done
_KEYSTROKES = '"keystrokes": '  # Terminus asks for these in a reply's text, and has no tools


def reply_to(conversation: Conversation, step: Step, prompt_ids: list[int], number: int) -> Reply:
    commands = [step.shell] if isinstance(step.shell, str) else step.shell
    if step.submit and not (commands or step.calls or step.length) and conversation.user_said(_SUBMIT):
        commands = [_SUBMIT]
    text = step.text
    if not conversation.tools and step.submit and not step.length and conversation.user_said(_KEYSTROKES):
        text, commands = _typed(text, commands), []
    wanted = [_shell_call(conversation.tools, command) for command in commands] + step.calls
    calls = [
        ToolCall(call.name, _text(call.arguments), f"call_{number}_{index}", call.namespace)
        for index, call in enumerate(wanted)
    ]
    message = Message("assistant", text, step.reasoning, calls)
    output_ids = tokens.encode(tokens.body_text(message), width=2 if step.drift else 3)
    if not step.length:
        output_ids.append(tokens.END)
    return Reply(
        id=f"scripted-{number}",
        model=SERVED_MODEL,
        message=message,
        finish="length" if step.length else "tool_calls" if calls else "stop",
        prompt_ids=prompt_ids,
        output_ids=output_ids,
        logprobs=[tokens.logprob(token, position) for position, token in enumerate(output_ids)],
    )


def _typed(text: str, commands: list[str]) -> str:
    keys = [{"keystrokes": f"{command}\n", "duration": 1} for command in commands]
    return json.dumps({"analysis": text, "plan": "", "commands": keys, "task_complete": not commands})


def _text(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _shell_call(tools: dict[str, Json], command: str) -> Call:
    name = next((name for name in _SHELL_TOOLS if name in tools), "bash")
    schema = tools.get(name, {})
    fields = schema.get("properties", {})
    field = "cmd" if "cmd" in fields else "command"
    as_list = fields.get(field, {}).get("type") == "array"
    others = {
        other: fields.get(other, {}).get("enum", ["A scripted command"])[0]
        for other in schema.get("required", [])
        if other != field
    }
    return Call(name=name, arguments={field: ["bash", "-c", command] if as_list else command} | others)
