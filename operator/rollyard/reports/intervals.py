"""95% intervals that treat the tasks as a sample, since rollouts of one task are not independent."""

Interval = tuple[float, float]

_TAIL = 0.025
_Z = 1.959963984540054
_T_FEW = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912)  # where the series is too rough


def t_quantile(freedom: int) -> float:
    """Student's t at 97.5%, to four decimals, by the Cornish-Fisher series."""
    if freedom <= len(_T_FEW):
        return _T_FEW[freedom - 1]
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return float(sum(term / freedom**power for power, term in enumerate(terms)))


def interval(
    mean: float | None, stderr: float | None, tasks: int, limits: Interval | None
) -> Interval | None:
    """`limits` is the range of a task's value, where that is known.

    When all tasks agree, the t interval shrinks to a point, though three passes out of three prove little.
    It then allows for the largest share of different tasks that the sample could have missed, which for
    all 0 or all 1 is the Clopper-Pearson interval.
    """
    if mean is None or stderr is None:
        return None
    reach = t_quantile(tasks - 1) * stderr
    if limits is None:
        return mean - reach, mean + reach
    low, high = limits
    if stderr == 0:
        missed = 1 - _TAIL ** (1 / tasks)
        return mean + missed * (low - mean), mean + missed * (high - mean)
    return max(low, mean - reach), min(high, mean + reach)
