"""Each of the usual presets when its model's server misbehaves: who is blamed. The model is scripted."""

import pytest

from hack.dev import releases
from tests.cluster.real_agents import DONE, SOLVE, Session

LONG = 100_000  # tokens: more than any preset's own prompt, and fewer than the second step adds
STEPS = [{"shell": "true"}, {"text": "word " * 70_000, "shell": "true"}, SOLVE, DONE]
SHORT_STEPS = [STEPS[0], SOLVE, DONE]


def statuses(cluster, name, fault, steps=SHORT_STEPS):
    options = {"model": {"retryFor": "4s"}, "retries": 0, "timeouts": {"agent": "3m"}}
    sessions = {
        preset: Session(cluster, name, {"steps": steps, "faults": [fault]}, preset=preset, **options)
        for preset in releases.toolchains()
    }
    return {preset: session.rollout.wait() for preset, session in sessions.items()}


def endings(found):
    return {preset: (status["outcome"], status.get("score")) for preset, status in found.items()}


def everyone(ending):
    return dict.fromkeys(releases.toolchains(), ending)


@pytest.mark.parametrize("after", [0, 1], ids=["region", "allowance"])
def test_a_refusal_in_unknown_words_is_the_servers(cluster, after):
    found = statuses(cluster, "refused", {"status": 400, "message": "Not for you.", "after": after})
    assert endings(found) == everyone(("ModelRejected", None))


def test_a_refused_output_limit_is_the_servers_for_the_agents_that_send_one(cluster):
    found = statuses(cluster, "parameter", {"status": 400, "message": "Too much.", "over_output_limit": 100})
    asking = dict.fromkeys(("opencode", "claude-code"), ("ModelRejected", None))
    assert endings(found) == everyone(("Completed", 1)) | asking


def test_a_reply_cut_inside_a_200_is_asked_for_again(cluster):
    found = statuses(cluster, "cut", {"kind": "abort", "finish": "network_error", "after": 1, "count": 1})
    assert endings(found) == everyone(("Completed", 1))


def test_a_500_that_only_long_requests_get_is_doubtful(cluster):
    found = statuses(cluster, "long", {"status": 500, "message": "nan", "over_tokens": LONG}, STEPS)
    doubts = {name: (each.get("score"), each.get("doubt", {}).get("reason")) for name, each in found.items()}
    assert doubts == everyone((None, "FailsOnlyThisRequest"))


def test_an_overflow_in_unknown_words_is_the_agents_and_is_not_completed(cluster):
    found = statuses(cluster, "full", {"status": 400, "message": "Zu viele.", "over_tokens": LONG}, STEPS)
    assert endings(found) == everyone(("ContextLimited", 0))
