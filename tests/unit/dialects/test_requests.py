"""The requests that the proxy derives from an agent's: small ones for experiments, and offline ones."""

import base64
import json
import random

import pytest

from rollyard.capture.body import BadRequest, read_request
from rollyard.dialects import DIALECTS
from rollyard.dialects.harmless import small_request
from rollyard.dialects.offline import offline
from tests.unit.dialects import samples

each_dialect = pytest.mark.parametrize("name", DIALECTS)
LINK = "https://example.com/answer"
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def split(name, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_request(data, DIALECTS[name].history_field, lambda part: False)


def joined(name, request):
    return json.loads(DIALECTS[name].encode(request, {}))


def sent_offline(name, body):
    request, removed = offline(DIALECTS[name], split(name, body))
    return joined(name, request), removed


@each_dialect
def test_a_small_request_keeps_parameters_and_tools_and_none_of_the_content(name):
    body = samples.request(name, random.Random(1)) | {"max_completion_tokens": 9}
    body |= {"previous_response_id": "resp_1"} if name == "responses" else {}
    small = joined(name, small_request(DIALECTS[name], split(name, body)))
    assert (small["tools"], small["temperature"], small["max_completion_tokens"]) == (body["tools"], 0.5, 9)
    assert "previous_response_id" not in small
    prompt = [small.get(field) for field in ("system", "instructions", "messages", "input")]
    assert len(json.dumps(prompt)) < 200
    assert "Be brief." in json.dumps(prompt)
    assert name != "chat" or small["messages"][0]["role"] == "developer"


@each_dialect
@pytest.mark.parametrize("size", [2_000, 300_000])
def test_a_small_request_is_padded_to_a_size(name, size):
    dialect, request = DIALECTS[name], split(name, samples.request(name, random.Random(2)))
    assert size <= len(dialect.encode(small_request(dialect, request, size), {})) <= size + 100


@each_dialect
def test_a_small_request_can_hold_an_image(name):
    dialect, request = DIALECTS[name], split(name, samples.request(name, random.Random(2)))
    small = joined(name, small_request(dialect, request, image=True))
    _, image = dialect.grammar.read(small).messages[-1].blocks
    assert base64.b64decode(image.data, validate=True)[1:4] == b"PNG"


@each_dialect
def test_an_ordinary_request_is_offline_already(name):
    for seed in range(50):
        request = split(name, samples.request(name, random.Random(seed)))
        assert offline(DIALECTS[name], request) == (request, [])


@pytest.mark.parametrize(
    ("name", "tool", "hosted"),
    [
        ("messages", SEARCH, "web_search"),
        ("messages", {"type": "web_fetch_20991231", "name": "web_fetch"}, "web_fetch"),
        ("messages", {"type": "code_execution_20250825", "name": "code_execution"}, "code_execution"),
        ("messages", {"type": "bash_20250124", "name": "bash"}, None),
        ("messages", {"name": "web_search", "input_schema": {}}, None),
        ("responses", {"type": "web_search"}, "web_search"),
        ("responses", {"type": "mcp", "server_url": LINK}, "mcp"),
        ("responses", {"type": "shell", "environment": {"type": "container_auto"}}, "shell"),
        ("responses", {"type": "shell", "environment": {"type": "local"}}, None),
        ("responses", {"type": "custom", "name": "apply_patch"}, None),
        ("responses", {"type": "function", "name": "web_search", "parameters": {}}, None),
        ("chat", {"type": "browser_search"}, "browser_search"),
        ("chat", {"googleSearch": {}}, "googleSearch"),
        ("chat", {"function": {"name": "web_search"}}, None),
    ],
)
def test_only_tools_that_the_server_would_run_are_removed(name, tool, hosted):
    body = samples.request(name, random.Random(3))
    offered = body | {"tools": [*body["tools"], tool]}
    assert sent_offline(name, offered) == ((body, [hosted]) if hosted else (offered, []))


@pytest.mark.parametrize("others", [[], [samples.TOOLS["messages"]]])
def test_the_choice_of_a_removed_tool_goes_with_it(others):
    body = {"tools": [SEARCH, *others], "tool_choice": {"type": "tool", "name": "web_search"}}
    assert sent_offline("messages", body)[0] == ({"tools": others} if others else {})


def test_hosted_tools_are_found_in_fields_namespaces_and_the_history():
    assert sent_offline("chat", {"web_search_options": {}, "n": 1}) == ({"n": 1}, ["web_search_options"])

    def body(*hosted):
        group = {"type": "namespace", "name": "all", "tools": [samples.TOOLS["responses"], *hosted]}
        return {"input": [{"type": "additional_tools", "role": "developer", "tools": [group, *hosted]}]}

    assert sent_offline("responses", body({"type": "web_search"})) == (body(), ["web_search"])


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("chat", {"type": "image_url", "image_url": {"detail": "low", "url": LINK}}),
        ("chat", {"image_url": {"x": {}, "url": LINK}}),
        ("chat", {"type": "file", "file": {"file_data": LINK}}),
        ("chat", {"type": "video_url", "video_url": {"url": LINK}}),
        ("responses", {"type": "input_image", "image_url": LINK}),
        ("responses", {"type": "input_file", "file_url": LINK}),
        ("messages", {"type": "document", "source": {"type": "url", "url": LINK}}),
        (
            "messages",
            {"type": "tool_result", "content": [{"type": "image", "source": {"type": "url", "url": LINK}}]},
        ),
    ],
)
@pytest.mark.parametrize("spelled", ["url", "\\u0075rl"])
def test_a_link_that_the_server_would_fetch_is_left_out(name, block, spelled):
    body = {DIALECTS[name].history_field: [{"role": "user", "content": [block, samples.IMAGES[name]]}]}
    kept, removed = sent_offline(name, json.dumps(body).replace("url", spelled).encode())
    assert (LINK in json.dumps(kept), samples.PNG in json.dumps(kept), len(removed)) == (False, True, 1)


