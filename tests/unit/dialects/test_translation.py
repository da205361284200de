import itertools
import json
import random
import re

import pytest

from rollyard.capture.body import BadRequest
from rollyard.dialects import DIALECTS
from rollyard.dialects.translation.bridge import Untranslatable
from rollyard.dialects.translation.translator import Translator
from tests.unit.dialects import samples
from tests.unit.dialects.agent import (
    answered,
    completion,
    conversation,
    from_chat,
    to_chat,
    tool_call,
    translation,
)
from tests.unit.dialects.samples import SCHEMA

each_dialect = pytest.mark.parametrize("name", ["messages", "responses"])
GO = {"role": "user", "content": "Go."}


def asking(name, *history, **fields):
    return {DIALECTS[name].history_field: [GO, *history]} | fields


@pytest.mark.parametrize(("one", "other"), list(itertools.permutations(DIALECTS, 2)))
def test_a_conversation_goes_through_each_pair_of_dialects_and_back_whole(one, other):
    for seed in range(40):
        original = conversation(random.Random(seed))
        there = from_chat(other, to_chat(one, from_chat(one, original)))
        assert to_chat(one, from_chat(one, to_chat(other, there))) == original, seed


@each_dialect
def test_a_history_that_grows_keeps_its_bytes_whatever_is_remembered(name):
    field, kept = DIALECTS[name].history_field, Translator()
    for seed in range(20):
        chat = conversation(random.Random(seed))
        body = from_chat(name, chat)
        whole = [part.digest for part in translation(name, body).request.history]
        for end, entry in enumerate(body[field]):
            if entry.get("role") == "assistant" and body[field][end - 1].get("type") != "reasoning":
                start = translation(name, body | {field: body[field][:end]}, kept).request.history
                assert [part.digest for part in start] == whole[: len(start)], seed
        assert to_chat(name, body, kept) == chat


def test_a_template_gets_one_system_prompt_and_then_no_other():
    said = [("developer", "a"), ("system", "b"), ("user", "c"), ("developer", "d"), ("user", "e")]
    body = {"instructions": "i", "input": [{"role": role, "content": text} for role, text in said]}
    assert to_chat("responses", body)["messages"] == [
        {"role": "system", "content": "i\n\na\n\nb"},
        {"role": "user", "content": "c\n\nd\n\ne"},
    ]
    assert to_chat("responses", {"input": "Go."}) == {"messages": [GO]}


def test_a_failed_tool_is_said_to_have_failed():
    result = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": "no"}
    last = to_chat("messages", asking("messages", {"role": "user", "content": [result]}))["messages"][-1]
    assert last == {"role": "tool", "tool_call_id": "a", "content": "The tool failed.\n\nno"}


FORM = {"type": "json_schema", "schema": SCHEMA}
CHAT_FORM = {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}}


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("messages", {"stop_sequences": ["x"], "top_k": 3, "metadata": {}}, {"stop": ["x"], "top_k": 3}),
        (
            "messages",
            {"thinking": {"type": "disabled"}},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        ("messages", {"thinking": {"type": "adaptive"}}, {"chat_template_kwargs": {"enable_thinking": True}}),
        (
            "messages",
            {"output_config": {"effort": "low", "format": FORM}},
            CHAT_FORM | {"reasoning_effort": "low"},
        ),
        ("messages", {"context_management": {"edits": [{"type": "clear_thinking_1", "keep": "all"}]}}, {}),
        ("responses", {"text": {"format": FORM, "verbosity": "low"}}, CHAT_FORM | {"verbosity": "low"}),
        ("responses", {"reasoning": {"effort": "high", "summary": "auto"}}, {"reasoning_effort": "high"}),
        ("responses", {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}, {}),
        ("responses", {"store": False, "include": ["reasoning.encrypted_content"], "conversation": None}, {}),
    ],
)
def test_parameters_keep_their_meaning(name, fields, expected):
    assert to_chat(name, asking(name, **fields)) == expected | {"messages": [GO]}


