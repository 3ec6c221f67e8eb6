"""Accuracy and calibration (UC-TPT's Appendix E). ``intervals.py`` says how far to trust them."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cached_property

import numpy as np

from uctpt_core.seeds import stream

BINS = 20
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
        self.bins, self.paths = bins, np.arange(len(self)) if paths is None else np.asarray(paths)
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
        return self if kept.all() else self.take(kept)

    def take(self, images: np.ndarray) -> "Scores":
        """The scores of some images, given as indices or as a mask."""
        taken = copy(self)
        # Every array here has one row for each image.
        vars(taken).update({k: v[images] for k, v in vars(self).items() if k != "bins"})
        return taken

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


def bin_index(p: np.ndarray, bins: int = BINS) -> np.ndarray:
    """Equal-width bins, open below and closed above; 0 joins the first."""
    return np.searchsorted(np.arange(1, bins) / bins, p, side="left")


def binned(scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bin's size, its accuracy and its ``|accuracy - confidence|``, [B] each; 0 when empty."""
    index = bin_index(scores.confidence, scores.bins)
    sizes = np.bincount(index, minlength=scores.bins)
    right, sure = (
        np.bincount(index, values, scores.bins) / np.maximum(sizes, 1)
        for values in (scores.correct, scores.confidence)
    )
    return sizes, right, np.abs(right - sure)


def accuracy(scores: Scores) -> float:
    """The share of correct predictions, in percent."""
    return 100 * scores.correct.sum() / len(scores)


def confidence(scores: Scores) -> float:
    """The mean largest probability, in percent."""
    return 100 * scores.confidence.mean()


def ece(scores: Scores) -> float:
    """``Σ_b |S_b| / n · |acc_b - conf_b|``, in percent. Eq. 23, :eq:`eq-ece`."""
    sizes, _, gaps = binned(scores)
    return 100 * (sizes * gaps).sum() / len(scores)


def sce(scores: Scores) -> float:
    """The paper's SCE: the mean gap over all bins, whatever their size, in percent. Eq. 24."""
    return 100 * binned(scores)[2].mean()


def classwise_sce(scores: Scores) -> float:
    """Nixon et al.'s SCE: the mean over classes of that class's own ECE, in percent."""
    gaps = np.zeros((scores.bins, scores.logits.shape[1]))  # Σ of [y = c] - p_c, by bin and class
    for rows in blocks(scores.logits):
        p = np.exp(scores.logits[rows] - scores.log_total[rows, None])
        errors = -p
        errors[np.arange(len(p)), scores.labels[rows]] += 1
        # Nearly every probability lies in the first bin, so only the others are looked up.
        image, kind = np.nonzero(p > 1 / scores.bins)
        np.add.at(gaps, (bin_index(p[image, kind], scores.bins), kind), errors[image, kind])
        errors[image, kind] = 0
        gaps[0] += errors.sum(0)
    return 100 * np.abs(gaps).sum() / scores.logits.size


def mce(scores: Scores) -> float:
    """The largest gap of any bin, in percent. Eq. 25."""
    return 100 * binned(scores)[2].max()


def ace(scores: Scores) -> float:
    """ECE over bins of n / B images each, in percent. Eq. 26.

    An image, or a group with one confidence, that straddles an edge is shared in proportion.
    """
    # Rounded, so that the order of a sum does not split equal confidences.
    group = np.unique(scores.confidence.round(12), return_inverse=True)[1]
    excess, edges = scores.correct - scores.confidence, np.linspace(0, len(scores), scores.bins + 1)
    seen, summed = (np.r_[0, np.bincount(group, weights).cumsum()] for weights in (None, excess))
    return 100 * np.abs(np.diff(np.interp(edges, seen, summed))).sum() / len(scores)


def brier(scores: Scores) -> float:
    """The mean of Σ_c (p_c - [y = c])². Eq. 27."""
    return scores.squared_error_at(scores.labels).mean()


def nll(scores: Scores) -> float:
    """The mean of -log p_y. Eq. 28."""
    return scores.surprise.mean()


def gap(scores: Scores) -> float:
    """Mean confidence minus accuracy, in percent: positive for an overconfident model."""
    return confidence(scores) - accuracy(scores)


def debiased(scores: Scores) -> float:
    """The root mean square gap of the bins, less what noise adds to it, in percent.

    This is Kumar, Liang and Ma's (2019) estimator: √ Σ_b n_b / n · (gap_b² - a_b (1 - a_b) /
    (n_b - 1)), with a_b the bin's accuracy. A bin of one image, and a negative sum, count as 0.
    """
    sizes, right, gaps = binned(scores)
    squares = np.where(sizes > 1, gaps**2 - right * (1 - right) / np.maximum(sizes - 1, 1), 0)
    return 100 * np.sqrt(max((sizes * squares).sum() / len(scores), 0))


def _by_confidence(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """How many images are right, and how many wrong, at each confidence from the highest down."""
    level = np.unique(-scores.confidence, return_inverse=True)[1]
    return np.bincount(level, scores.correct), np.bincount(level, ~scores.correct)


def auroc(scores: Scores) -> float:
    """The chance that a right prediction is more confident than a wrong one, in percent.

    A tie counts half. With no right or no wrong prediction it is NaN.
    """
    right, wrong = _by_confidence(scores)
    pairs = right.sum() * wrong.sum()
    return float(100 * wrong @ (right.cumsum() - right / 2) / pairs) if pairs else np.nan


def risk_by_coverage(scores: Scores) -> np.ndarray:
    """The error rate among the k most confident images, for k from 1 to n. Ties share errors."""
    right, wrong = _by_confidence(scores)
    kept = np.arange(1, len(scores) + 1)
    return np.interp(kept, np.r_[0, (right + wrong).cumsum()], np.r_[0, wrong.cumsum()]) / kept


def aurc(scores: Scores) -> float:
    """The area under the risk-coverage curve, in percent. Lower is better."""
    return 100 * risk_by_coverage(scores).mean()


_BY_DEFAULT = accuracy, confidence, ece, sce, classwise_sce, mce, ace, brier, nll
METRICS: dict[str, Callable[..., float]] = {metric.__name__: metric for metric in _BY_DEFAULT}
ALL_METRICS = METRICS | {metric.__name__: metric for metric in (gap, debiased, auroc, aurc)}


def measure(scores: Scores, metric: str) -> float:
    """A metric by its name."""
    return float(ALL_METRICS[metric](scores))


def ece_floor(confidences: np.ndarray, draws: int = 200, bins: int = BINS) -> float:
    """The mean ECE, in percent, of a perfectly calibrated model with these confidences."""
    random, places = stream("floor"), bin_index(confidences, bins)
    gaps = ((random.random(len(places)) < confidences) - confidences for _ in range(draws))
    totals = [np.abs(np.bincount(places, each)).sum() for each in gaps]
    return float(100 * np.mean(totals) / len(places))
