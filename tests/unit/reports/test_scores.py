import itertools
import math
import statistics
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.ledger.scores import Scoreboard, pass_at_k, reported_ks, tally


class Ended(NamedTuple):
    task: str
    reward: float | None
    cause: str = "agent"
    outcome: str = "Completed"
    agent: str = "a"


def score_of(*results):
    return tally(results).scores()[0]


def test_a_run_scores_as_worked_out_by_hand():
    score = score_of(
        Ended("x", 1),
        Ended("x", 1),
        Ended("x", 0),
        Ended("y", 0.5),
        Ended("y", None, "agent", "SandboxLost"),
        Ended("y", None, "model", "ModelUnavailable"),
        Ended("z", None, "task", "GraderFailed"),
    )
    assert (score.scored, score.unscored, score.tasks) == (5, 2, 2)
    assert (score.mean_reward, score.lower_bound, score.upper_bound) == (2.5 / 5, 2.5 / 7, 4.5 / 7)
    assert score.stderr == pytest.approx((2 / 3 - 1 / 4) / 2)
    assert score.pass_at_k == pytest.approx({"1": 1 / 3, "2": 1 / 2, "3": 1})
    assert score.pass_at_k_tasks == {"1": 2, "2": 2, "3": 1}


def test_an_unknown_outcome_is_scored_by_its_cause():
    board = tally([Ended("x", None, "agent", "New"), Ended("x", None, "weather", "Newer"), Ended("x", 1)])
    [score] = board.scores()
    assert (score.scored, score.unscored, score.mean_reward) == (2, 1, 0.5)
    assert board.outcomes == {"Completed": 1, "New": 1, "Newer": 1}
    assert board.graded == 1


def test_figures_that_the_results_cannot_support_are_absent():
    waiting, broken = tally([Ended("x", None, "task")], agents=["idle", "a"]).scores()
    assert (waiting.agent, waiting.mean_reward, waiting.lower_bound) == ("idle", None, None)
    assert (broken.mean_reward, broken.lower_bound, broken.upper_bound, broken.pass_at_k) == (None, 0, 1, {})
    assert score_of(Ended("x", 1), Ended("x", 0)).stderr is None


def test_rewards_outside_the_unit_range_count_as_they_are():
    score = score_of(Ended("x", 5), Ended("y", -1), Ended("z", 0.999))
    assert score.mean_reward == pytest.approx(4.999 / 3)
    assert score.pass_at_k == {"1": 1 / 3}


def test_the_largest_rewards_do_not_overflow():
    score = score_of(Ended("x", 1e308), Ended("x", 1e308), Ended("y", -1e308))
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
    lambda fields: Ended(*fields)
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 8), ENDED), min_size=1, max_size=25))
def test_replacing_results_gives_exactly_the_score_of_the_latest_ones(updates):
    board = Scoreboard()
    for slot, result in updates:
        board.record(slot, result)
    latest = list(dict(updates).values())
    fresh = tally(reversed(latest))
    assert (board.scores(), board.outcomes, board.graded) == (fresh.scores(), fresh.outcomes, fresh.graded)

    counted = [each for each in latest if each.reward is not None or each.cause == "agent"]
    tasks = {each.task for each in counted}
    means = [statistics.mean(each.reward or 0 for each in counted if each.task == task) for task in tasks]
    expected = statistics.stdev(means) / math.sqrt(len(means)) if len(means) > 1 else None
    assert board.scores()[0].stderr == pytest.approx(expected)
