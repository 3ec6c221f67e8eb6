"""Exact 95% intervals for an accuracy, and for the difference of two on the same images."""

from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtrc
from scipy.stats import binom, binomtest

TAIL = 0.025  # The chance of missing on each side.
SET_ASIDE = 0.001  # The part of it spent on narrowing down the nuisance (Berger and Boos, 1994).
GRID = 24


@lru_cache(maxsize=4096)
def proportion_interval(hits: int, n: int, tail: float = TAIL) -> tuple[float, float]:
    """Clopper and Pearson's interval for the chance of a hit."""
    low, high = binomtest(hits, n).proportion_ci(1 - 2 * tail)
    return float(low), float(high)


def paired_interval(wins: int, losses: int, n: int) -> tuple[float, float]:
    """The interval for P(win) - P(loss), where a win is an image that only our method gets right.

    It is exact and unconditional: it holds whatever the share of images that the two differ on.
    """
    return _lower_limit(wins, losses, n), -_lower_limit(losses, wins, n)


@lru_cache(maxsize=4096)
def _lower_limit(wins: int, losses: int, n: int) -> float:
    """The least difference under which a result as good as ours is not rare (Buehler's limit)."""
    if losses == n:
        return -1.0
    rarest, commonest = proportion_interval(wins + losses, n, SET_ASIDE / 2)

    def promise(won: np.ndarray | int, lost: np.ndarray | int) -> np.ndarray:
        """Ranks the results, by an approximate lower limit (Bonett and Price, 2012)."""
        a, b = (won + 1) / (n + 2), (lost + 1) / (n + 2)
        return a - b - 1.96 * np.sqrt((a + b - (a - b) ** 2) / (n + 2))

    # For each plausible count of disagreements, the fewest wins that rank as high as our result.
    margin = 6 * np.sqrt(n * commonest) + 10
    differing = np.arange(max(0, int(n * rarest - margin)), min(n, int(n * commonest + margin)) + 1)
    too_few, enough = np.full(len(differing), -1), differing + 1
    while (undecided := enough - too_few > 1).any():
        middle = np.maximum((too_few + enough) // 2, 0)
        reaches = promise(middle, differing - middle) >= promise(wins, losses) - 1e-12
        enough = np.where(undecided & reaches, middle, enough)
        too_few = np.where(undecided & ~reaches, middle, too_few)

    def excess_chance(difference: float) -> float:
        """How much likelier than allowed so good a result is, at the worst share that differ."""
        share = np.linspace(max(rarest, abs(difference), 1e-12), commonest, GRID)[:, None]
        of_count = binom.pmf(differing, n, share)
        win = np.clip((share + difference) / (2 * share), 0, 1)
        of_wins = np.where(enough > 0, bdtrc(np.maximum(enough - 1, 0), differing, win), 1)
        return float((of_count * of_wins).sum(1).max()) - (TAIL - SET_ASIDE)

    if excess_chance(-commonest) >= 0:
        return -commonest
    return brentq(excess_chance, -commonest, commonest, xtol=1e-6)
