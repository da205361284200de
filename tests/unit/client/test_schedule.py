import math

import pytest

from rollyard.client.groups import GroupSchedule
from rollyard.util.errors import RollyardError


def test_without_min_graded_only_a_whole_group_is_due():
    schedule = GroupSchedule(4, None, 0)
    schedule.update(0, ended=3, graded=3, now=0)
    schedule.update(1, ended=4, graded=0, now=0)
    assert schedule.take(1e9) == [1]
    assert schedule.seconds_to_next(0) == math.inf


def test_grace_counts_from_the_moment_that_enough_were_graded():
    schedule = GroupSchedule(8, 2, 60)
    schedule.update(0, ended=5, graded=1, now=0)
    schedule.update(0, ended=6, graded=2, now=100)
    schedule.update(0, ended=7, graded=3, now=150)
    assert (schedule.take(159), schedule.seconds_to_next(159), schedule.take(160)) == ([], 1, [0])


def test_the_last_member_cuts_the_grace_short_and_a_group_is_due_once():
    schedule = GroupSchedule(2, 1, 60)
    schedule.update(0, ended=1, graded=1, now=0)
    schedule.update(0, ended=2, graded=2, now=5)
    assert schedule.take(5) == [0]
    schedule.update(0, ended=2, graded=2, now=6)
    assert (schedule.take(1e9), schedule.rest(2)) == ([], [1])


@pytest.mark.parametrize(("min_graded", "grace"), [(0, 0), (5, 0), (None, 60), (2, -1), (2, math.nan)])
def test_a_rule_that_cannot_be_meant_is_refused(min_graded, grace):
    with pytest.raises(RollyardError):
        GroupSchedule(4, min_graded, grace)
