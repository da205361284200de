"""In a task with no network, the model server is no way to one either. The server is scripted."""

import json

import pytest

from tests.unit.capture.rig import TOOLS, body_for, user

LINK = "https://answers.example/42"
HOSTED = [
    ("chat", {"web_search_options": {}}),
    ("chat", {"plugins": [{"id": "web"}]}),
    ("chat", {"tools": [*TOOLS["chat"], {"type": "web_search"}, {"google_search": {}}]}),
    ("responses", {"tools": [*TOOLS["responses"], {"type": "web_search"}, {"type": "code_interpreter"}]}),
    ("responses", {"tools": [*TOOLS["responses"], {"type": "mcp", "server_url": LINK}]}),
    (
        "responses",
        {"tools": [*TOOLS["responses"], {"type": "new_tool"}], "tool_choice": {"type": "new_tool"}},
    ),
    ("messages", {"tools": [*TOOLS["messages"], {"type": "web_search_20250305", "name": "web_search"}]}),
    ("messages", {"tools": [*TOOLS["messages"], {"type": "web_fetch_20250910", "name": "web_fetch"}]}),
    ("messages", {"tools": [*TOOLS["messages"], {"type": "code_execution_20250825", "name": "run"}]}),
    ("messages", {"mcp_servers": [{"type": "url", "url": LINK, "name": "answers"}]}),
]
LINKED = [
    ("chat", {"type": "image_url", "image_url": {"url": LINK}}),
    ("chat", {"type": "video_url", "video_url": {"url": LINK}}),
    ("responses", {"type": "input_image", "image_url": LINK}),
    ("responses", {"type": "input_file", "file_url": LINK}),
    ("messages", {"type": "image", "source": {"type": "url", "url": LINK}}),
    ("messages", {"type": "document", "source": {"type": "url", "url": LINK}}),
]


@pytest.mark.parametrize(("dialect", "fields"), HOSTED)
async def test_a_hosted_tool_is_taken_out_and_the_call_goes_on(rig, dialect, fields):
    run = await rig(network=False)
    sent = body_for(dialect, model="m", **fields)
    assert (await run.post(sent, dialect))[0] == 200
    await run.finish()
    assert [entry["body"] for entry in await run.seen()] == [body_for(dialect, model="m")]
    async with run.journal() as journal:
        assert (journal.request(1), bool(journal.facts[0].removed)) == (sent, True)


async def test_with_a_network_a_hosted_tool_passes(rig):
    run = await rig()
    await run.post(body_for("chat", web_search_options={}))
    assert (await run.seen())[0]["body"]["web_search_options"] == {}


@pytest.mark.parametrize(("dialect", "block"), LINKED)
@pytest.mark.parametrize("spelling", ["url", r"\u0075rl"])
async def test_a_link_that_the_server_would_fetch_is_left_out(rig, dialect, block, spelling):
    run = await rig(network=False)
    data = json.dumps(body_for(dialect, [user([block]), user(f"Text may name {LINK}")]))
    assert (await run.post(dialect=dialect, data=data.replace("url", spelling)))[0] == 200
    assert json.dumps((await run.seen())[0]["body"]).count(LINK) == 1


async def test_the_configuration_opens_no_way_out_either(rig):
    run = await rig(network=False, model={"extra_body": {"web_search_options": {}, "top_k": 5}})
    await run.post()
    assert (await run.seen())[0]["body"] == body_for("chat", model="m", top_k=5)
