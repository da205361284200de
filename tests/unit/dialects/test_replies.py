"""Replies, whole and streamed, however a server spells them and however the network splits them."""

import json
import random
import tracemalloc

import pytest

from rollyard.dialects import DIALECTS
from rollyard.dialects.errors import ServerError, read_error
from rollyard.dialects.replies import CutReply, ReplyReader, ReplyTooLarge
from rollyard.dialects.request import Part, Request
from rollyard.record.items import merged, read_reply
from tests.unit.dialects import samples

each_dialect = pytest.mark.parametrize("name", DIALECTS)
BOM = b"\xef\xbb\xbf"
STREAMED = Request({"stream": Part.of(True), "stream_options": Part.of({"include_usage": True})}, None)


def read(name, data, rng=None, limit=1 << 30):
    reader, start = ReplyReader(DIALECTS[name], limit), 0
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    while start < len(data):
        end = start + (rng.choice([1, 1, 2, 3, 50, 1000]) if rng else len(data))
        reader.feed(data[start:end])
        start = end
    return reader.finish()


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat(finish="stop", **fields):
    return {"choices": [{"message": {"content": "Hi."}, "finish_reason": finish}]} | fields


SPELLINGS = {
    "plain": lambda data: data,
    "bom": lambda data: BOM + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "blank lines first": lambda data: BOM + b" \n\n" + data,
    "no last blank line": lambda data: data.rstrip(),
    "keep-alives": lambda data: data.replace(b"\n\n", b"\n\n: ping\n\ndata: ping\n\ndata:\n\nid: 1\n"),
    "data in two lines": lambda data: data.replace(b'\ndata: {"', b'\ndata:{\r\ndata:"'),
}


@each_dialect
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_reply_comes_back_from_its_stream_however_that_is_spelled_and_split(name, spelling):
    dialect = DIALECTS[name]
    for seed in range(25):
        rng = random.Random(seed)
        body = samples.reply(name, rng)
        for data in (dialect.stream(body, STREAMED), json.dumps(body, indent=1).encode()):
            reply = read(name, SPELLINGS[spelling](data), rng)
            assert reply.body == body, seed
            assert (reply.ending.input_tokens, reply.ending.output_tokens) == (7, 3)
            sent = dialect.render(reply.body, STREAMED, reply.stream)
            assert sent.startswith((b"data:", b"event:"))
            assert sent.replace(b"\r\n", b"\n").endswith(b"\n\n")
            assert read(name, sent).body == body


