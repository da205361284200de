"""`tasks solve` against a scripted model on loopback, which keeps every request."""

import asyncio
import json
import os
import socket
import sys
import time

import pytest
from aiohttp import web

from rollyard.curate.candidates import candidates
from rollyard.curate.files import REPLACED
from rollyard.curate.solve.model import SolverSettings
from rollyard.curate.solve.run import SolveOptions, solve
from rollyard.curate.solve.script import SYSTEM_PROMPT
from rollyard.tasks import folders, tree
from rollyard.util.errors import RollyardError


def completion(content, finish="stop"):
    choice = {"message": {"content": content}, "finish_reason": finish}
    return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 7}})


class Scripted:
    """Gives what `replies` holds for an instruction, and then a script that echoes the call's number."""

    def __init__(self):
        self.bodies, self.raw, self.times, self.replies = [], [], [], {}
        self.before = lambda: asyncio.sleep(0)

    @property
    def asked(self):
        return [body["messages"][-1]["content"] for body in self.bodies]

    async def answer(self, request):
        self.raw.append(f"{request.url} {request.raw_headers} {await request.text()}")
        self.bodies.append(await request.json())
        self.times.append(time.monotonic())
        number, waiting = len(self.bodies), self.replies.get(self.asked[-1])
        await self.before()
        return waiting.pop(0) if waiting else completion(f"```bash\necho {number}\n```")

    async def solve(self, job, **settings):
        model = SolverSettings(**{"name": "m", "base_url": self.url, **settings})
        return await solve(job, list(folders.find(job.source)), model, lambda report: None)

    async def command(self, *arguments, key="dummy-key\n"):
        words = ["-m", "rollyard", "tasks", "solve", *map(str, arguments), "--model", "m", "-o", "json"]
        env = {**os.environ, "OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": key}
        return await asyncio.create_subprocess_exec(sys.executable, *words, env=env, stdout=-1, stderr=-1)


@pytest.fixture
async def model():
    scripted, app = Scripted(), web.Application()
    app.router.add_post("/v1/chat/completions", scripted.answer)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    scripted.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    yield scripted
    await runner.cleanup()


@pytest.fixture
def source(tmp_path):
    for name in "abc":
        files = {
            "instruction.md": f"do {name}",
            "task.toml": '[metadata]\nanswer = "SECRET"\n',
            "tests/test.sh": "grep SECRET out",
            "environment/Dockerfile": "FROM SECRET",
            "setup_files/data": "SECRET",
        }
        for path, text in files.items():
            file = tmp_path / "source" / "SECRET-shard" / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
    return tmp_path / "source" / "SECRET-shard"


def solutions(root):
    return {
        path.parts[-3]: path.read_text().split()[-1]
        for path in root.glob("**/solution/solve.sh")
        if REPLACED not in path.parts
    }


async def test_the_model_sees_the_instruction_and_nothing_else(model, source, tmp_path):
    before = tree.digest(tree.scan(source))
    model.replies["do a"] = [web.Response(status=500, headers={"Retry-After": "0"})]
    summary = await model.solve(SolveOptions(source.parent, tmp_path / "out"))

    assert (summary.written, summary.output_tokens, len(model.raw)) == (3, 21, 4)
    assert not any("SECRET" in request for request in model.raw)
    for body, instruction in zip(model.bodies, model.asked, strict=True):
        messages = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": instruction}]
        assert body == {"model": "m", "max_completion_tokens": 32768, "messages": messages}
    assert set(model.asked) == {"do a", "do b", "do c"}
    assert tree.digest(tree.scan(source)) == before
    copy = tmp_path / "out" / "SECRET-shard" / "a"
    assert os.access(copy / "solution/solve.sh", os.X_OK)
    assert (copy / "tests/test.sh").read_text() == "grep SECRET out"


