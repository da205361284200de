"""An attempt on virtual time: the real capture logic and `classify`, between a scripted agent and server."""

import asyncio
import contextlib
import itertools
import json

from rollyard.attempts.classify import classify
from rollyard.capture.access import ModelSecrets
from rollyard.capture.body import BadRequest, read_request
from rollyard.capture.call import CallHandler
from rollyard.capture.client import ModelClient
from rollyard.capture.clock import now
from rollyard.capture.engines import ENGINES
from rollyard.capture.faults import Fault, FaultKind
from rollyard.capture.pauses import PauseWatch
from rollyard.capture.sampler import Sampler
from rollyard.capture.state import CaptureState
from rollyard.capture.upstream import Upstream
from rollyard.dialects import DIALECTS
from rollyard.dialects.errors import read_error
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.outcomes import score
from rollyard.formats.plan import SANDBOX, PhaseKind
from rollyard.formats.report import AgentRun, Grading, PhaseResult, Report
from rollyard.record.writer import JournalWriter
from rollyard.util.redaction import Redactor
from tests.unit.capture.rig import body_for, system, user

_ids = itertools.count()


def error(status, message="It did not work", **fields):
    return read_error(json.dumps({"error": {"message": message, **fields}}).encode(), status)


def answer(body, finish="stop", *, ids=True, usage=True):
    """A reply in the request's dialect. Any `finish` but stop is the server's own word."""
    text, sent = f"Reply {next(_ids)}.", len(json.dumps(body)) // 4
    counts = {"input_tokens": sent, "output_tokens": 2} if usage else None
    if "input" in body:
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        status = {"stop": "completed", None: "in_progress"}.get(finish, "incomplete")
        return {"status": status, "incomplete_details": {"reason": finish}, "output": [said], "usage": counts}
    if body["path"] == "messages":
        reason = "end_turn" if finish == "stop" else finish
        return {"content": [{"type": "text", "text": text}], "stop_reason": reason, "usage": counts}
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    reply = {"choices": [choice], "usage": counts and {"prompt_tokens": sent, "completion_tokens": 2}}
    if body.get("return_token_ids") and ids:
        choice["token_ids"], reply["prompt_token_ids"] = [1, 2], [7] * sent
    return reply


def prompt(body):
    return json.dumps(body.get("messages") or body.get("input"))


class _Client(ModelClient):
    """Only the socket is left out. The server returns a reply, None for a sound one, or an error."""

    async def _post(self, path, data, headers, take):
        if path.startswith("/"):
            raise Fault(FaultKind.REFUSED, "no such route", 404)
        body = json.loads(data) | {"path": path}
        self.seen.append(body)
        await asyncio.sleep(0.01)
        result = await self.server(body) or answer(body)
        if isinstance(result, Exception):
            raise result
        take(json.dumps(result).encode())


class _Connection:
    fault = body = None

    async def reply(self, body):
        self.body = body
        return True

    async def error(self, fault):
        self.fault = fault
        return True


class Simulation:
    def __init__(self, folder, server, dialect="chat", *, model=None, **capture):
        config = CaptureConfig(**capture)
        self.model = ModelConfig(name="m", base_url="http://model/v1", **model or {})
        self.dialect = dialect
        self.state = CaptureState(config, JournalWriter(folder / "journal.jsonl"))
        engine = ENGINES["vllm"] if config.mode == "Tokens" else None
        client = _Client(
            self.model,
            engine and Sampler(engine, config.continuation),
            secrets=ModelSecrets(),
            redactor=Redactor([]),
            affinity="a",
        )
        client.server, client.seen = server, []
        self.seen = client.seen
        self.paused = False
        pauses = PauseWatch(self._is_paused, self.state.holds, self.model.pause_seconds)
        upstream = Upstream(self.model, config, engine, client.send, self.state.holds, pauses)
        self._handler = CallHandler("tester", upstream, self.state, client.count_tokens)
        self.history = [system("Work.")] if dialect != "messages" else []
        self.fault = None

    async def _is_paused(self):
        return self.paused

    async def call(self, messages, dialect=None, **fields):
        """Whether it was answered. If not, the error is in `fault`."""
        spoken, connection = DIALECTS[dialect or self.dialect], _Connection()
        body = {name: v for name, v in body_for(spoken.name, messages, **fields).items() if v is not None}
        try:
            request = read_request(json.dumps(body).encode(), spoken.history_field, lambda _: True)
            await self._handler.serve(spoken, request, {}, connection)
        except BadRequest as refusal:
            self.state.refused(refusal)
        self.fault = connection.fault
        return connection.body is not None

    async def turn(self, content="word " * 400, **fields):
        """One more call of the main session, which grows if it is answered."""
        if answered := await self.call([*self.history, user(content)], **fields):
            self.history += [user(content), {"role": "assistant", "content": "Done."}]
        return answered

    async def aside(self):
        return await self.call([user("Give this a title.")], tools=None)

    @property
    def held_seconds(self):
        return self.state.holds.given_back(self.model.retry_seconds)

    async def run(self, agent, limit=3600):
        """Runs an agent, which returns its exit code and its reward, under the sidecar's clock."""
        running, halted = asyncio.create_task(agent(self)), asyncio.create_task(self.state.halted.wait())
        deadline = now() + limit
        while not (running.done() or halted.done()) and (left := deadline + self.held_seconds - now()) > 0:
            await asyncio.wait([running, halted], timeout=min(left + 0.01, 20), return_when="FIRST_COMPLETED")
        timed_out, (exit_code, reward) = not (running.done() or halted.done()), (143, 0)
        halted.cancel()
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            exit_code, reward = await running
        await self._handler.conclude(timed_out=timed_out)
        self.state.link()
        self.summary = self.state.summary(self.held_seconds)
        ran = AgentRun(exit_code=exit_code, timed_out=timed_out, time_limit=limit, has_model=True)
        phases = [
            PhaseResult(kind=PhaseKind.AGENT, container=SANDBOX, agent=ran),
            PhaseResult(kind=PhaseKind.GRADE, container=SANDBOX, grading=Grading(reward=reward)),
        ]
        report = Report(phases=phases, capture=self.summary)
        self.verdict = classify(None, report, count_doubt=self.state.capture.count_doubt)
        self.score = score(self.verdict.reward, self.verdict.cause)
        return self

    @property
    def ending(self):
        """The reason for doubt if there is one, or else the outcome, and the score."""
        return self.verdict.doubt.reason if self.verdict.doubt else self.verdict.outcome, self.score
