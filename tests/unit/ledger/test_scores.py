import itertools
import math
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.formats.benchmark import Slot
from rollyard.formats.outcomes import score as score_from
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.scores import AgentTotals, pass_at_k, reported_ks


def ended(task, reward, cause="agent", outcome="Completed", doubtful=False, **rewards):
    fields = {"doubtful": doubtful, "rewards": tuple(rewards.items())}
    return LedgerEntry(Slot(0, 0, 0), "a", task, outcome, cause, reward, score_from(reward, cause), **fields)


def score_of(*entries):
    return AgentTotals("a", entries).score()


def test_a_run_scores_as_worked_out_by_hand():
    score = score_of(
        ended("x", 1),
        ended("x", 1),
        ended("x", 0),
        ended("y", 0.5),
        ended("y", None, "agent", "SandboxLost"),
        ended("y", None, "model", "ModelUnavailable"),
        ended("z", None, "task", "GraderFailed"),
    )
    assert (score.scored, score.unscored, score.tasks) == (5, 2, 2)
    assert (score.mean_reward, score.lower_bound, score.upper_bound) == (2.5 / 5, 2.5 / 7, 4.5 / 7)
    assert score.stderr == pytest.approx((2 / 3 - 1 / 4) / 2)
    assert score.pass_at_k == pytest.approx({"1": 1 / 3, "2": 1 / 2, "3": 1})
    assert score.pass_at_k_tasks == {"1": 2, "2": 2, "3": 1}


def test_the_bounds_cover_doubtful_rollouts_whether_or_not_they_are_counted():
    sure = [ended("x", 1), ended("y", 0)]
    left_out = score_of(*sure, *(ended(task, None, "unknown", doubtful=True) for task in "vw"))
    counted = score_of(*sure, ended("v", None, doubtful=True), ended("w", 1, doubtful=True))
    assert (left_out.scored, left_out.doubtful, left_out.bounds) == (2, 2, (0.25, 0.75))
    assert (counted.scored, counted.doubtful, counted.bounds) == (4, 2, (0.25, 0.75))


def test_without_a_reward_key_each_key_has_a_mean_and_nothing_has_an_overall_score():
    score = score_of(
        ended("x", None, "task", "NoRewardKey", accuracy=1, style=0.5),
        ended("y", None, "task", "NoRewardKey", accuracy=0.5, style=0.25),
        ended("z", None, "agent", "SandboxLost"),
        ended("w", None, "system", "Disrupted"),
    )
    assert score.mean_rewards == {"accuracy": 0.5, "style": 0.25}
    assert (score.mean_reward, score.interval, score.stderr, score.pass_at_k) == (None, None, None, {})
    assert "grading.rewardKey" in score.message


def test_full_marks_made_of_tenths_are_a_pass():
    assert score_of(ended("x", sum([0.1] * 10))).pass_at_k == {"1": 1}


def test_figures_that_the_results_cannot_support_are_absent():
    waiting, broken = score_of(), score_of(ended("x", None, "task"))
    assert (waiting.agent, waiting.mean_reward, waiting.lower_bound) == ("a", None, None)
    assert (broken.mean_reward, broken.lower_bound, broken.upper_bound, broken.pass_at_k) == (None, 0, 1, {})
    assert score_of(ended("x", 1), ended("x", 0)).stderr is None


def test_rewards_outside_the_unit_range_count_as_they_are():
    score = score_of(ended("x", 5), ended("y", -1), ended("z", 0.999))
    assert score.mean_reward == pytest.approx(4.999 / 3)
    assert score.pass_at_k == {"1": 1 / 3}
    assert -1 < score.interval[0] < 0 < 1 < score.interval[1] < 5
    assert score_of(ended("x", 5), ended("y", -1), ended("z", None, "model")).bounds == (1, 3)


def test_the_largest_rewards_do_not_overflow():
    score = score_of(ended("x", 1e308), ended("x", 1e308), ended("y", -1e308))
    assert score.mean_reward == pytest.approx(1e308 / 3)
    assert score.stderr == pytest.approx(1e308)


@pytest.mark.parametrize("scored", range(1, 7))
def test_pass_at_k_is_the_share_of_draws_with_a_pass(scored):
    for passed, k in itertools.product(range(scored + 1), range(1, scored + 1)):
        draws = [any(index < passed for index in draw) for draw in itertools.combinations(range(scored), k)]
        assert pass_at_k(scored, passed, k) == sum(draws) / len(draws)


@pytest.mark.parametrize(("passed", "k"), [(1, 1000), (100, 100), (200, 200), (201, 200), (999, 512)])
def test_pass_at_k_stays_exact_for_many_rollouts(passed, k):
    draws = math.comb(1000, k)
    assert pass_at_k(1000, passed, k) == (draws - math.comb(1000 - passed, k)) / draws


def test_the_reported_ks_stay_few_and_end_at_the_number_of_rollouts():
    assert [reported_ks(n) for n in (0, 1, 3, 12)] == [[], [1], [1, 2, 3], [1, 2, 4, 5, 8, 10, 12]]


REWARDS = st.sampled_from([None, 0, 1, 0.1, 0.7, -2.5])
ENDED = st.tuples(st.sampled_from("xyz"), REWARDS, st.sampled_from(["agent", "model"])).map(
    lambda fields: ended(*fields)
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(ENDED, max_size=15), st.lists(ENDED, max_size=10))
def test_taking_results_back_gives_exactly_the_score_of_the_rest(latest, replaced):
    totals = AgentTotals("a", [*replaced, *latest])
    totals.score()
    for entry in replaced:
        totals.add(entry, -1)
    assert totals.score() == score_of(*reversed(latest))

    counted = [each for each in latest if each.reward is not None or each.cause == "agent"]
    tasks = {each.task for each in counted}
    means = [statistics.mean(each.reward or 0 for each in counted if each.task == task) for task in tasks]
    expected = statistics.stdev(means) / math.sqrt(len(means)) if len(means) > 1 else None
    assert totals.score().stderr == pytest.approx(expected)