async def test_a_killed_run_resumes_and_asks_only_for_what_is_missing(model, source, tmp_path):
    stuck = asyncio.Event()

    async def hang_on_the_second():
        if len(model.bodies) == 2:
            stuck.set()
            await asyncio.Event().wait()

    model.before = hang_on_the_second
    arguments = (source, "--out", tmp_path / "out", "--concurrency", 1, "--temperature", 0)
    first = await model.command(*arguments)
    await asyncio.wait_for(stuck.wait(), 60)
    first.kill()
    await first.communicate()
    second = await model.command(*arguments)
    summary = json.loads((await second.communicate())[0])

    assert (second.returncode, summary["written"], summary["kept"]) == (0, 2, 1)
    assert solutions(tmp_path / "out") == {"a": "1", "b": "3", "c": "4"}
    assert model.bodies[0]["temperature"] == 0
    assert "b'Bearer dummy-key'" in model.raw[0]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (lambda: completion(None), "the reply is empty"),
        (lambda: completion("echo half", "length"), "raise --max-completion-tokens"),
        (lambda: completion("echo 'open"), "not valid bash"),
        (lambda: web.Response(status=400, text="bad key dummy-key"), "400: bad key [redacted]"),
        (lambda: web.Response(status=503, text="overloaded"), "503: overloaded"),
        (lambda: web.Response(text="<html>"), "not a chat completion: <html>"),
    ],
)
async def test_a_bad_reply_fails_its_task_alone_and_keeps_its_message(model, source, reply, message):
    model.replies["do b"] = [reply()]
    summary = await model.solve(SolveOptions(source, None), retries=0, api_key="dummy-key")
    assert [task.state for task in summary.tasks] == ["written", "failed", "written"]
    assert message in summary.tasks[1].errors[0]
    assert solutions(source).keys() == {"a", "c"}


async def test_a_bad_task_does_not_stop_the_rest(model, source, tmp_path):
    (source / "a/instruction.md").unlink()
    (tmp_path / "elsewhere").mkdir()
    (source / "b/solution").symlink_to(tmp_path / "elsewhere")
    (source / "c/instruction.md").write_bytes(b"\xef\xbb\xbfdo\r\nc")
    summary = await model.solve(SolveOptions(source, tmp_path / "out"))
    assert [task.state for task in summary.tasks] == ["failed", "failed", "written"]
    assert model.asked == ["do\nc"]
    assert list((tmp_path / "elsewhere").iterdir()) == []


async def test_an_instruction_that_links_to_the_tests_is_not_sent(model, source):
    (source / "a/instruction.md").unlink()
    (source / "a/instruction.md").symlink_to("tests/test.sh")
    summary = await model.solve(SolveOptions(source, None))
    assert "is a link into tests/" in summary.tasks[0].errors[0]
    assert sorted(model.asked) == ["do b", "do c"]


async def test_retry_after_is_honoured(model, source):
    model.replies["do a"] = [web.Response(status=429, headers={"Retry-After": "1.1"})]
    summary = await model.solve(SolveOptions(source / "a", None))
    assert summary.written == 1
    assert model.times[1] - model.times[0] >= 1.1  # backoff alone waits a second at most


async def test_a_wrong_key_stops_the_run(model, source):
    model.replies["do a"] = [web.Response(status=401, text="bad key")]
    summary = await model.solve(SolveOptions(source, None), concurrency=1)
    assert summary.stopped.startswith("the server answered 401: bad key; check the key")
    assert len(model.bodies) == 1


async def test_a_server_that_is_not_there_stops_the_run(model, source):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        summary = await model.solve(SolveOptions(source, None), base_url=url, retries=0)
    assert summary.stopped.startswith("no answer from 127.0.0.1")


async def test_requests_overlap_up_to_the_limit_and_no_further(model, source):
    running, counts, full = [], [], asyncio.Event()

    async def wait_for_company():
        running.append(1)
        counts.append(len(running))
        if len(running) == 4:
            asyncio.get_running_loop().call_later(0.1, full.set)
        await full.wait()
        running.pop()

    model.before = wait_for_company
    await model.solve(SolveOptions(source, None, candidates=3), concurrency=4)
    assert (len(counts), max(counts)) == (9, 4)


