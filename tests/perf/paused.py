"""How long a trainer waits, after a weight update, until every agent of its next batch is at work.

The engine is SCRIPTED. While paused it holds requests open, as vLLM's `/pause?mode=keep` does.
"""

import json
import time

from tests.cluster.harness import shell_agent, unique, until

_FIRST = [{"role": "user", "content": "Begin."}]
_SECOND = [*_FIRST, {"role": "assistant", "content": "Yes."}, {"role": "user", "content": "Go on."}]


def _agent(url):
    """A script that makes two calls, the second once the first is answered."""
    call = f"curl -sSf -o /dev/null -H 'content-type: application/json' {url}/chat/completions -d"
    return " && ".join(
        f"{call} '{json.dumps({'model': 'm', 'messages': each})}'" for each in (_FIRST, _SECOND)
    )


class _Engine:
    def __init__(self, release, *, paused):
        self._release, name = release, unique("engine")
        self._admin, self.url = f"/admin/scripts/{name}", f"{release.model_url}/{name}/v1"
        steps = [{"text": "Yes.", "hold": paused}, {"text": "Done."}]
        release.model("PUT", self._admin, json={"steps": steps, "advance": "history"}).raise_for_status()

    def resume(self):
        self._release.model("POST", f"{self._admin}/release").raise_for_status()

    def last_arrival(self, messages, count):
        """When the last of `count` such calls came, waiting for it."""

        def arrivals():
            log = self._release.model("GET", f"{self._admin}/requests").json()
            times = [each["time"] for each in log if each["body"]["messages"] == messages]
            return len(times) >= count and times

        return max(until(arrivals, f"{count} calls", 600))


def rollyard(bench, count):
    """The pause lasts until every first call is held, and `pause_seconds` says how long that took.

    So those calls have arrived by the resume. `seconds` runs on until every agent's second call has.
    """
    engine, began, figures = _Engine(bench.release, paused=True), time.time(), {}

    def meanwhile():
        figures["pause_seconds"] = engine.last_arrival(_FIRST, count) - began
        resumed = time.time()
        engine.resume()
        figures["seconds"] = engine.last_arrival(_SECOND, count) - resumed

    agent = shell_agent(_agent("$OPENAI_BASE_URL"), model={"name": "m", "baseURL": engine.url})
    bench.rollyard(count, meanwhile, preset=None, **agent)
    return figures


def harbor(bench, count):
    """From its first trial's start to the last first call. It has no way to start during a pause."""
    engine = _Engine(bench.release, paused=False)
    began = bench.harbor_trials(count, _agent(engine.url))[0]
    return {"seconds": engine.last_arrival(_FIRST, count) - began.timestamp()}
