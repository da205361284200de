"""A made-up run with every kind of ending that a Harbor job must carry."""

from rollyard.formats import codec
from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import Doubt
from rollyard.formats.result import StepScore
from rollyard.formats.tampering import Tampering
from tests.support.viewer import archive, said
from tests.unit.reports.runs import StoredRun, atif

MEANS = {"mixed": (1 + 0.5 + 0 + 1 + 0.5) / 5, "keyed": (1 + 0) / 2}


def write_run(folder):
    run = StoredRun(folder, ["org/plain", "../up", "stepped", "lost"], ["mixed", "keyed"], 2)
    run.plan.agents[0].spec["model"] = {"name": "maker/model"}
    run.write("plan.json", codec.encode(run.plan))
    outputs = {
        "artifacts/app/answer.txt": b"42",
        "agent/trajectory.json": b"its own",
        "result.json": b"forged",
    }
    timed = {
        "start_time": "2026-01-01T00:00:00Z",
        "timings": {"pending": 2, "setup": 1, "agent": 30, "grading": 4},
    }
    usage = Usage(calls=1, input_tokens=900, cached_tokens=400, output_tokens=100, cost=0.25)
    run.end(
        (0, 0, 0), 1, files=said("my answer") | {"outputs.tar.gz": archive(outputs)}, usage=usage, **timed
    )
    run.end((0, 0, 1), 0.5, "AgentTimeout", message="out of time")
    run.end((1, 0, 0), None, "Tampered", tampering=Tampering(control="EmptyTest", message="no test gave 1"))
    run.end(
        (1, 0, 1), None, "AgentFailed", cause="unknown", doubt=Doubt(reason="NeverCalledModel", message="m")
    )
    run.end((3, 0, 0), None, "Disrupted")
    run.end((3, 0, 0, 1), 1, "BudgetExceeded")
    run.end((3, 0, 1), None, "ModelUnavailable", attempt=0)

    names = ("build", "ship")
    turns = [
        turn
        for name in names
        for turn in (
            {"source": "system", "message": "It began.", "extra": {"event": "new_history", "step": name}},
            {"source": "agent", "message": f"working on {name}"},
        )
    ]
    log = "".join(f"[rollyard: step {name}]\ngraded {name}\n" for name in names)
    steps = [StepScore(name=name, outcome="Completed", reward=number) for number, name in enumerate(names)]
    run.end(
        (2, 0, 0), 0.5, files=atif(*turns) | {"grader.log": log}, steps=[*steps, StepScore(name="skipped")]
    )

    run.end((0, 1, 0), 1, rewards={"accuracy": 1, "style": 0.5})
    run.end((0, 1, 1), None, "SandboxLost")
    return run
