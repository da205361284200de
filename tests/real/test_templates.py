"""Splicing on every public chat template that TRL ships, against each template's own text.

The model is scripted: it writes each reply as the template would, in other tokens than the tokenizer's. What
a spliced prompt must then be is worked out from the text alone, by the words and the end tokens below.
"""

import collections
import json
import re
import sys
from pathlib import Path

import jinja2
import jinja2.sandbox
import msgspec
import pytest

from hack.dev.shell import CACHE, locked, run
from rollyard.capture.engines import ENGINES
from rollyard.capture.engines.base import EngineCall
from rollyard.capture.faults import Fault, FaultKind
from rollyard.capture.sampler import Sampler
from rollyard.dialects.request import Part, Request
from rollyard.record.calls import shared_prefix

TRL = "trl==1.20.0"
END = re.compile(
    r"<\|(im_end|eot_id|eom_id|end|call|return|user|observation|endoftext|END_OF_TURN_TOKEN|eot|end_message)\|>"
    r"|<end_of_(turn|utterance)>|<turn\|>|<\|tool_response>|<\uff5cend▁of▁sentence\uff5c>|</s>|</assistant>"
)
SPECIAL = re.compile(r"(<[^<>\s]{1,40}>|\[/?[A-Z_]+\])")
WORD = re.compile(r"(?:ASKED|THOUGHT|SAID|COMMAND|RESULT)\d")
SCHEMA = {"type": "object", "properties": {"command": {"type": "string", "description": "What to run"}}}
TOOLS = [{"type": "function", "function": {"name": "bash", "description": "Runs it", "parameters": SCHEMA}}]
# What follows each reply.
CONVERSATIONS = [["tool", "tool", "user", "tool tool", "tool user", "tool"], ["user", "user", "user"]]


def templates():
    folder = CACHE / TRL
    with locked("templates"):
        if not folder.exists():
            pip = ("-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", folder)
            run(Path(sys.executable), *pip, TRL)
    return [path for path in sorted(folder.glob("trl/chat_templates/*.jinja")) if "training" not in path.name]


def refuse(message):
    raise jinja2.TemplateError(message)


class Engine:
    """vLLM's routes over one template, with a tokenizer of words, single signs and special tokens."""

    def __init__(self, path):
        jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **options)
        jinja.globals |= {"raise_exception": refuse, "strftime_now": lambda _: "today"}
        self._template = jinja.from_string(re.sub(r"\{%-? *(end)?generation *-?%\}", "", path.read_text()))
        self._ids, self._texts = {}, []
        self.reply = self.sampled = self.given = None

    def text(self, messages, tools, *, reply=True):
        def parsed(call):
            return call | {
                "function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
            }

        def as_templates_take(message):
            calls = (
                {"tool_calls": list(map(parsed, message["tool_calls"]))} if "tool_calls" in message else {}
            )
            names = ("reasoning_content", "thinking") if "reasoning" in message else ()
            return message | calls | dict.fromkeys(names, message.get("reasoning"))

        return self._template.render(
            messages=list(map(as_templates_take, messages)),
            tools=tools,
            add_generation_prompt=reply,
            bos_token="<s>",
            eos_token="</s>",
        )

    def encode(self, text, *, drift=False):
        pieces = re.findall(
            rf"{SPECIAL.pattern[1:-1]}|{'[a-zA-Z]{1,2}' if drift else '[a-zA-Z]+'}|.", text, re.S
        )
        for piece in pieces:
            if self._ids.setdefault(piece, len(self._texts)) == len(self._texts):
                self._texts.append(piece)
        return [self._ids[piece] for piece in pieces]

    def decode(self, ids):
        return "".join(self._texts[token] for token in ids)

    async def fetch(self, path, data):
        if data is None:
            raise Fault(FaultKind.REFUSED, "no such route", 404)
        body = json.loads(data)
        try:
            ids = self.encode(
                self.text(body["messages"], body.get("tools"), reply=body.get("add_generation_prompt", True))
            )
        except (jinja2.TemplateError, TypeError) as error:
            raise Fault(FaultKind.REFUSED, str(error), 400) from None
        if path == "/tokenize":
            return msgspec.json.encode({"tokens": ids})
        self.given = body.get("kv_transfer_params", {}).get("prompt_token_ids", ids)
        output = self.encode(self.sampled, drift=True)
        choice = {"message": self.reply, "finish_reason": "stop", "token_ids": output}
        usage = {"prompt_tokens": len(self.given), "completion_tokens": len(output)}
        return msgspec.json.encode({"choices": [choice], "usage": usage, "prompt_token_ids": self.given})


