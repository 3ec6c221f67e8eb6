"""Accuracy and calibration (UC-TPT's Appendix E). ``intervals.py`` says how far to trust them.

Each metric takes the scores of n images and counts [R, n], which say how often
each image occurs in each of R resamples, and returns R values. :func:`measure` is the short way.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from uctpt_core.seeds import stream

BINS = 20
RESAMPLES = 1000
BLOCK_VALUES = 500_000  # How many logits are worked on at once, to bound the memory.


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis, in float64."""
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def blocks(logits: np.ndarray) -> Iterator[slice]:
    """Slices that take the rows of ``logits`` [n, C] a few at a time."""
    rows = max(1, BLOCK_VALUES // logits.shape[1])
    return (slice(start, start + rows) for start in range(0, len(logits), rows))


class Scores:
    """Logits [n, C] with their labels [n], and what the metrics need of each image.

    ``bins`` is how many bins the calibration errors use, and ``paths`` names the images.
    """

    def __init__(
        self,
        logits: np.ndarray,
        labels: np.ndarray,
        bins: int = BINS,
        paths: np.ndarray | None = None,
    ) -> None:
        self.logits, self.labels = np.asarray(logits), np.asarray(labels)
        self.bins, self.paths = bins, np.arange(len(self)) if paths is None else paths
        self.correct = self.logits.argmax(-1) == self.labels
        self.log_total = np.empty(len(self))  # log Σ_c exp(logit_c)
        self.squares = np.empty(len(self))  # Σ_c p_c²
        for rows in blocks(self.logits):
            top = self.logits[rows].max(-1, keepdims=True).astype(np.float64)
            odds = np.exp(self.logits[rows] - top)
            total = odds.sum(-1)
            self.log_total[rows] = top[:, 0] + np.log(total)
            self.squares[rows] = np.einsum("nc,nc->n", odds, odds) / total**2
        self.confidence = np.exp(self.logits.max(-1) - self.log_total)
        self.surprise = self.surprise_at(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def surprise_at(self, labels: np.ndarray) -> np.ndarray:
        """Each image's -log p of the class in ``labels``, [n]."""
        return self.log_total - self.logits[np.arange(len(self)), labels]

    def squared_error_at(self, labels: np.ndarray) -> np.ndarray:
        """Each image's Σ_c (p_c - [c = label])², [n]."""
        return self.squares - 2 * np.exp(-self.surprise_at(labels)) + 1

    def on(self, paths: Iterable[object]) -> "Scores":
        """The scores of those images that are among ``paths``."""
        wanted = set(paths)
        kept = np.array([path in wanted for path in self.paths], bool)
        if kept.all():
            return self
        return Scores(self.logits[kept], self.labels[kept], self.bins, self.paths[kept])

    @cached_property
    def runner_up(self) -> np.ndarray:
        """Each image's second likeliest class, [n]."""
        seconds = np.empty(len(self), int)
        for rows in blocks(self.logits):
            others = self.logits[rows].astype(np.float32)
            others[np.arange(len(others)), others.argmax(-1)] = -np.inf
            seconds[rows] = others.argmax(-1)
        return seconds

    @cached_property
    def probabilities(self) -> np.ndarray:
        """[n, C]."""
        return np.exp(log_softmax(self.logits))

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
    """Each bin's size and its |accuracy - confidence|, [R, B] each; 0 when empty."""
    member = bin_index(scores.confidence, scores.bins)[:, None] == np.arange(scores.bins)
    sizes, excess = counts @ member, scores.correct - scores.confidence
    return sizes, np.abs(counts @ (member * excess[:, None])) / np.maximum(sizes, 1)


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
    classes = scores.logits.shape[1]
    gaps = np.zeros((len(counts), scores.bins, classes))  # Σ of [y = c] - p_c in each bin and class
    for rows in blocks(scores.logits):
        p = np.exp(scores.logits[rows] - scores.log_total[rows, None])
        # Nearly every probability lies in the first bin, so put all there and move the others.
        image, kind = np.nonzero(p > 1 / scores.bins)
        errors = -p
        errors[np.arange(len(p)), scores.labels[rows]] += 1
        gaps[:, 0] += counts[:, rows] @ errors
        moved = counts[:, rows][:, image] * errors[image, kind]
        for own_gaps, own_moved in zip(gaps, moved, strict=True):
            np.add.at(own_gaps, (bin_index(p[image, kind], scores.bins), kind), own_moved)
            own_gaps[0] -= np.bincount(kind, own_moved, classes)
    return 100 * np.abs(gaps).sum((1, 2)) / scores.logits.size


def mce(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The largest gap of any bin, in percent. Eq. 25."""
    return 100 * _binned(scores, counts)[1].max(-1)


def ace(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """ECE over bins of n / B images each, in percent. Eq. 26.

    An image, or a group with one confidence, that straddles an edge is shared in proportion.
    """
    # Rounded, so that the order of a sum does not split equal confidences.
    group = np.unique(scores.confidence.round(12), return_inverse=True)[1]
    excess, edges = scores.correct - scores.confidence, np.linspace(0, len(scores), scores.bins + 1)
    totals = []
    for row in counts:
        seen, summed = (np.r_[0, np.bincount(group, w).cumsum()] for w in (row, row * excess))
        totals.append(np.abs(np.diff(np.interp(edges, seen, summed))).sum())
    return 100 * np.array(totals) / len(scores)


def brier(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The mean of Σ_c (p_c - [y = c])². Eq. 27."""
    return counts @ scores.squared_error_at(scores.labels) / len(scores)


def nll(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The mean of -log p_y. Eq. 28."""
    return counts @ scores.surprise / len(scores)


def gap(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """Mean confidence minus accuracy, in percent: positive for an overconfident model."""
    return confidence(scores, counts) - accuracy(scores, counts)


def debiased(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The root mean square gap of the bins, less what noise adds to it, in percent.

    This is Kumar, Liang and Ma's (2019) estimator: √ Σ_b n_b / n · (gap_b² - a_b (1 - a_b) /
    (n_b - 1)), with a_b the bin's accuracy. A bin of one image, and a negative sum, count as 0.
    """
    sizes, gaps = _binned(scores, counts)
    member = bin_index(scores.confidence, scores.bins)[:, None] == np.arange(scores.bins)
    right = counts @ (member * scores.correct[:, None]) / np.maximum(sizes, 1)
    squares = np.where(sizes > 1, gaps**2 - right * (1 - right) / np.maximum(sizes - 1, 1), 0)
    return 100 * np.sqrt(np.maximum((sizes * squares).sum(-1) / len(scores), 0))


def _by_confidence(scores: Scores, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many images are right, and how many wrong, at each confidence from the highest down."""
    level = np.unique(-scores.confidence, return_inverse=True)[1]
    return np.bincount(level, row * scores.correct), np.bincount(level, row * ~scores.correct)


def auroc(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The chance that a right prediction is more confident than a wrong one, in percent.

    A tie counts half. With no right or no wrong prediction it is NaN.
    """
    values = []
    for row in counts:
        right, wrong = _by_confidence(scores, row)
        pairs = right.sum() * wrong.sum()
        values.append(wrong @ (right.cumsum() - right / 2) / pairs if pairs else np.nan)
    return 100 * np.array(values)


def risk_by_coverage(scores: Scores, row: np.ndarray | None = None) -> np.ndarray:
    """The error rate among the k most confident images, for k from 1 to n. Ties share errors."""
    right, wrong = _by_confidence(scores, np.ones(len(scores)) if row is None else row)
    kept = np.arange(1, len(scores) + 1)
    return np.interp(kept, np.r_[0, (right + wrong).cumsum()], np.r_[0, wrong.cumsum()]) / kept


def aurc(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """The area under the risk-coverage curve, in percent. Lower is better."""
    return 100 * np.array([risk_by_coverage(scores, row).mean() for row in counts])


Metric = Callable[[Scores, np.ndarray], np.ndarray]
# The paper's metrics, and then ours.
METRICS: dict[str, Metric] = {
    metric.__name__: metric
    for metric in (accuracy, confidence, ece, sce, classwise_sce, mce, ace, brier, nll)
}
MORE_METRICS: dict[str, Metric] = {
    metric.__name__: metric for metric in (gap, debiased, auroc, aurc)
}
ALL_METRICS = METRICS | MORE_METRICS


def measure(scores: Scores, metric: str) -> float:
    """A metric on the images as they are."""
    return float(ALL_METRICS[metric](scores, np.ones((1, len(scores))))[0])


def resample_counts(n: int, name: str = "") -> Iterator[np.ndarray]:
    """Bootstrap counts in blocks of [R, n]. The same n and name give the same resamples."""
    random, block = stream("bootstrap", n, name), max(1, min(RESAMPLES, 10_000_000 // n))
    for start in range(0, RESAMPLES, block):
        draws = random.integers(n, size=(min(block, RESAMPLES - start), n))
        yield np.array([np.bincount(row, minlength=n) for row in draws], dtype=np.float64)


def resampled(scores: Scores, metrics: Sequence[str], name: str = "") -> dict[str, np.ndarray]:
    """Each metric on every resample. Two methods on the same images are resampled alike,
    so the difference of their values is the paired bootstrap."""
    values = [
        [ALL_METRICS[metric](scores, counts) for metric in metrics]
        for counts in resample_counts(len(scores), name)
    ]
    return dict(zip(metrics, np.concatenate(values, axis=1), strict=True))


def interval(values: np.ndarray) -> tuple[float, float]:
    """The central 95% of bootstrap values. For ECE this is no honest interval; reports avoid it."""
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def ece_floor(confidences: np.ndarray, draws: int = 200, bins: int = BINS) -> float:
    """The mean ECE, in percent, of a perfectly calibrated model with these confidences."""
    random, places = stream("floor"), bin_index(confidences, bins)
    gaps = ((random.random(len(places)) < confidences) - confidences for _ in range(draws))
    totals = [np.abs(np.bincount(places, each)).sum() for each in gaps]
    return float(100 * np.mean(totals) / len(places))
