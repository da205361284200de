"""Reading a request and writing it back loses nothing, and what is read is the same in every dialect."""

import copy
import json
import random

import msgspec
import pytest

from rollyard.dialects import DIALECTS
from rollyard.dialects.conversation import (
    Conversation,
    ImageBlock,
    ModelMessage,
    Node,
    Reasoning,
    TextBlock,
    ToolCall,
    ToolResult,
    ToolSpec,
    UnknownItem,
)
from tests.unit.dialects import samples

each_dialect = pytest.mark.parametrize("name", DIALECTS)


def nodes(node):
    yield node
    for name in ("system", "messages", "blocks", "tools"):
        for inner in getattr(node, name, ()):
            yield from nodes(inner)


def meaning(value):
    """A node without its spelling."""
    if isinstance(value, Node):
        return type(value), meaning(msgspec.structs.asdict(value) | {"spelling": None})
    if isinstance(value, dict):
        return {name: meaning(entry) for name, entry in value.items()}
    return [meaning(entry) for entry in value] if isinstance(value, list) else value


@each_dialect
def test_any_request_is_written_back_as_it_came(name):
    grammar = DIALECTS[name].grammar
    for seed in range(600):
        rng = random.Random(seed)
        body = samples.request(name, rng)
        body = samples.spoiled(body, rng) if seed % 5 else body
        before = json.dumps(body, sort_keys=True)
        assert json.dumps(grammar.write(grammar.read(body)), sort_keys=True) == before, seed
        assert json.dumps(body, sort_keys=True) == before, "reading changed the request"


@each_dialect
def test_content_is_understood_and_not_merely_carried(name):
    """Without the keys that no field took, everything but the unknown block is still there."""
    grammar, kinds = DIALECTS[name].grammar, set()
    for seed in range(60):
        conversation = grammar.read(samples.request(name, random.Random(seed)))
        for node in nodes(conversation):
            kinds.add(type(node))
            assert not isinstance(node, UnknownItem) or node.value["type"] == "hologram"
            if isinstance(node, ImageBlock):
                assert (node.media_type, node.data) == ("image/png", samples.PNG)
                assert node.url == f"data:image/png;base64,{samples.PNG}"
            if isinstance(node, Reasoning) and name != "chat":
                assert node.signature == "c2ln"
        bare = copy.deepcopy(conversation)
        for node in nodes(bare):
            node.spelling = None
        assert meaning(grammar.read(grammar.write(bare))) == meaning(conversation), seed
    assert kinds >= {TextBlock, ImageBlock, Reasoning, ToolCall, ToolResult, ToolSpec, UnknownItem}


@each_dialect
def test_an_edit_changes_only_what_was_edited(name):
    grammar = DIALECTS[name].grammar
    for seed in range(100):
        body = samples.request(name, random.Random(seed))
        conversation = grammar.read(body)
        for node in nodes(conversation):
            if isinstance(node, TextBlock):
                node.text = "§" + node.text
        edited = json.dumps(grammar.write(conversation), sort_keys=True, ensure_ascii=False)
        assert edited.count("§") == sum(isinstance(node, TextBlock) for node in nodes(conversation))
        assert edited.replace("§", "") == json.dumps(body, sort_keys=True, ensure_ascii=False)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("chat", {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}),
        ("messages", {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}),
        ("responses", {"type": "input_image", "detail": "auto", "image_url": "https://example.com/a.png"}),
    ],
)
def test_a_new_node_is_written_in_the_dialects_usual_spelling(name, written):
    dialect = DIALECTS[name]
    message = ModelMessage("user", [ImageBlock("https://example.com/a.png")])
    (entry,) = dialect.grammar.write(Conversation(messages=[message]))[dialect.history_field]
    assert (entry["role"], entry["content"]) == ("user", [written])


def test_blocks_nested_without_end_are_kept_whole():
    content = "x"
    for _ in range(400):
        content = [{"type": "tool_result", "content": content}]
    body, grammar = {"messages": [{"role": "user", "content": content}]}, DIALECTS["messages"].grammar
    assert grammar.write(grammar.read(body)) == body
