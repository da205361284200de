"""Feeds a model server's replies, whole and streamed, and durations to their readers, under atheris.

    pip install atheris
    python -m tests.fuzz.streams CORPUS -max_total_time=600 -timeout=10

It fills an empty CORPUS folder with seeds. The first byte picks the reader, and the second the chunks' size.
"""

import contextlib
import json
import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["rollyard.dialects", "rollyard.record", "rollyard.util.durations"]):
    from rollyard.dialects import DIALECTS
    from rollyard.dialects.errors import ServerError
    from rollyard.dialects.replies import CutReply, ReplyReader
    from rollyard.record.items import read_reply
    from rollyard.util.durations import format_duration, parse_duration

from tests.unit.dialects import samples
from tests.unit.dialects.test_replies import STREAMED

READERS = [*DIALECTS, "duration"]


def read_duration(text):
    try:
        seconds = parse_duration(text)
    except ValueError:
        return
    assert format_duration(seconds)


def read_chunks(dialect, body, size):
    reader = ReplyReader(dialect, 1 << 20)
    with contextlib.suppress(CutReply, ServerError):
        for start in range(0, len(body), size):
            reader.feed(body[start : start + size])
        reply = reader.finish()
        json.dumps([item.fingerprint() for item in read_reply(dialect, reply.body)])
        assert dialect.render(reply.body, STREAMED).endswith(b"\n\n")


def read(data):
    kind, size = data[:2].ljust(2)
    if (name := READERS[kind % len(READERS)]) == "duration":
        read_duration(data[2:].decode(errors="replace"))
    else:
        read_chunks(DIALECTS[name], data[2:], size + 1)


def seeds():
    yield "duration", b"1h30m0.5s250ms"
    for name, dialect in DIALECTS.items():
        for seed in range(10):
            reply = samples.reply(name, random.Random(seed))
            yield name, json.dumps(reply).encode()
            yield name, dialect.stream(reply, STREAMED)


if __name__ == "__main__":
    (corpus := Path(sys.argv[1])).mkdir(exist_ok=True)
    for number, (name, seed) in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(bytes([READERS.index(name), 255]) + seed)
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
