"""95% intervals for the metrics, and for their paired differences.

The bootstrap is not used, because a binned error is biased upwards and every resample adds that
bias again. These are conservative instead. The chapter on calibration measures their coverage.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from uctpt_core.evaluation.binomial import paired_interval, proportion_interval
from uctpt_core.evaluation.metrics import Scores, bin_index, measure

# The other metrics get none, as we know of no interval for them that holds.
WITH_INTERVAL = ("accuracy", "confidence", "gap", "ece", "brier", "nll")
RANGES = {"gap": (-100, 100), "brier": (0, 2), "nll": (0, math.inf)}  # The others: 0 to 100.
# What an image adds to a paired gap or ECE if only one method gets it right. Even a sample
# with no such image leaves room for a few.
ONE_MORE_RIGHT = np.array([-100.0, 100.0])
DOUBT = 1.5  # By how many standard errors a bin's true gap is taken to lie nearer zero.


@dataclass(frozen=True)
class Margin:
    """One side of an interval. Averaging datasets shrinks the ``noise``, but not the ``bias``."""

    noise: float
    bias: float = 0.0

    @property
    def width(self) -> float:
        """The distance from the estimate to the interval's end."""
        return self.noise + self.bias

    def within(self, room: float) -> "Margin":
        """Cut to a width of at most ``room``. Noise goes first, as bias must outlast averaging."""
        if self.width > room:
            bias = min(self.bias, room)
            return Margin(room - bias, bias)
        return self


NO_MARGIN = Margin(math.nan)


@dataclass(frozen=True)
class Estimate:
    """A value with its interval, whose ends are NaN if there is none."""

    value: float
    below: Margin = NO_MARGIN
    above: Margin = NO_MARGIN

    @property
    def low(self) -> float:
        """The interval's lower end."""
        return self.value - self.below.width

    @property
    def high(self) -> float:
        """The interval's upper end."""
        return self.value + self.above.width

    def named(self, name: str) -> dict[str, float]:
        """As the three columns of a summary."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def estimate(scores: Scores, metric: str, minus: Scores | None = None) -> Estimate:
    """A metric; or its difference from that of ``minus``, on the same images in the same order."""
    found = _unbounded(scores, metric, minus)
    least, most = RANGES.get(metric, (0.0, 100.0))
    if minus is not None:
        least, most = least - most, most - least
    below, above = found.below.within(found.value - least), found.above.within(most - found.value)
    return Estimate(found.value, below, above)


def _unbounded(scores: Scores, metric: str, minus: Scores | None) -> Estimate:
    value = measure(scores, metric) - (0 if minus is None else measure(minus, metric))
    if metric not in WITH_INTERVAL or len(scores) < 2:
        return Estimate(value)
    if metric == "accuracy":
        low, high = _accuracy_interval(scores, minus)
        return Estimate(value, Margin(value - 100 * low), Margin(100 * high - value))
    if metric == "ece":
        return Estimate(value, *_ece_margins(scores, minus))
    # What each image gives, and what it would give with its likeliest or second likeliest label.
    labelings = scores.labels, scores.logits.argmax(-1), scores.runner_up
    seen, *possible = (
        _of_each_image(scores, metric, labels) - _of_each_image(minus, metric, labels)
        for labels in labelings
    )
    extremes = ONE_MORE_RIGHT if metric == "gap" and minus is not None else np.concatenate(possible)
    return Estimate(value, *mean_margins(seen, extremes))


def _accuracy_interval(scores: Scores, minus: Scores | None) -> tuple[float, float]:
    if minus is None:
        return proportion_interval(int(scores.correct.sum()), len(scores))
    wins, losses = scores.correct & ~minus.correct, minus.correct & ~scores.correct
    return paired_interval(int(wins.sum()), int(losses.sum()), len(scores))


def _of_each_image(scores: Scores | None, metric: str, labels: np.ndarray) -> np.ndarray:
    if scores is None:
        return np.zeros(len(labels))
    if metric == "nll":
        return scores.surprise_at(labels)
    if metric == "brier":
        return scores.squared_error_at(labels)
    is_right = scores.logits.argmax(-1) == labels
    return 100 * (scores.confidence - is_right if metric == "gap" else scores.confidence)


def _noise(values: np.ndarray) -> float:
    """Half the width of Student's interval for the mean."""
    n = len(values)
    return float(stdtrit(n - 1, 0.975) * values.std(ddof=1) / math.sqrt(n))


