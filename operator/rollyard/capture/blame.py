"""Whose doing a failing model call is: pure functions over what was tried and how it went.

    A call keeps failing, and                                   It is
    a small request with its parameters and tools fails too,    the server's
      or the last accepted request now does
    it is a 4xx, and harmless text of its size gets the same    an overflow
    it is any other 4xx                                         the agent's
    it is a 5xx or a cut reply that only this request gets      nobody's, unless it is a known overflow
                                                                  that the size bears out

A failure of the server leaves a rollout unscored, so an agent in training would profit from faking one, and
it chooses every byte of its requests. So a failure is beyond question only if the baseline fails too: a small
request with the parameters and tools of the first accepted call, which was made before the model could act.
"""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from rollyard.capture.faults import GATEWAY_TIMEOUTS, Fault, FaultKind
from rollyard.formats.outcomes import DoubtReason, Outcome

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 8.0
_FIRST_ROUND = 4  # tries before the first experiment on a 5xx. Further rounds come as the tries double.
_ENOUGH_TRIES = 8  # of a 5xx that only this request gets
_ENOUGH_PASSES = 3  # experiments that pass, each between two refusals, before a refusal is the request's
_ENOUGH_REFUSALS = 8  # of the request itself, before that
_MOST_UNCLEAR = 6  # experiments on a refusal that meet an outage, or changes between refusal and outage
_CHECK_BUDGET = "Check the account's budget"


class Probe(enum.StrEnum):
    """An experiment. All but the last two keep the failing request's parameters and tools."""

    SMALL = "small"  # a harmless prompt
    IMAGE = "image"  # the same, with a harmless image
    PADDED = "padded"  # harmless text of the request's size
    ACCEPTED = "accepted"  # the last request that was accepted
    BASELINE = "baseline"


class Finding(NamedTuple):
    """How one try went: of an experiment, or of the agent's own request if `probe` is None."""

    probe: Probe | None
    fault: Fault | None


_Results = dict[Probe | None, Fault | None]


@dataclass
class Evidence:
    """All that is known about one failing call."""

    findings: list[Finding] = field(default_factory=list)
    spent: bool = False  # model.retryFor is used up
    may_experiment: bool = True
    may_look_ahead: bool = True  # there are experiments to spare before `spent` forces a verdict
    has_accepted: bool = False  # the server has accepted some call of this attempt
    has_image: bool = False
    leaves_room: bool = False  # it has accepted one with as many bytes of tools and as high an output limit
    fits: bool | None = None  # whether the request fits the context, if its size tells
    flapping: bool = False  # it has refused a request in this attempt, and then accepted the very same
    proven: bool = False  # this refusal has already been shown to follow the request's content
    agent_is_idle: bool = True  # none of its other calls is loading the server, or lately was


class Owner(enum.Enum):
    """Whose doing a failed call is."""

    AGENT = enum.auto()
    CONTEXT = enum.auto()  # an overflow
    SERVER = enum.auto()  # or the configuration, whatever the agent does
    SERVER_OR_PROVOKED = enum.auto()  # by the table, but an agent that meant to could have brought it about
    NOBODY = enum.auto()


class Backoff(NamedTuple):
    """Try the agent's request again after this long."""

    seconds: float


class Blame(NamedTuple):
    """The verdict on one call. `outcome` goes with a server's failure, and `reason` with a doubt."""

    owner: Owner
    message: str = ""
    outcome: Outcome = Outcome.MODEL_UNAVAILABLE
    reason: DoubtReason = DoubtReason.MAY_BE_PROVOKED


def next_step(fault: Fault, evidence: Evidence) -> Backoff | Probe | Blame:
    """What to do about a call whose latest try met `fault`."""
    step: Backoff | Probe | Blame
    findings, changes = _since_it_changed(evidence.findings)
    if fault.kind is FaultKind.TOO_LARGE:
        step = at_limit(str(fault), "Lower max_tokens, n or top_logprobs")
    elif fault.kind is FaultKind.NO_TOKENS:
        step = _without_tokens(fault, findings, evidence)
    elif evidence.spent and changes >= _MOST_UNCLEAR:
        step = _unexplained(fault, "its errors kept changing")
    elif fault.refused:
        step = _refusal(fault, findings, evidence)
    else:
        step = _outage(fault, findings, evidence)
    if isinstance(step, Probe) and not evidence.may_experiment:
        return _unexplained(fault, "the attempt's experiments were used up")
    return step


def _refusal(fault: Fault, findings: list[Finding], evidence: Evidence) -> Backoff | Probe | Blame:
    """The request is tried again after each experiment, since a server that flaps passes some of them."""
    if fault.kind is FaultKind.OVERFLOW and evidence.leaves_room:
        return Blame(Owner.CONTEXT)
    if evidence.proven:
        return Blame(Owner.AGENT)
    unclear = sum(1 for _, met in findings if met and met.passing)
    if len(findings) == 1 or findings[-1].probe:
        return _backoff(unclear + 1, findings[-1].fault)
    if unclear >= _MOST_UNCLEAR:
        return _unexplained(fault, "the experiments met other errors")
    clear = [each for each in findings if each.probe and not (each.fault and each.fault.passing)]
    refusals = dict(clear)
    if step := _refused_setup(fault, refusals):
        return step
    if fault.kind is FaultKind.OVERFLOW:
        return Blame(Owner.CONTEXT)
    return _refused_input(fault, refusals, evidence) or _size_or_content(fault, refusals, findings, evidence)


