"""The temperature oracle: a reference line that uses labels, which no method may."""

import math

import numpy as np
from scipy.optimize import brentq

from uctpt_core.evaluation.metrics import Scores, blocks
from uctpt_core.seeds import stream

FOLDS = 5


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The T in [1/50, 50] with the lowest NLL of logits / T: where that NLL's slope is zero."""
    below_top = logits - logits.max(-1, keepdims=True)
    true = below_top[np.arange(len(labels)), labels].sum(dtype=np.float64)

    low, high = -math.log(50), math.log(50)
    if _slope(high, below_top, true) >= 0:
        return math.exp(high)
    if true == 0 or _slope(low, below_top, true) <= 0:
        return math.exp(low)
    # As arguments, since brentq would keep a closure's arrays alive after it returns.
    return math.exp(brentq(_slope, low, high, (below_top, true), xtol=1e-5))


def _slope(log_temperature: float, logits: np.ndarray, true: float) -> float:
    """The summed logit that the probabilities expect, less the ``true`` classes' sum."""
    expected = 0.0
    for rows in blocks(logits):
        # The floor keeps float32 from the slow numbers next to zero.
        odds = np.exp(np.maximum(logits[rows] / math.exp(log_temperature), -60))
        each = np.einsum("nc,nc->n", odds, logits[rows]) / odds.sum(-1)
        expected += each.sum(dtype=np.float64)
    return expected - true


def temperature_oracle(scores: Scores) -> Scores:
    """Each fold's logits divided by the temperature fitted on the other folds."""
    temperatures = np.ones(len(scores), np.result_type(scores.logits, np.float32))
    for rest in _other_folds(scores):
        if rest.any():
            temperatures[~rest] = fit_temperature(scores.logits[rest], scores.labels[rest])
    return Scores(scores.logits / temperatures[:, None], scores.labels, scores.bins, scores.paths)


def why_no_oracle(scores: Scores) -> str | None:
    """Why no temperature can be fitted, if none can: the best one would be zero or endless."""
    if not len(scores):
        return "there are no labels"
    true = scores.logits[np.arange(len(scores)), scores.labels]
    above_the_mean = true - scores.logits.mean(-1)
    for rest in _other_folds(scores):
        if scores.correct[rest].all():
            return "zero-shot makes too few errors to fit a temperature"
        if above_the_mean[rest].sum() <= 0:
            return "zero-shot is no better than chance, so no temperature fits"
    return None


def _other_folds(scores: Scores) -> list[np.ndarray]:
    fold = stream("folds").permutation(len(scores)) % FOLDS
    return [fold != held for held in np.unique(fold)]