async def test_candidates_are_topped_up_and_the_first_is_the_solution(model, source):
    model.replies["do a"] = [completion("")]
    job = SolveOptions(source / "a", None, candidates=3)
    await model.solve(job, concurrency=1)
    assert [path.name for path in candidates(job.source)] == ["2.sh", "3.sh"]
    assert solutions(source) == {"a": "2"}

    await model.solve(job)
    assert [path.read_text().split()[-1] for path in candidates(job.source)] == ["4", "2", "3"]
    assert ((await model.solve(job)).kept, len(model.bodies), solutions(source)) == (1, 4, {"a": "2"})


async def test_a_solution_is_replaced_only_when_asked_and_only_by_a_good_one(model, source):
    for name, script in (("a", "echo mine"), ("b", "echo mine"), ("c", "\n")):
        (source / name / "solution").mkdir()
        (source / name / "solution/solve.sh").write_text(script)
    await model.solve(SolveOptions(source, None, candidates=2), concurrency=1)
    assert solutions(source) == {"a": "mine", "b": "mine", "c": "1"}

    model.replies["do b"] = [completion("")]
    summary = await model.solve(SolveOptions(source, None, overwrite=True), concurrency=1)
    assert (summary.failed, solutions(source)) == (1, {"a": "3", "b": "mine", "c": "5"})
    assert candidates(source / "c") == []
    assert (source / "a" / REPLACED / "1/solution/solve.sh").read_text() == "echo mine"
    assert len(candidates(source / "c" / REPLACED / "1")) == 2
    assert REPLACED in summary.tasks[0].warnings[0]


async def test_an_overwrite_that_was_stopped_resumes(model, source):
    await model.solve(SolveOptions(source, None))
    model.replies["do b"] = [web.Response(status=429, headers={"Retry-After": "86400"})]
    job = SolveOptions(source, None, overwrite=True)
    assert "a wait of 86,400s" in (await model.solve(job, concurrency=1)).stopped
    await model.solve(job, concurrency=1)
    assert solutions(source) == {"a": "4", "b": "6", "c": "7"}
    assert sorted(path.name for path in source.iterdir()) == ["a", "b", "c"]


async def test_a_copy_made_from_another_instruction_is_not_taken_for_done(model, source, tmp_path):
    await model.solve(SolveOptions(source, tmp_path / "out"))
    (source / "a/instruction.md").write_text("do something else")
    (source / "b/tests/test.sh").write_text("new tests")
    summary = await model.solve(SolveOptions(source, tmp_path / "out"))
    assert [task.state for task in summary.tasks] == ["failed", "kept", "kept"]
    assert [len(task.warnings) for task in summary.tasks] == [0, 1, 0]


async def test_an_output_inside_the_source_is_refused(model, source):
    with pytest.raises(RollyardError, match="overlaps"):
        await model.solve(SolveOptions(source, source / "out"))


@pytest.mark.parametrize(("encoding", "in_file"), [("utf-8-sig", False), ("utf-16", False), ("utf-16", True)])
async def test_a_key_that_was_saved_on_windows_works(model, source, tmp_path, encoding, in_file):
    saved = "dummy-key\r\n".encode(encoding)
    (tmp_path / "key").write_bytes(saved)
    flags = ["--api-key-file", tmp_path / "key"] * in_file
    key = "" if in_file else os.fsdecode(saved.replace(b"\0", b""))  # as a shell's $(cat key) gives it
    await (await model.command(source / "a", "--in-place", *flags, key=key)).communicate()
    assert "b'Bearer dummy-key'" in model.raw[0]


async def test_no_script_is_written_through_a_link(model, source, tmp_path):
    (source / "a/solution").mkdir()
    (source / "a/solution/solve.sh").symlink_to(tmp_path / "elsewhere")
    assert (await model.solve(SolveOptions(source / "a", None))).failed == 1
    assert not (tmp_path / "elsewhere").exists()