def test_codexs_kinds_of_tool_become_functions_and_their_calls_come_back_as_they_were():
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    spawn = {"type": "function", "name": "spawn", "description": "Starts one.", "parameters": SCHEMA}
    tools = [
        {
            "type": "namespace",
            "name": "functions",
            "tools": [{"type": "custom", "name": "exec", "format": grammar}],
        },
        {"type": "namespace", "name": "team", "description": "Agents.", "tools": [spawn]},
        {"type": "tool_search", "execution": "client", "parameters": SCHEMA},
    ]
    body = {"input": [{"type": "additional_tools", "role": "developer", "tools": tools}, GO]}
    offered = [tool["function"] for tool in to_chat("responses", body)["tools"]]
    assert [function["name"] for function in offered] == ["exec", "team__spawn", "tool_search"]
    assert ("start: /.+/" in offered[0]["description"], offered[1]["description"]) == (
        True,
        "Agents.\n\nStarts one.",
    )

    calls = [tool_call(f["name"], f["name"], json.dumps({"input": "ls\n"})) for f in offered]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    free, spaced, search = output = answered("responses", body, completion(message))["output"]
    assert (free["type"], free["input"]) == ("custom_tool_call", "ls\n")
    assert (spaced["type"], spaced["namespace"], spaced["name"]) == ("function_call", "team", "spawn")
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"input": "ls\n"})

    found = {"type": "tool_search_output", "call_id": "tool_search", "tools": [spawn]}
    after = to_chat("responses", {"input": [*body["input"], *output, found]})
    assert (after["messages"][1], after["tools"][-1]["function"]["name"]) == (message, "spawn")


def saying(role, block):
    return [{"role": role, "content": [block]}, GO]


@pytest.mark.parametrize(
    ("name", "history", "fields", "named"),
    [
        ("messages", [], {"tools": [{"type": "web_search_20250305", "name": "s"}]}, "web_search_20250305"),
        ("messages", [], {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "bash_20250124"),
        ("messages", [], {"mcp_servers": [{"url": "x"}]}, "mcp_servers"),
        ("messages", [], {"output_config": {"task_budget": 1}}, "output_config.task_budget"),
        ("messages", [], {"context_management": {"edits": [{"type": "clear_tool_uses"}]}}, "clear_tool_uses"),
        ("messages", saying("user", {"type": "document", "source": {}}), {}, "document"),
        ("messages", saying("user", {"type": "image", "source": {"type": "file"}}), {}, "image"),
        (
            "messages",
            saying("assistant", {"type": "redacted_thinking", "data": "x"}),
            {},
            "redacted_thinking",
        ),
        ("messages", saying("assistant", {"type": "server_tool_use", "id": "a"}), {}, "server_tool_use"),
        ("messages", [{"role": "assistant", "content": "It is ("}], {}, "to continue"),
        ("responses", [], {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("responses", [], {"truncation": "auto"}, "truncation"),
        ("responses", [], {"include": ["message.output_text.logprobs"]}, "include"),
        ("responses", [], {"tool_choice": {"type": "allowed_tools"}}, "tool_choice"),
        ("responses", [], {"tools": [{"type": "web_search"}]}, "web_search"),
        ("responses", [], {"tools": [{"type": "local_shell"}]}, "local_shell"),
        (
            "responses",
            [],
            {"tools": [{"type": kind, "name": "a"} for kind in ("custom", "function")]},
            "named a",
        ),
        ("responses", [{"type": "item_reference", "id": "a"}], {}, "item_reference"),
        ("responses", [{"type": "reasoning", "summary": [], "encrypted_content": "x"}], {}, "reasoning"),
        ("responses", saying("user", {"type": "input_file", "file_id": "a"}), {}, "input_file"),
        ("responses", saying("user", {"type": "input_image", "file_id": "a"}), {}, "input_image"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(name, history, fields, named):
    with pytest.raises(Untranslatable, match=re.escape(named)):
        translation(name, asking(name, *history, **fields))


@each_dialect
def test_any_request_and_any_reply_is_translated_or_refused(name):
    translated = 0
    for seed in range(400):
        rng = random.Random(seed)
        body = samples.spoiled(
            from_chat(name, conversation(rng)) if seed % 4 else samples.request(name, rng), rng
        )
        message = samples.spoiled(samples.reply("chat", rng)["choices"][0]["message"], rng)
        try:
            reply = answered(name, body, completion(message))
        except (Untranslatable, BadRequest):
            continue
        translated += 1
        assert DIALECTS[name].ending(reply).stop_reason in ("stop", "tool_calls"), seed
    assert translated > 30