def mean_margins(seen: np.ndarray, possible: np.ndarray) -> tuple[Margin, Margin]:
    """Student's interval, widened on each side by the effect of two more extreme images.

    A small sample may hold none of the rare, confident errors that decide a mean such as NLL.
    """
    lowest, highest = np.percentile(possible, [2, 98])
    reach = seen.mean() - min(seen.min(), lowest), max(seen.max(), highest) - seen.mean()
    below, above = (
        math.hypot(_noise(seen), 2 * side / len(seen)) + side / len(seen) for side in reach
    )
    return Margin(below), Margin(above)


@dataclass(frozen=True)
class _Bins:
    """A method's ECE is Σ_b |gaps_b|. All in percent."""

    gaps: np.ndarray  # [B]: each bin's sum of (right - confidence), over n
    shares: np.ndarray  # [n, B]: each image's (right - confidence), in the column of its bin
    bias: float  # a generous estimate of how much noise adds to Σ_b |gaps_b|

    @property
    def signed(self) -> np.ndarray:
        """Each image's part [n] in the ECE, which is their mean."""
        return self.shares @ np.sign(self.gaps)


def _bins(scores: Scores) -> _Bins:
    n, p = len(scores), scores.confidence
    member = bin_index(p, scores.bins)[:, None] == np.arange(scores.bins)
    shares = 100 * member * (scores.correct - p)[:, None]
    # A bin with no error yet is still as noisy as its confidences say.
    spread = np.sqrt(np.maximum((shares**2).sum(0), 100**2 * (p * (1 - p)) @ member)) / n
    gaps = shares.mean(0)
    # E|g + σ Z| - |g| = 2 σ (φ(t) - t Φ(-t)) at t = |g| / σ, which is largest for g near zero.
    t = np.maximum(np.abs(gaps) / np.maximum(spread, 1e-12) - DOUBT, 0)
    density = np.exp(-(t**2) / 2) / math.sqrt(2 * math.pi)
    return _Bins(gaps, shares, float(2 * spread @ (density - t * ndtr(-t))))


def _ece_margins(scores: Scores, minus: Scores | None) -> tuple[Margin, Margin]:
    """Noise can only raise a binned error, so each side allows for one method's bias."""
    ours = _bins(scores)
    if minus is None:
        value, below, above = ours.signed.mean(), *mean_margins(ours.signed, ours.signed)
        # The ECE is at least the size of the overall gap, which has no bias; and at least zero.
        gap = estimate(scores, "gap")
        by_gap = Margin((gap.below if gap.value > 0 else gap.above).noise, value - abs(gap.value))
        candidates = [Margin(below.noise, ours.bias), by_gap, Margin(0, value)]
        return min(candidates, key=lambda margin: margin.width), Margin(
            max(above.noise, gap.above.noise)
        )
    theirs = _bins(minus)
    each = ours.signed - theirs.signed
    value, below, above = each.mean(), *mean_margins(each, ONE_MORE_RIGHT)
    # Two ECEs differ by at most the summed differences of their bins, which is the tighter
    # bound for methods that predict nearly alike.
    apart = (ours.shares - theirs.shares) @ np.sign(ours.gaps - theirs.gaps)
    noise = mean_margins(apart, ONE_MORE_RIGHT)[1].noise
    lower = [Margin(below.noise, ours.bias), Margin(noise, apart.mean() + value)]
    upper = [Margin(above.noise, theirs.bias), Margin(noise, apart.mean() - value)]
    return min(lower, key=lambda m: m.width), min(upper, key=lambda m: m.width)
