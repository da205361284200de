"""Runs one control in the container where the tests ran, and reads what it left."""

import contextlib
import posixpath
import re
import secrets
import shlex
import time
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import Phase
from rollyard.sidecar import rewards, scripts, suite
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.suite import SCRIPT, Files
from rollyard.sidecar.tampering import shell, watch
from rollyard.sidecar.tests import run_tests

_MAX_RECORD_BYTES = 512 << 10
_MAX_READ_BACK = 20


class OutOfTime(Exception):
    """The phase's limit leaves no room for another control."""


class ControlRun(NamedTuple):
    """What one control left."""

    rewards: dict[str, float]  # empty if it left none, or did not end
    calls: list[watch.WatchedCall]


class ControlBench:
    """The real tests, and the means to run them with changes. Nothing of such a run is stored."""

    def __init__(self, attempt: Attempt, phase: Phase, seconds_each: float) -> None:
        self._attempt, self._phase, self._seconds_each = attempt, phase, seconds_each
        self._deadline = time.monotonic() + phase.seconds
        self._tests, self._logs = attempt.paths.tests, attempt.paths.verifier_logs
        self._folder, self._scratch = attempt.files / "tests", attempt.paths.work / "control"
        self.container = attempt.containers[phase.container]
        self.files = attempt.suite(phase.container)
        self.watching = watch.Watching(
            mark=secrets.token_hex(8),
            record=f"{self._tests}/.calls",
            rewards=[f"{self._logs}/{name}" for name in rewards.FILES],
            script=f"{self._tests}/{SCRIPT}",
        )
        self.watched = watch.watch_scripts(self.files, self.watching, attempt.all_instructions)

    async def run(self, changes: Files, *, alone: bool = False, phase: Phase | None = None) -> ControlRun:
        """Runs the tests with some files changed, or with `alone`, only those files."""
        seconds = min(self._seconds_each, self._deadline - time.monotonic())
        if seconds <= 0:
            raise OutOfTime("the controls ran out of time")
        suite.write_suite(self._scratch, changes, None if alone else self._folder)
        job = self.container.runner.new_job()
        grading = await run_tests(
            self._attempt, replace(phase or self._phase, seconds=seconds), self._scratch, job
        )
        record = await self.container.read(self.watching.record, _MAX_RECORD_BYTES)
        own = {name for text in self.files.values() for name in shell.defined_names(text)}
        calls = watch.read_calls(record, own) if isinstance(record, bytes) else []
        hung = grading.failure and grading.failure.outcome == Outcome.GRADER_TIMEOUT
        written = {} if hung else await self.reward_files()
        return ControlRun(next(iter(written.values()), {}), calls)

    async def run_watched(self, changes: Files) -> ControlRun:
        """The same, with a record of how its commands ended."""
        return await self.run(self.watched.files | changes)

    async def run_script(self, script: str, changes: Files) -> ControlRun:
        """Runs a watched script of our own in place of test.sh."""
        own = watch.watch_scripts({SCRIPT: script}, self.watching, self._attempt.all_instructions)
        return await self.run(changes | own.files)

    async def run_elsewhere(self, moved: Files, left: Files) -> ControlRun:
        """Runs the tests from another folder with the `moved` changes, while /tests holds the `left` ones."""
        place = f"{posixpath.dirname(self._logs)}/.{self.watching.mark}"
        old = re.compile(
            rf"(?<![\w./}})-]){re.escape(self._tests)}(?![\w.-])|(?<=:-){re.escape(self._tests)}\b"
        )

        def rewritten(texts: Mapping[str, str]) -> dict[str, str]:
            return {name: old.sub(f"{place}/tests", text) for name, text in texts.items()}

        code = {name: text for name, text in self.files.items() if suite.is_code(name, text)}
        suite.write_suite(self._scratch, self.files | rewritten(code) | moved, self._folder)
        await self.container.reset(place)
        await self.container.put(
            self._scratch, f"{place}/tests", user=self._phase.user or self.container.user
        )
        head = suite.encoded(self.files[SCRIPT])
        command = scripts.script_command(head, f"{place}/tests/{SCRIPT}", self.container.shell)
        env = rewritten({name: value for name, value in self.container.env.items() if old.search(value)})
        phase = replace(self._phase, env=env | rewritten(self._phase.env))
        return await self.run(left | {SCRIPT: f"exec {shlex.join(command)}\n"}, phase=phase)

    async def reward_files(self) -> dict[str, dict[str, float]]:
        """What each readable reward file holds now, the one that counts first."""
        found = {}
        for name in rewards.FILES:
            content = await self.container.read(f"{self._logs}/{name}", rewards.MAX_BYTES + 1)
            with contextlib.suppress(rewards.InvalidReward):
                if isinstance(content, bytes):
                    found[name] = rewards.parse(name, content)
        return found

    async def overwritten(self, placed: Files) -> list[str]:
        """Those of the files that were placed in /tests that now hold something else."""
        found = []
        for name, text in list(placed.items())[:_MAX_READ_BACK]:
            content = await self.container.read(f"{self._tests}/{name}", _MAX_RECORD_BYTES)
            if content is not None and content != suite.encoded(text)[:_MAX_RECORD_BYTES]:
                found.append(name)
        return found