def _refused_setup(fault: Fault, refusals: _Results) -> Probe | Blame | None:
    if Probe.SMALL not in refusals:
        return Probe.SMALL
    if not refusals[Probe.SMALL]:
        return None
    if Probe.BASELINE not in refusals:
        return Probe.BASELINE
    if refusals[Probe.BASELINE]:
        advice = "Check the account's budget, and the agent's model: its baseURL, name, key and parameters"
        return _rejected(Owner.SERVER, "even a small request", fault, advice)
    advice = "Change them in the agent's settings or in model.sampling, or serve a model that takes them"
    return _rejected(Owner.SERVER_OR_PROVOKED, "the agent's parameters or tools", fault, advice)


def _refused_input(fault: Fault, refusals: _Results, evidence: Evidence) -> Probe | Blame | None:
    for probe, applies, what, advice in (
        (Probe.IMAGE, evidence.has_image, "any image", "Serve a model that takes images, or turn them off"),
        (Probe.ACCEPTED, evidence.has_accepted, "a request that it had accepted", _CHECK_BUDGET),
    ):
        if applies and probe not in refusals:
            return probe
        if refusals.get(probe):
            return _rejected(Owner.SERVER_OR_PROVOKED, what, fault, advice)
    return None


def _size_or_content(
    fault: Fault, refusals: _Results, findings: list[Finding], evidence: Evidence
) -> Backoff | Probe | Blame:
    if Probe.PADDED not in refusals:
        return Probe.PADDED
    if sum(met is None for _, met in findings) < _ENOUGH_PASSES:
        return Probe.SMALL
    if sum(probe is None for probe, _ in findings) < _ENOUGH_REFUSALS:
        return _backoff(1, fault)
    if evidence.flapping:
        return _unexplained(fault, "it has also refused requests that it then accepted")
    # The harmless text has more tokens than most of its size, so it may overflow where the request did not.
    padded = refusals[Probe.PADDED]
    if not padded or not padded.resembles(fault):
        return Blame(Owner.AGENT)
    if fault.status in (402, 429):
        return _rejected(Owner.SERVER_OR_PROVOKED, "a request of this size", fault, _CHECK_BUDGET)
    return Blame(Owner.CONTEXT)


def _outage(fault: Fault, findings: list[Finding], evidence: Evidence) -> Backoff | Probe | Blame:
    """Experiments come in rounds, and a round counts only once the request has failed after it too."""
    if fault.kind is FaultKind.FULL and evidence.fits is False and evidence.leaves_room:
        return Blame(Owner.CONTEXT)
    rounds: list[_Results] = []  # the experiments after each try
    for probe, met in findings:
        if probe is None:
            rounds.append({})
        else:
            rounds[-1][probe] = met
    tries, current = len(rounds), rounds[-1]
    if current:
        return _next_in_round(fault, current, tries, evidence) or _backoff(1, fault)
    if tries > 1 and (last := rounds[-2]) and not _next_in_round(fault, last, tries - 1, evidence):
        was_down = any(met for each in rounds for probe, met in each.items() if probe is not Probe.PADDED)
        if blame := _after_round(fault, last, tries > _ENOUGH_TRIES and not was_down, evidence):
            return blame
    due = tries >= _FIRST_ROUND and tries.bit_count() == 1 and evidence.may_look_ahead
    return Probe.SMALL if due or evidence.spent else _backoff(tries, fault)


def _next_in_round(fault: Fault, done: _Results, tries: int, evidence: Evidence) -> Probe | None:
    if done[Probe.SMALL]:
        wanted = {Probe.BASELINE: evidence.spent}
    else:
        deciding = evidence.spent or (tries >= _ENOUGH_TRIES and fault.kind is not FaultKind.BUSY)
        wanted = {
            Probe.ACCEPTED: deciding and evidence.has_accepted,
            Probe.PADDED: deciding and fault.kind is FaultKind.FULL and not evidence.fits,
        }
    return next((probe for probe, needed in wanted.items() if needed and probe not in done), None)