def test_a_tool_that_a_search_found_is_checked_too():
    found = {"type": "tool_search_output", "call_id": "a", "tools": [{"type": "mcp", "server_url": LINK}]}
    assert sent_offline("responses", {"input": [found]}) == ({"input": [found | {"tools": []}]}, ["mcp"])


def test_what_cannot_be_read_is_not_sent_unchecked():
    image = {"type": "image_url", "image_url": {"url": LINK}, "n": 0.5}
    body = {"plugins": [0.5], "tools": [SEARCH, 0.5], "messages": [{"role": "user", "content": [image]}]}
    kept, removed = sent_offline("chat", json.dumps(body).replace("0.5", "1e999").encode())
    assert (list(kept), LINK in json.dumps(kept), removed[:2]) == (["messages"], False, ["plugins", "tools"])


def test_a_link_in_text_or_in_a_tools_arguments_stays():
    said = json.dumps({"type": "url", "image_url": LINK})
    call = {"type": "tool_use", "id": "a", "name": "fetch", "input": {"image_url": LINK}}
    body = {"messages": [{"role": "assistant", "content": [{"type": "text", "text": said}, call]}]}
    assert sent_offline("messages", body) == (body, [])


@each_dialect
def test_any_request_is_read_or_refused(name):
    dialect, read = DIALECTS[name], 0
    for seed in range(400):
        rng = random.Random(seed)
        data = json.dumps(samples.spoiled(samples.request(name, rng), rng), ensure_ascii=False).encode()
        try:
            request = split(name, samples.spoiled_bytes(data, rng) if seed % 2 else data)
        except BadRequest:
            continue
        read += 1
        for derived in (
            request,
            small_request(dialect, request, 900, image=True),
            offline(dialect, request)[0],
        ):
            assert isinstance(json.loads(dialect.encode(derived, {})), dict), seed
    assert read > 200
