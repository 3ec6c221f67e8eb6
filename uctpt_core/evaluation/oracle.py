"""The temperature oracle: a reference line that uses labels, which no method may."""

import numpy as np

from uctpt_core.evaluation.metrics import Scores, log_softmax
from uctpt_core.seeds import stream

FOLDS = 5


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The T in [1/50, 50] with the lowest NLL of logits / T, by bisection on its slope."""
    true, low, high = logits[np.arange(len(labels)), labels].mean(), 1 / 50, 50.0
    for _ in range(24):
        middle = (low * high) ** 0.5
        expected = (np.exp(log_softmax(logits / middle)) * logits).sum(-1).mean()
        low, high = (middle, high) if expected > true else (low, middle)
    return (low * high) ** 0.5


def temperature_oracle(scores: Scores) -> Scores:
    """Each fold's logits divided by the temperature fitted on the other folds."""
    fold = stream("folds").permutation(len(scores)) % FOLDS
    scaled = scores.logits.astype(np.float64)
    for held in np.unique(fold):
        rest = fold != held
        if rest.any():
            scaled[~rest] /= fit_temperature(scores.logits[rest], scores.labels[rest])
    return Scores(scaled, scores.labels)
