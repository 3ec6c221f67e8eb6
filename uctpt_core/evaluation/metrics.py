"""Accuracy and calibration (UC-TPT's Appendix E), with bootstrap intervals.

Each metric takes the scores of n images and counts [R, n], which say how often
each image occurs in each of R resamples, and returns R values.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from uctpt_core.seeds import stream

BINS = 20
RESAMPLES = 1000


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis, in float64."""
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


class Scores:
    """Logits [n, C] with their labels [n]."""

    def __init__(self, logits: np.ndarray, labels: np.ndarray) -> None:
        self.logits, self.labels = np.asarray(logits), np.asarray(labels)
        log_p = log_softmax(self.logits)
        self.probabilities = np.exp(log_p)
        self.confidence = self.probabilities.max(-1)
        self.correct = self.logits.argmax(-1) == self.labels
        self.surprise = -log_p[np.arange(len(log_p)), self.labels]

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def errors(self) -> np.ndarray:
        """One-hot labels minus probabilities, [n, C]."""
        errors = -self.probabilities
        errors[np.arange(len(self)), self.labels] += 1
        return errors


def bin_index(p: np.ndarray, bins: int = BINS) -> np.ndarray:
    """Equal-width bins, open below and closed above; 0 joins the first."""
    return np.searchsorted(np.arange(1, bins) / bins, p, side="left")


def _binned(scores: Scores, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's size and its |accuracy - confidence|, [R, BINS] each; 0 when empty."""
    member = bin_index(scores.confidence)[:, None] == np.arange(BINS)
    sizes, gap = counts @ member, scores.correct - scores.confidence
    return sizes, np.abs(counts @ (member * gap[:, None])) / np.maximum(sizes, 1)


def accuracy(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The share of correct predictions, in percent."""
    return 100 * counts @ scores.correct / len(scores)


def confidence(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The mean largest probability, in percent."""
    return 100 * counts @ scores.confidence / len(scores)


def ece(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """``Σ_b |S_b| / n · |acc_b - conf_b|``, in percent. Eq. 23, :eq:`eq-ece`."""
    sizes, gaps = _binned(scores, counts)
    return 100 * (sizes * gaps).sum(-1) / len(scores)


def sce(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The paper's SCE: the mean gap over all bins, whatever their size, in percent. Eq. 24."""
    return 100 * _binned(scores, counts)[1].mean(-1)


def classwise_sce(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """Nixon et al.'s SCE: the mean over classes of that class's own ECE, in percent."""
    bins, total = bin_index(scores.probabilities), np.zeros(len(counts))
    for index in range(BINS):
        rows = (bins == index).any(-1)
        total += np.abs(counts[:, rows] @ (scores.errors[rows] * (bins[rows] == index))).sum(-1)
    return 100 * total / scores.errors.size


def mce(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The largest gap of any bin, in percent. Eq. 25."""
    return 100 * _binned(scores, counts)[1].max(-1)


def ace(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """ECE over bins of n / B images each, in percent. Eq. 26.

    An image, or a group with one confidence, that straddles an edge is shared in proportion.
    """
    # Rounded, so that the order of a sum does not split equal confidences.
    group = np.unique(scores.confidence.round(12), return_inverse=True)[1]
    gap, edges = scores.correct - scores.confidence, np.linspace(0, len(scores), BINS + 1)
    totals = []
    for row in counts:
        seen, summed = (np.r_[0, np.bincount(group, w).cumsum()] for w in (row, row * gap))
        totals.append(np.abs(np.diff(np.interp(edges, seen, summed))).sum())
    return 100 * np.array(totals) / len(scores)


def brier(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The mean of Σ_c (p_c - [y = c])². Eq. 27."""
    return counts @ np.square(scores.errors).sum(-1) / len(scores)


def nll(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The mean of -log p_y. Eq. 28."""
    return counts @ scores.surprise / len(scores)


METRICS: dict[str, Callable[[Scores, np.ndarray], np.ndarray]] = {
    metric.__name__: metric
    for metric in (accuracy, confidence, ece, sce, classwise_sce, mce, ace, brier, nll)
}


def measure(scores: Scores, metric: str) -> float:
    """A metric on the images as they are."""
    return float(METRICS[metric](scores, np.ones((1, len(scores))))[0])


def resample_counts(n: int, name: str = "") -> Iterator[np.ndarray]:
    """Bootstrap counts in blocks of [R, n]. The same n and name give the same resamples."""
    random, block = stream("bootstrap", n, name), max(1, min(RESAMPLES, 10_000_000 // n))
    for start in range(0, RESAMPLES, block):
        draws = random.integers(n, size=(min(block, RESAMPLES - start), n))
        yield np.array([np.bincount(row, minlength=n) for row in draws], dtype=np.float64)


def resampled(scores: Scores, metrics: Sequence[str], name: str = "") -> dict[str, np.ndarray]:
    """Each metric on every resample. Two methods on the same images are resampled alike,
    so the difference of their values is the paired bootstrap."""
    blocks = [
        [METRICS[metric](scores, counts) for metric in metrics]
        for counts in resample_counts(len(scores), name)
    ]
    return dict(zip(metrics, np.concatenate(blocks, axis=1), strict=True))


def interval(values: np.ndarray) -> tuple[float, float]:
    """The central 95% of bootstrap values."""
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def ece_floor(confidences: np.ndarray, draws: int = 200) -> float:
    """The mean ECE, in percent, of a perfectly calibrated model with these confidences."""
    random, bins = stream("floor"), bin_index(confidences)
    gaps = ((random.random(len(bins)) < confidences) - confidences for _ in range(draws))
    return float(100 * np.mean([np.abs(np.bincount(bins, gap)).sum() for gap in gaps]) / len(bins))
