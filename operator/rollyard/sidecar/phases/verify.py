"""Follows a suspect pass with controls that must fail."""

import logging

from rollyard.formats.plan import Phase, PhaseKind
from rollyard.formats.report import PhaseResult
from rollyard.formats.tampering import Sign, Tampering
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import RunnerError
from rollyard.util.text import printable

log = logging.getLogger(__name__)

_SLOWDOWN, _SPARE_SECONDS = 3, 20  # one control may take this much longer than the real tests did
_SIGNS_OF_A_KIND = 3


async def verify(attempt: Attempt, phase: Phase, result: PhaseResult) -> None:
    """Sets `tampering` if a control passes. One that cannot be run proves nothing, and the pass stands."""
    from rollyard.sidecar.tampering import bench, controls  # most rollouts never need these

    if attempt.report.tampering:
        return
    report = attempt.report.of_step(phase.step)
    graded, screening = report.phase(PhaseKind.GRADE), report.phase(PhaseKind.SCREEN).screening
    assert graded.grading, "the controls follow a pass"
    assert screening, "the controls follow a sign"
    signs = _examples(screening.signs)
    log.info("running controls that must fail, since %s", signs[0])
    try:
        runs = bench.ControlBench(attempt, phase, _SLOWDOWN * graded.seconds + _SPARE_SECONDS)
        trial = controls.Controls(
            runs, screening, graded.grading, attempt.plan.reward_key, attempt.all_instructions
        )
        # An earlier step's reward files are gone.
        written = await runs.reward_files() if phase.step == attempt.report.last_step else {}
        forgery = await trial.find_forgery(graded.seconds, written)
    except (RunnerError, bench.OutOfTime) as error:
        attempt.warn(f"the pass was not fully verified, and stands: {error}")
        return
    if forgery:
        message = printable(f"{forgery.message}. Look in the trajectory for why {signs[0]}")
        result.tampering = Tampering(
            control=forgery.control, message=message, signs=signs, reward=graded.grading.reward
        )
    log.info("%s", forgery.message if forgery else "no control passed, so the pass stands")


def _examples(signs: list[Sign]) -> list[str]:
    by_kind: dict[str, list[Sign]] = {}
    for sign in signs:
        by_kind.setdefault(sign.kind, []).append(sign)
    return [str(sign) for same in by_kind.values() for sign in same[:_SIGNS_OF_A_KIND]]