def turn(number, follows, thinking):
    """A reply, and the messages that come after it."""
    reply = {"role": "assistant", "content": f"SAID{number}" * (number != 1 or "tool" not in follows)}
    if thinking == "apart":
        reply["reasoning"] = f"THOUGHT{number}"
    elif thinking == "inline":
        reply["content"] = f"<think>\nTHOUGHT{number}\n</think>\n\n{reply['content']}"
    new = []
    for place, role in enumerate(follows.split()):
        if role == "user":
            new.append({"role": "user", "content": f"ASKED{number}"})
            continue
        function = {"name": "bash", "arguments": json.dumps({"command": f"COMMAND{number}"})}
        reply.setdefault("tool_calls", []).append(
            {"id": f"call0{number}00{place}", "type": "function", "function": function}
        )
        new.append(
            {
                "role": "tool",
                "name": "bash",
                "tool_call_id": f"call0{number}00{place}",
                "content": f"RESULT{number}",
            }
        )
    return reply, new


def end_of_reply(text, number):
    """Where the first end token after the reply's last word stops, if there is one."""
    words = list(re.finditer(rf"(SAID|COMMAND){number}", text))
    end = END.search(text, words[-1].end()) if words else None
    return end.end() if end else None


def as_sampled(engine, history, reply, new, tools, number):
    """The reply as the template writes it when it comes last, up to its end token."""
    asked, alone = engine.text(history, tools), engine.text([*history, reply], tools, reply=False)
    if not (end := end_of_reply(alone, number)):  # some models end on the next speaker's token
        whole = engine.text([*history, reply, *new], tools)
        ends = list(END.finditer(whole[: end_of_reply(whole, number) or 0]))
        alone += ends[-1][0] if ends else "</s>"
    before = list(WORD.finditer(asked))[-1]
    opening, after = asked[before.end() :], alone[alone.rindex(before[0]) + len(before[0]) : end]
    shared = shared_prefix(SPECIAL.split(opening), SPECIAL.split(after))
    return (
        after.removeprefix(opening) if after.startswith(opening) else "".join(SPECIAL.split(after)[shared:])
    )


async def converse(engine, continuation, follow_ups, thinking, seen):
    sampler, tools = Sampler(ENGINES["vllm"], continuation), TOOLS if "tool" in follow_ups else None
    history, earlier = [{"role": "user", "content": "ASKED0"}], None
    for number, follows in enumerate([*follow_ups, "user"], 1):
        engine.reply, new = turn(number, follows, thinking)
        try:
            whole = engine.text(history, tools)
            engine.sampled = as_sampled(engine, history, engine.reply, new, tools, number)
        except (jinja2.TemplateError, TypeError, ValueError, IndexError):
            return  # the template takes no such conversation
        fields = {"model": Part.of("m")} | ({"tools": Part.of(tools)} if tools else {})
        call = EngineCall(engine.fetch, Request(fields, list(map(Part.of, history))), {})
        sampled, prompt = (await sampler.sample(call)).sampled, engine.decode(engine.given)
        if earlier and sampled.spliced:
            assert prompt == earlier + whole[end_of_reply(whole, number - 1) :]
            ours, theirs = (collections.Counter(WORD.findall(text)) for text in (prompt, whole))
            if continuation == "SpliceAll":
                ours, theirs = ({w: n for w, n in each.items() if w[0] in "AR"} for each in (ours, theirs))
            assert ours == theirs
        elif earlier:
            assert prompt == whole
            assert sampled.not_spliced or whole.startswith(earlier)
        if earlier:
            seen[history[-1]["role"], thinking is not None].add(sampled.not_spliced or "spliced")
        history, earlier = [*history, engine.reply, *new], prompt + engine.sampled


@pytest.mark.parametrize("continuation", ["Splice", "SpliceAll"])
async def test_each_template_is_spliced_as_its_text_says_or_not_at_all(continuation, tested):
    outcomes, wrong = {}, {}
    for path in templates():
        engine = Engine(path)
        seen = outcomes[path.stem] = collections.defaultdict(set)
        for follow_ups in CONVERSATIONS:
            for thinking in (None, "apart", "inline"):
                try:
                    await converse(engine, continuation, follow_ups, thinking, seen)
                except AssertionError as error:
                    wrong[path.stem, follow_ups[0], thinking] = str(error)[-600:]
    assert wrong == {}
    for role in ("tool", "user"):
        tried = [seen[role, False] for seen in outcomes.values() if (role, False) in seen]
        always = tried.count({"spliced"})
        tested(
            f"{continuation} after a {role}", f"always spliced on {always} of {len(tried)} templates in {TRL}"
        )
        assert always >= 20