@each_dialect
def test_a_stream_that_stops_anywhere_before_its_ending_is_cut(name):
    data = DIALECTS[name].stream(samples.reply(name, random.Random(4)), Request({}, None))
    last = len(data.removesuffix(b"data: [DONE]\n\n").rstrip())
    for size in range(0, last, 23):
        with pytest.raises(CutReply):
            read(name, data[:size])


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("chat", chat(None), None),
        ("chat", chat(""), None),
        ("chat", chat("network_error"), "network_error"),
        ("chat", chat("insufficient_system_resource"), "insufficient_system_resource"),
        ("chat", {"choices": [{"finish_reason": "stop", "error": {"code": 502}}]}, "error"),
        ("chat", {"choices": []}, None),
        ("chat", sse(chunk(content="Hal")) + b"data: [DONE]\n\n", None),
        ("chat", b'data: {"choices": [{"del\n\n' + sse(chunk("stop", content="B")), None),
        ("chat", b"upstream connect error", None),
        ("messages", {"content": [{"type": "text", "text": "Hal"}], "stop_reason": None}, None),
        ("responses", {"output": [], "status": "in_progress"}, None),
        ("responses", {"output": [], "status": "cancelled"}, "abort"),
        (
            "responses",
            {"output": [], "status": "incomplete", "incomplete_details": {"reason": "timeout"}},
            "timeout",
        ),
    ],
)
def test_a_reply_with_no_finish_reason_or_one_that_names_a_failure_is_cut(name, data, reason):
    with pytest.raises(CutReply) as raised:
        read(name, data)
    assert raised.value.reason == reason


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("chat", chat("content_filter"), "content_filter"),
        ("chat", chat("eos_token"), "eos_token"),
        ("chat", chat("malformed_function_call"), "malformed_function_call"),
        ("chat", chat("model_length"), "length"),
        ("chat", sse(chunk(content="Hi."), chunk("stop"), chunk()), "stop"),
        ("messages", {"content": [], "stop_reason": "refusal"}, "refusal"),
        ("messages", {"content": [], "stop_reason": "model_context_window_exceeded"}, "length"),
        ("responses", {"output": [], "status": "incomplete", "error": None}, "length"),
        ("responses", sse({"type": "response.completed", "response": {"id": "r"}}), "stop"),
    ],
)
def test_the_models_own_ways_to_stop_are_endings(name, data, reason):
    assert read(name, data).ending.stop_reason == reason


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        (None, (None, None)),
        ({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, (None, None)),
        ({"prompt_tokens": 9, "completion_tokens": 0}, (9, 0)),
        ({"prompt_tokens": 9}, (9, None)),
        ({"prompt_tokens": 9, "total_tokens": 12}, (9, 3)),
        ({"completion_tokens": 5, "total_tokens": 14}, (None, 5)),
        ({"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14, "reasoning": 4}, (9, 5)),
        ({"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 18, "reasoning": 4}, (9, 9)),
        ({"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 114}, (9, 105)),
        ({"prompt_tokens": 9, "completion_tokens": 5, "reasoning": 40}, (9, 45)),
    ],
)
def test_usage_is_unknown_unless_reported_and_includes_reasoning(usage, counted):
    usage = usage and usage | {"completion_tokens_details": {"reasoning_tokens": usage.get("reasoning")}}
    ending = read("chat", chat(usage=usage)).ending
    assert (ending.input_tokens, ending.output_tokens) == counted


ERROR = {"error": {"message": "Slow down.", "code": 429}}


@pytest.mark.parametrize(
    "data",
    [
        ERROR,
        [ERROR],
        BOM + json.dumps(ERROR).encode(),
        sse(chunk(content="Hal"), ERROR),
        sse([ERROR]).replace(b"\n", b"\r"),
        sse({"type": "response.failed", "response": ERROR}),
        sse({"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}),
    ],
)
@each_dialect
def test_an_error_inside_a_200_is_raised(name, data):
    with pytest.raises(ServerError) as raised:
        read(name, data)
    assert (raised.value.status, raised.value.message) == (429, "Slow down.")


def test_an_errors_body_is_json_that_the_journal_can_hold():
    error = read_error(BOM + b'{"error": "caf\xe9 \\ud83d"}', 400)
    assert json.loads(error.body.decode()) == {"error": error.message} == {"error": "caf\ufffd \ufffd"}


def test_tool_calls_whose_id_changes_with_every_piece_stay_whole():
    pieces = ['{"a": {"b": 1}', ', "c": "}', '{"}']
    calls = [{"index": 0, "id": text, "function": {"name": "bash", "arguments": text}} for text in pieces]
    body = read("chat", sse(*(chunk(tool_calls=[call]) for call in calls), chunk("tool_calls"))).body
    (call,) = merged(read_reply(DIALECTS["chat"], body)).calls
    assert (call.function_name, call.arguments) == ("bash", {"a": {"b": 1}, "c": "}{"})


LONG_STREAMS = {
    "chat": ([], chunk(content="é ") | {"id": "x" * 200}, [chunk("stop")]),
    "messages": (
        [{"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}],
        {"type": "content_block_delta", "index": 0, "delta": {"text": "é "}, "id": "x" * 200},
        [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}],
    ),
}


@pytest.mark.parametrize("name", LONG_STREAMS)
def test_framing_is_neither_held_nor_counted_against_the_limit(name, monkeypatch):
    monkeypatch.setattr("rollyard.dialects.replies._KEPT_STREAM_BYTES", 10_000)
    first, delta, last = LONG_STREAMS[name]
    reader, hundred = ReplyReader(DIALECTS[name], 100_000), sse(delta) * 100
    reader.feed(sse(*first))
    tracemalloc.start()
    try:
        for _ in range(100):
            reader.feed(hundred)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    reader.feed(sse(*last))
    reply = reader.finish()
    assert merged(read_reply(DIALECTS[name], reply.body)).text == "é " * 10_000
    assert (reply.stream, peak < len(hundred) * 100 / 5) == (None, True)


@pytest.mark.parametrize(
    "data", [chat(padding="x" * 3000), sse(chunk(content="x" * 100)) * 30, b"data: " + b"x" * 3000]
)
def test_a_reply_that_is_itself_over_the_limit_is_refused(data):
    with pytest.raises(ReplyTooLarge):
        read("chat", data, random.Random(0), limit=2000)


@each_dialect
def test_any_bytes_are_a_reply_an_error_or_a_cut(name):
    dialect, complete = DIALECTS[name], 0
    for seed in range(500):
        rng = random.Random(seed)
        body = samples.reply(name, rng)
        lines = dialect.stream(body, STREAMED).split(b"\n")
        events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
        data = (
            sse(*samples.spoiled(events, rng))
            if seed % 3
            else json.dumps(samples.spoiled(body, rng)).encode()
        )
        try:
            reply = read(name, samples.spoiled_bytes(data, rng) if seed % 4 == 0 else data, limit=1 << 20)
        except (CutReply, ServerError):
            continue
        complete += 1
        json.dumps([item.fingerprint() for item in read_reply(dialect, reply.body)])
        assert dialect.render(reply.body, STREAMED).endswith(b"\n\n")
    assert complete > 100
