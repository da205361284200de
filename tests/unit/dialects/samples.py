"""Seeded requests and replies in each dialect, spelled as its maker does, and ways to spoil them."""

import copy
import json

PNG = "iVBORw0KGgo="
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
WORDS = ["ls", "café", "日本語", "🙂", "\n", '"', "\\", " ", "data: x", "\u2028", "[DONE]", "{", "\r"]
ODD = [None, True, 0, -1, 1.5, 1 << 70, "", "text", "tool_result", [], {}, [None], [[]], {"type": 1}, [{}]]


def text(random):
    return "w" + "".join(random.choices(WORDS, k=random.randint(0, 6)))


def _calls(random):
    return [
        (f"call_{random.getrandbits(32)}", {"command": text(random)}) for _ in range(random.randint(0, 3))
    ]


def _chat_turn(random):
    calls = _calls(random)
    said = {"role": "assistant", "content": random.choice([None, text(random)]) if calls else text(random)}
    said |= random.choice([{}, {"reasoning_content": text(random)}, {"reasoning": text(random)}])
    if calls:
        signed = random.choice([{}, {"extra_content": {"google": {"thought_signature": "c2ln"}}}])
        said["tool_calls"] = [
            {"id": key, "type": "function", "function": {"name": "bash", "arguments": json.dumps(arguments)}}
            | signed
            for key, arguments in calls
        ]
    return [said], [{"role": "tool", "tool_call_id": key, "content": text(random)} for key, _ in calls]


def _messages_turn(random):
    calls = _calls(random)
    thought = random.choice(
        [
            {"type": "thinking", "thinking": text(random), "signature": "c2ln"},
            {"type": "redacted_thinking", "data": "c2ln"},
        ]
    )
    blocks = [thought, {"type": "text", "text": text(random)}]
    blocks += [{"type": "tool_use", "id": key, "name": "bash", "input": given} for key, given in calls]
    results = [
        {"type": "tool_result", "tool_use_id": key, "is_error": False, "content": content("messages", random)}
        for key, _ in calls
    ]
    return [{"role": "assistant", "content": blocks}], [{"role": "user", "content": results}] * bool(calls)


def _responses_turn(random):
    calls, done = _calls(random), {"status": "completed"}
    summary = [{"type": "summary_text", "text": text(random)}]
    said = [{"type": "output_text", "text": text(random), "annotations": []}]
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "c2ln"},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": said} | done,
    ]
    items += [
        {"type": "function_call", "id": f"fc_{key}", "call_id": key, "name": "bash"}
        | {"arguments": json.dumps(given)}
        | done
        for key, given in calls
    ]
    output = {"type": "function_call_output", "output": content("responses", random)}
    return items, [output | {"call_id": key} for key, _ in calls]


TURNS = {"chat": _chat_turn, "messages": _messages_turn, "responses": _responses_turn}
TEXT_TYPES = {"chat": "text", "messages": "text", "responses": "input_text"}
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}", "detail": "low"}},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
    "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "low"},
}
TOOLS = {
    "chat": {"type": "function", "function": {"name": "bash", "parameters": SCHEMA, "strict": True}},
    "messages": {"name": "bash", "description": "Runs it.", "input_schema": SCHEMA},
    "responses": {"type": "function", "name": "bash", "parameters": SCHEMA, "strict": False},
}


def content(name, random):
    said = {"type": TEXT_TYPES[name], "text": text(random), "cache_control": {"type": "ephemeral"}}
    blocks = [said, IMAGES[name], {"type": "hologram", "depth": [1, 2]}]
    return random.choice([text(random), random.sample(blocks, random.randint(1, 3))])


def request(name, random):
    history = [{"role": "user", "content": content(name, random)}]
    for _ in range(random.randint(0, 4)):
        said, results = TURNS[name](random)
        history += said + (results or [{"role": "user", "content": content(name, random)}])
    body = {"model": "m", "temperature": 0.5, "tools": [TOOLS[name]]}
    if name == "chat":
        return body | {"messages": [{"role": "developer", "content": text(random)}, *history]}
    if name == "messages":
        return body | {"system": content(name, random), "messages": history, "max_tokens": 100}
    return body | {"instructions": text(random), "input": random.choice([history, history, text(random)])}


def reply(name, random):
    said, results = TURNS[name](random)
    if name == "chat":
        choice = {"index": 0, "message": said[0], "finish_reason": "tool_calls" if results else "stop"}
        choice["logprobs"] = None
        usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
        return {"id": "r", "object": "chat.completion", "created": 1, "model": "m"} | {
            "system_fingerprint": "fp",
            "choices": [choice],
            "usage": usage,
        }
    head = {"id": "r", "model": "m", "usage": {"input_tokens": 7, "output_tokens": 3}}
    if name == "messages":
        ending = {"stop_reason": "tool_use" if results else "end_turn", "stop_sequence": None}
        return head | {"type": "message"} | said[0] | ending
    return head | {"object": "response", "created_at": 1, "status": "completed", "output": said}


def _places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from _places(value[key])


def spoiled(value, random):
    """A copy in which a few values are missing, of another type, or from elsewhere in it."""
    value = json.loads(json.dumps(value))
    for _ in range(random.randint(1, 6)):
        if places := list(_places(value)):
            (holder, key), (other, other_key) = random.choices(places, k=2)
            holder[key] = copy.deepcopy(random.choice([*ODD, *[other[other_key]] * 5]))
            if random.random() < 0.2:
                del holder[key]
    return value


def spoiled_bytes(data, random):
    data = bytearray(data)
    marks = [b"\r", b"\n\n", b"\xff", b"\xef\xbb\xbf", b"\\ud800", b'"', b"[" * 2000, b"1e999", b"data:", b""]
    for _ in range(random.randint(1, 4)):
        place = random.randrange(len(data) + 1)
        data[place : place + random.choice([0, 0, 1, 30])] = random.choice(marks)
    return bytes(data)
