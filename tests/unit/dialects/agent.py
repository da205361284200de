"""An agent in any dialect, which writes out a conversation that it is given in Chat Completions.

It is the way back for translation. The model's turns go through the product's translation of replies and
its streams. What an agent writes itself is spelled here, as the vendors' references have it.
"""

import json

from rollyard.capture.body import read_request
from rollyard.dialects import CHAT, DIALECTS
from rollyard.dialects.replies import ReplyReader
from rollyard.dialects.translation.translator import Translator
from tests.unit.dialects.samples import PNG, SCHEMA, text

IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
LINK = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}


def split(name, body):
    return read_request(json.dumps(body).encode(), DIALECTS[name].history_field, lambda part: False)


def translation(name, body, translator=None):
    return (translator or Translator()).translate(DIALECTS[name], split(name, body))


def to_chat(name, body, translator=None):
    if name == "chat":
        return body
    return json.loads(CHAT.encode(translation(name, body, translator).request, {}))


def completion(message, finish_reason=None, **choice):
    reason = finish_reason or ("tool_calls" if message.get("tool_calls") else "stop")
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 4}}
    return {"model": "m", "choices": [{"message": message, "finish_reason": reason} | choice], "usage": usage}


def answered(name, body, reply):
    """The engine's reply in the agent's dialect."""
    return translation(name, body).reply(reply, CHAT.ending(reply))


def tool_call(key, name, arguments):
    return {"id": key, "type": "function", "function": {"name": name, "arguments": arguments}}


def model_turn(random):
    arguments = [{"command": text(random), "n": [1, 2.5, None, {"z": True, "a": ""}]}, {}]
    written = [json.dumps(each, ensure_ascii=False) for each in arguments] + ['{"cut": "sho', "[1]"]
    calls = [
        tool_call(
            f"call_{random.getrandbits(32)}", random.choice(["bash", "made_up"]), random.choice(written)
        )
        for _ in range(random.randint(0, 3))
    ]
    message = {"role": "assistant", "content": random.choice([text(random), None if calls else text(random)])}
    message |= random.choice([{}, dict.fromkeys(("reasoning_content", "reasoning"), text(random))])
    return message | ({"tool_calls": calls} if calls else {})


def conversation(random):
    def content():
        said = {"type": "text", "text": text(random)}
        return random.choice([text(random), text(random), [said, IMAGE], [LINK, said, IMAGE]])

    messages = [{"role": "system", "content": text(random)}][: random.randint(0, 1)]
    messages.append({"role": "user", "content": content()})
    for _ in range(random.randint(0, 5)):
        messages.append(turn := model_turn(random))
        calls = turn.get("tool_calls", [])
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": content()} for call in calls]
        if not calls or random.random() < 0.3:
            messages.append({"role": "user", "content": content()})
    function = {"name": "bash", "description": text(random), "parameters": SCHEMA}
    return {
        "model": "m",
        "max_tokens": random.randint(1, 999),
        "temperature": random.random(),
        "tool_choice": random.choice(
            ["auto", "required", {"type": "function", "function": {"name": "bash"}}]
        ),
        "tools": [{"type": "function", "function": function}],
        "messages": messages,
    }


def from_chat(name, chat):
    if name == "chat":
        return chat
    dialect, (parameters, own_turn) = DIALECTS[name], _WRITERS[name]
    body, history = parameters(chat), []
    for message in chat["messages"]:
        if message["role"] == "system":
            body[dialect.system_fields[0]] = message["content"]
        elif message["role"] == "assistant":
            reader = ReplyReader(dialect, 1 << 20)
            reader.feed(dialect.stream(answered(name, body, completion(message)), None))
            history += dialect.echo(reader.finish().body)
        else:
            own_turn(history, message)
    return body | {dialect.history_field: history}


def _messages_parameters(chat):
    (function,), choice = [tool["function"] for tool in chat["tools"]], chat["tool_choice"]
    tool = {"name": "bash", "description": function["description"], "input_schema": function["parameters"]}
    kind = "tool" if isinstance(choice, dict) else {"required": "any"}.get(choice, choice)
    chosen = {"type": kind} | ({"name": choice["function"]["name"]} if kind == "tool" else {})
    same = {name: chat[name] for name in ("model", "max_tokens", "temperature")}
    return same | {"tools": [tool], "tool_choice": chosen}


def _messages_turn(history, message):
    def block(part):
        if part["type"] == "text":
            return part
        if (url := part["image_url"]["url"]).startswith("https:"):
            return {"type": "image", "source": {"type": "url", "url": url}}
        source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
        return {"type": "image", "source": source}

    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(map(block, content))
    if message["role"] == "tool":
        blocks = [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}]
    if not history or history[-1]["role"] != "user":
        history.append({"role": "user", "content": []})
    history[-1]["content"] += blocks


def _responses_parameters(chat):
    choice = chat["tool_choice"]
    return {name: chat[name] for name in ("model", "temperature")} | {
        "max_output_tokens": chat["max_tokens"],
        "tools": [{"type": "function"} | tool["function"] for tool in chat["tools"]],
        "tool_choice": {"type": "function"} | choice["function"] if isinstance(choice, dict) else choice,
    }


def _responses_turn(history, message):
    def block(part):
        if part["type"] == "text":
            return part | {"type": "input_text"}
        return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}

    content = message["content"]
    content = content if isinstance(content, str) else list(map(block, content))
    if message["role"] == "tool":
        history.append(
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        )
    else:
        history.append({"role": "user", "content": content})


_WRITERS = {
    "messages": (_messages_parameters, _messages_turn),
    "responses": (_responses_parameters, _responses_turn),
}
