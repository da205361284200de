"""The promises, checked against what the pods really did: nothing lost, doubled, wrongly scored or left."""

import logging
import statistics
from collections import Counter, defaultdict

from rollyard.api import names
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.formats import codec
from rollyard.formats.benchmark import Slot
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.kube.client import BENCHMARKS, PODS, ROLLOUTS
from rollyard.storage import layout
from tests.simulation.api import NAMESPACE
from tests.simulation.world import RETRIES, ROOT

_RETRIED = ("Disrupted", "StorageFailed", "StartFailed")
_SHARED = ("phase", "outcome", "cause", "message", "reward", "score")


class Witness(logging.Handler):
    """Sees every write and every error in the log. `broken` lists the promises that did not hold."""

    def __init__(self, world):
        super().__init__(logging.ERROR)
        self._world, self._bucket = world, world.bucket
        self.broken, self.outcomes, self.faults = [], Counter(), world.network.faults
        self._endings = {}  # each Rollout's first terminal status, by uid
        self._withdrawn = set()  # the folders of Rollouts that a user cancelled or deleted
        world.api.listeners.append(self._heard)

    def __enter__(self):
        logging.root.addHandler(self)
        return self

    def __exit__(self, *_):
        logging.root.removeHandler(self)

    def emit(self, record):
        self.broken.append(f"bug: {self.format(record)}")

    def withdrawn(self, rollout):
        self._withdrawn.add(_folder(rollout))

    def judge(self):
        """Once everything has healed and has had time to end."""
        world = self._world
        self.broken += [f"bug: {error!r}" for error in world.crashes]
        self.broken += [f"left behind: pod {name}" for name in world.api.objects[PODS]]
        for name, item in world.api.objects[ROLLOUTS].items():
            status = item["status"]
            self._expect(status.get("phase") in TERMINAL_PHASES, "lost", name, "never ended:", status)
            self._expect(not name.startswith("control-"), "left behind", name)
        runs = defaultdict(list)
        for run in world.kubelets.runs.values():
            runs[run.sidecar.plan.artifacts].append(run)
        results = {
            uri.rpartition("/")[0]: codec.decode(data, Result, uri)
            for uri, data in self._bucket.items()
            if uri.endswith(layout.RESULT)
        }
        for status in self._endings.values():
            result = results.get(status["artifacts"])
            agrees = result and all(status.get(key) == getattr(result, key) for key in _SHARED)
            self._expect(agrees, "wrongly scored", status, "disagrees with", result)
        for folder, result in results.items():
            self._judge_result(folder, result, runs[folder])
        self._judge_benchmark(world.api.objects[BENCHMARKS]["b"]["status"], results)

    def _judge_result(self, folder, result, runs):
        is_control = "/control" in folder
        self.outcomes[result.outcome] += not is_control
        reports = {number: self._report(folder, number) for number in range(1, RETRIES + 3)}
        authors = {
            number: self._world.kubelets.runs[report.warnings[0]]
            for number, report in reports.items()
            if report and report.author == "sidecar"
        }
        finished = {number: run for number, run in authors.items() if not reports[number].failure}
        excused = is_control or folder in self._withdrawn
        for number, run in finished.items():
            # A reward always counts. Another ending may be the disturbance's doing.
            if run.sidecar.truth[0] == "Completed" or not (run.disturbed or excused):
                kept = result.attempt == number and result.warnings == [run.uid]
                self._expect(kept, "lost", f"attempt {number} was finished, yet", result)
        if result.outcome == "Cancelled":
            self._expect(excused, "lost", f"{folder} was cancelled by nobody: {result.message}")
        elif result.outcome in _RETRIED:
            self._expect(result.attempt == RETRIES + 1, "lost", "it had retries left:", result)
        if result.outcome in (*_RETRIED, "Cancelled"):
            self._expect(result.score is None, "wrongly scored", result)
        else:
            self._judge_score(folder, result, finished.get(result.attempt))
        for run in runs:
            number, sidecar = run.sidecar.plan.attempt, run.sidecar
            self._expect(reports[number] or excused, "doubled", f"{run.name} can still commit")
            if sidecar.committed:
                self._expect(authors.get(number) is run, "lost", run.name, "committed, yet", reports[number])
            hurt = excused or any(
                each.disturbed or each.sidecar.store.failed
                for each in runs
                if each.sidecar.plan.attempt == number
            )
            if sidecar.agent_started and not hurt:
                self._expect(number in finished, "lost", run.name, "was sound, yet", reports[number])

    def _judge_score(self, folder, result, run):
        if not run:
            self.broken.append(f"wrongly scored: {folder}: no pod finished, yet {result}")
            return
        if result.doubt:  # only a control that the faults kept from showing anything may leave one
            shown = result.score is None and any(
                f"ended as {each}" in result.doubt.message for each in _RETRIED
            )
            self._expect(shown, "wrongly scored", f"{folder}: {result.doubt}")
        else:
            true = (result.outcome, result.score) == run.sidecar.truth
            self._expect(true, "wrongly scored", run.sidecar.truth, "became", result)
        trajectory = self._bucket.get(layout.Artifacts(folder).attempt(result.attempt, layout.TRAJECTORY))
        self._expect(trajectory == run.uid.encode(), "doubled", f"{folder} has another pod's trajectory")

    def _judge_benchmark(self, status, results):
        rounds = defaultdict(list)
        for folder, result in results.items():
            if "/slots/" in folder:
                slot = Slot.parse(folder.rpartition("/")[2])
                rounds[slot[:3]].append((slot.round, result))
        counted = []
        for slot, ended in rounds.items():
            *earlier, last = (result for _, result in sorted(ended, key=lambda each: each[0]))
            counted.append(last)
            redrawn = any(result.outcome not in (*_RETRIED, "Cancelled") for result in earlier)
            self._expect(not redrawn, "doubled", f"slot {slot} was drawn again")
        whole = status.get("phase") == "Succeeded" and status["done"] == status["total"] == len(counted)
        self._expect(whole, "lost", f"{len(counted)} slots have a result, and the Benchmark says {status}")
        scores = [result.score for result in counted if result.score is not None]
        agrees = whole and status["outcomes"] == Counter(result.outcome for result in counted)
        agrees = agrees and abs(status["scores"][0]["meanReward"] - statistics.fmean(scores)) < 1e-9
        self._expect(not whole or agrees, "wrongly scored", "the slots do not add up to", status)

    def _heard(self, kind, _, item):
        uid, status = item["metadata"]["uid"], item["status"]
        if kind == ROLLOUTS and (uid in self._endings or status.get("phase") in TERMINAL_PHASES):
            first = self._endings.setdefault(uid, status)
            self._expect(first == status, "doubled", "the ending", first, "became", status)

    def _report(self, folder, number):
        data = self._bucket.get(layout.Artifacts(folder).report(number))
        return data and codec.decode(data, Report, folder)

    def _expect(self, holds, promise, *details):
        if not holds:
            self.broken.append(" ".join(map(str, (f"{promise}:", *details))))


def _folder(rollout):
    metadata = rollout["metadata"]
    if slot := metadata.get("annotations", {}).get(names.SLOT_ANNOTATION):
        (owner,) = metadata["ownerReferences"]
        return layout.slot_folder(layout.benchmark_folder(ROOT, NAMESPACE, owner["name"], owner["uid"]), slot)
    return layout.rollout_folder(ROOT, NAMESPACE, metadata["name"], metadata["uid"])
