"""95% intervals of a share and of a mean."""

from statistics import NormalDist

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
# Student's t for one to five degrees of freedom. Above that, a series approximates it within 0.01.
_T = (12.706, 4.303, 3.182, 2.776, 2.571)


def score_interval(mean: float, count: int) -> Interval:
    """The Wilson score interval of a proportion."""
    z2 = _Z**2
    middle = mean * count + z2 / 2
    margin = (z2 * (mean * (1 - mean) * count + z2 / 4)) ** 0.5
    return max(0, (middle - margin) / (count + z2)), min(1, (middle + margin) / (count + z2))


def mean_interval(total: float, squares: float, count: int) -> Interval:
    """Student's t interval, from the sum of two or more values and the sum of their squares."""
    degrees, mean = count - 1, total / count
    t = _T[degrees - 1] if degrees <= len(_T) else _Z + 2.372 / degrees + 3.2 / degrees**2
    margin = t * (max(squares - total * mean, 0) / degrees / count) ** 0.5
    return mean - margin, mean + margin
