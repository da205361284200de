"""A stand-in for vLLM that does next to no work, so that a proxy's cost shows: python -m ... HOST PORT.

Under `/KIND/START/STEP`, a prompt has START ids, and STEP more for each message that holds TURN. Where KIND
is `drifting`, each reply is sampled in other ids than it comes back in, so every prompt is spliced.
"""

import itertools
import random
import sys

import msgspec
from aiohttp import web

TURN = "#turn"
OUTPUT_IDS, _END = 40, 150_000
_MARK = b"Zq"  # of the proxy's, when it looks for a seam


def said(length):
    return f"{length} " + "word " * OUTPUT_IDS


class Session:
    def __init__(self, kind, start, step):
        self.drifting, self.start, self.step = kind == "drifting", int(start), int(step)
        self.ids = random.Random(0).choices(range(_END), k=self.start + 1000 * self.step)
        for place in range(self.start + OUTPUT_IDS - 1, len(self.ids), self.step):
            self.ids[place : place + 4] = _END, 1, 2, 3  # as a template opens each message alike
        self.text = b"".join(b"%d," % token for token in self.ids)
        self.offsets = [0, *itertools.accumulate(len(str(token)) + 1 for token in self.ids)]

    def length(self, body):
        return self.start + self.step * body.count(TURN.encode())

    def rendered(self, body):
        """A mark changes one id: in the last message, or in the reply before it."""
        length = self.length(body)
        text, mark = self.text[: self.offsets[length] - 1], body.find(_MARK, max(0, len(body) - 10_000))
        if mark < 0:
            return text
        at = self.offsets[length - self.step + OUTPUT_IDS + (3 if body[mark - 1] == ord('"') else -3)]
        return b"%b7,%b" % (text[:at], text[at:])

    def reply(self, body):
        length, (_, given, rest) = self.length(body), body.partition(b'"prompt_token_ids":[')
        prompt = rest[: rest.index(b"]")] if given else self.rendered(body)
        output = [*self.ids[length : length + OUTPUT_IDS - 1][:: -1 if self.drifting else 1], _END]
        choice = {
            "message": {"role": "assistant", "content": said(length)},
            "index": 0,
            "finish_reason": "stop",
            "token_ids": output,
            "weight_versions": [{"version": "1", "start": 0, "end": OUTPUT_IDS}],
            "logprobs": {
                "content": [{"token": "word", "logprob": -0.5, "bytes": list(b"word"), "top_logprobs": []}]
                * OUTPUT_IDS
            },
        }
        usage = {
            "prompt_tokens": length,
            "completion_tokens": OUTPUT_IDS,
            "total_tokens": length + OUTPUT_IDS,
        }
        head = {"id": "chatcmpl-canned", "object": "chat.completion", "created": 0, "model": "m"}
        return head | {"choices": [choice], "usage": usage, "prompt_token_ids": msgspec.Raw(b"[%b]" % prompt)}


def main(host, port):
    sessions = {}

    async def answer(request):
        *settings, route = request.match_info.values()
        if (key := tuple(settings)) not in sessions:
            sessions[key] = Session(*key)
        session, body = sessions[key], await request.read()
        if route == "tokenize":
            reply = {"tokens": msgspec.Raw(b"[%b]" % session.rendered(body))}
        else:
            reply = session.reply(body)
        return web.Response(body=msgspec.json.encode(reply), content_type="application/json")

    app = web.Application(client_max_size=64 << 20)
    app.router.add_post("/{kind}/{start}/{step}/{route:tokenize|v1/chat/completions}", answer)
    web.run_app(app, host=host, port=int(port), print=None, access_log=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