def _after_round(fault: Fault, done: _Results, steady: bool, evidence: Evidence) -> Blame | None:
    """The verdict, or None to keep trying. `steady` is for many tries with no sign of an outage."""
    if done[Probe.SMALL] or done.get(Probe.ACCEPTED):
        if not evidence.spent:
            return None
        message = f"the model server was still failing after model.retryFor: {fault}"
        return _unavailable(message, done.get(Probe.BASELINE), evidence)
    padded = done.get(Probe.PADDED)
    # A cache that others keep full also fails text of this size, but then the last accepted request too.
    comparable = evidence.has_accepted or evidence.fits is False
    if padded and padded.kind in (FaultKind.FULL, FaultKind.OVERFLOW) and comparable:
        return Blame(Owner.CONTEXT) if steady or evidence.spent else None
    if not (evidence.spent or (steady and fault.kind is FaultKind.BROKEN)):
        return None
    advice = "Look for this error in the server's log"
    if fault.status in GATEWAY_TIMEOUTS:
        advice = "Raise the time limit of the gateway before the server"
    elif fault.status == 429:
        advice = "Raise the account's rate limit, or lower parallelism"
    elif fault.kind is FaultKind.FULL:
        advice = "Give the server a larger cache or fewer calls at once, and set model.contextWindow"
    message = f"the model server kept failing one request while it answered others: {fault}. {advice}"
    return Blame(Owner.NOBODY, message, reason=DoubtReason.FAILS_ONLY_THIS_REQUEST)


def _without_tokens(fault: Fault, findings: list[Finding], evidence: Evidence) -> Probe | Blame:
    """The request is not tried again: a reply that is drawn until it has its ids is no fair sample."""
    if evidence.has_accepted and not findings[-1].probe:
        return Probe.BASELINE
    met = findings[-1].fault
    owner = Owner.SERVER if met and met.kind is FaultKind.NO_TOKENS else Owner.SERVER_OR_PROVOKED
    return Blame(owner, fault.message, Outcome.CAPTURE_FAILED)


def after_hang_up(evidence: Evidence, stalled_for: float | None, baseline: Fault | None) -> Blame:
    """The verdict on a call that was still open when the agent gave up on it or ran out of time.

    `stalled_for` is how long the server had been silent, if that was out of the ordinary. `baseline` is how
    that experiment failed once the agent's calls were closed, if it did.
    """
    met = next((fault for probe, fault in reversed(evidence.findings) if probe is None), None)
    seen = f"it was failing: {met}" if met else stalled_for and f"it had been silent for {stalled_for:.0f}s"
    if baseline and baseline.passing:
        if not seen:  # it may only be slow, as it is when many agents run out of time together
            message = f"the agent ended while it waited for the model server, which then failed: {baseline}"
            return _unavailable(message, None, evidence)
        return _unavailable(
            f"the agent ended while the model server was down, and {seen}", baseline, evidence
        )
    if not seen:
        return Blame(Owner.AGENT)
    message = (
        f"the agent ended while it waited for the model server, and {seen}. Look in the server's log, and "
        "raise timeouts.agent or the agent's own time limit for a call"
    )
    return Blame(Owner.NOBODY, message, reason=DoubtReason.MODEL_STALLED)


def in_pause(*, timed_out: bool) -> Blame:
    """The verdict on a call that was left open while the engine said that it was paused."""
    if timed_out:
        return Blame(
            Owner.SERVER, "the engine was still paused after model.maxPause. Resume it, or raise that"
        )
    message = "the agent gave up on a call while the engine was paused. Raise its own time limit for a call"
    return Blame(Owner.SERVER_OR_PROVOKED, message)


def at_limit(what: str, advice: str) -> Blame:
    """The verdict when one of the proxy's own limits is reached."""
    message = f"a fixed limit of the capture proxy was reached: {what}. {advice}"
    return Blame(Owner.NOBODY, message, reason=DoubtReason.PROXY_LIMIT)


def _unavailable(message: str, baseline: Fault | None, evidence: Evidence) -> Blame:
    """An agent's own calls can use up a rate limit or a shared cache, and so fail the baseline."""
    crowded = baseline is not None and (baseline.status == 429 or baseline.kind is FaultKind.FULL)
    certain = baseline is not None and (evidence.agent_is_idle or not crowded)
    advice = "Raise its limits or lower parallelism" if crowded else "Check that it is up, and read its log"
    return Blame(Owner.SERVER if certain else Owner.SERVER_OR_PROVOKED, f"{message}. {advice}")


def _rejected(owner: Owner, what: str, fault: Fault, advice: str) -> Blame:
    return Blame(owner, f"the model server refused {what}: {fault}. {advice}", Outcome.MODEL_REJECTED)


def _unexplained(fault: Fault, why: str) -> Blame:
    message = (
        f"the model server failed a request ({fault}), and nothing shows whose fault that was, since {why}. "
        "Look for this error in the server's log"
    )
    return Blame(Owner.NOBODY, message, reason=DoubtReason.FAILS_ONLY_THIS_REQUEST)


def _backoff(tries: int, fault: Fault | None) -> Backoff:
    growing = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(tries - 1, 10))
    return Backoff(max(growing, (fault and fault.wait) or 0))


def _since_it_changed(findings: list[Finding]) -> tuple[list[Finding], int]:
    """The findings since the request last went from refused to failing or back, and how often it has."""
    start, changes, before = 0, -1, None
    for place, (probe, fault) in enumerate(findings):
        if probe is None and fault and (now := (fault.refused, fault.passing)) != before:
            start, changes, before = place, changes + 1, now
    return findings[start:], changes
