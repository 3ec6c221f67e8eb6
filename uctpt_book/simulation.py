"""How often the intervals hold the true value, on simulated models whose truth is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uctpt_core.evaluation.intervals import WITH_INTERVAL, estimate
from uctpt_core.evaluation.metrics import Scores, measure
from uctpt_core.seeds import stream

POPULATION = 100_000
RESAMPLES = 1000


@dataclass(frozen=True)
class World:
    """Labels follow softmax(logits), so a model that reports those logits is calibrated.

    The baseline reports them times ``sharpness``. The method multiplies the baseline's by
    ``change``, and adds normal noise of the size ``jitter``.
    """

    sharpness: float
    change: float = 1.15
    jitter: float = 0.0
    spread: float = 3.0  # of the true logits; the wider, the more accurate the model
    classes: int = 10

    def population(self) -> tuple[Scores, Scores]:
        """The method's and the baseline's scores on many images, which samples are drawn from."""
        random = stream("world", repr(self))
        logits = self.spread * random.normal(size=(POPULATION, self.classes))
        labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
        baseline = self.sharpness * logits
        method = self.change * baseline + self.jitter * random.normal(size=logits.shape)
        return Scores(method, labels), Scores(baseline, labels)


WORLDS = {
    "calibrated": World(sharpness=1),
    "calibrated, 94% right": World(sharpness=1, spread=16),
    "underconfident": World(sharpness=0.6, jitter=0.2),
    "overconfident": World(sharpness=1.5, change=1.02, jitter=0.1),
    "badly overconfident": World(sharpness=4, jitter=1),
}


def hit_rates(
    world: World,
    sizes: Sequence[int],
    trials: int,
    metrics: Sequence[str] = WITH_INTERVAL,
    bootstrap: bool = False,
) -> dict[tuple[int, str], float]:
    """The percentage of trials whose interval holds the truth, by (images, metric).

    "Δ" before a metric marks the paired difference. ``bootstrap`` tries the percentile bootstrap.
    """
    method, baseline = world.population()
    truths = {name: measure(method, name) for name in metrics}
    truths |= {f"Δ {name}": truths[name] - measure(baseline, name) for name in metrics}
    hits = {(n, name): 0 for n in sizes for name in truths}
    for n in sizes:
        for trial in range(trials):
            drawn = stream("trial", n, trial).integers(POPULATION, size=n)
            ours, theirs = method.take(drawn), baseline.take(drawn)
            find = _bootstrap_intervals if bootstrap else _intervals
            for name, (low, high) in find(ours, theirs, metrics).items():
                hits[n, name] += low - 1e-9 <= truths[name] <= high + 1e-9
    return {key: 100 * count / trials for key, count in hits.items()}


def _intervals(
    ours: Scores, theirs: Scores, metrics: Sequence[str]
) -> dict[str, tuple[float, float]]:
    found = {name: estimate(ours, name) for name in metrics}
    found |= {f"Δ {name}": estimate(ours, name, theirs) for name in metrics}
    return {name: (one.low, one.high) for name, one in found.items()}


def _bootstrap_intervals(
    ours: Scores, theirs: Scores, metrics: Sequence[str]
) -> dict[str, tuple[float, float]]:
    own, other = resampled(ours, metrics), resampled(theirs, metrics)
    found = {name: interval(own[name]) for name in metrics}
    return found | {f"Δ {name}": interval(own[name] - other[name]) for name in metrics}


def resample_counts(n: int, name: str = "") -> Iterator[np.ndarray]:
    """Bootstrap counts in blocks of [R, n]. The same n and name give the same resamples."""
    random, block = stream("bootstrap", n, name), max(1, min(RESAMPLES, 10_000_000 // n))
    for start in range(0, RESAMPLES, block):
        draws = random.integers(n, size=(min(block, RESAMPLES - start), n))
        yield np.array([np.bincount(row, minlength=n) for row in draws], dtype=np.float64)


def resampled(scores: Scores, metrics: Sequence[str], name: str = "") -> dict[str, np.ndarray]:
    """Each metric on every resample. Two methods on the same images are resampled alike,
    so the difference of their values is the paired bootstrap."""
    images, values = np.arange(len(scores)), []
    for counts in np.concatenate(list(resample_counts(len(scores), name))):
        resample = scores.take(np.repeat(images, counts.astype(int)))
        values.append([measure(resample, metric) for metric in metrics])
    return dict(zip(metrics, np.array(values).T, strict=True))


def interval(values: np.ndarray) -> tuple[float, float]:
    """The central 95% of bootstrap values. For ECE this is no honest interval; reports avoid it."""
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)
