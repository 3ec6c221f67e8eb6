"""Metrics by hand, and against torchmetrics and scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import minimize_scalar
from sklearn.metrics import accuracy_score, brier_score_loss, log_loss, roc_auc_score
from torchmetrics.functional.classification import (
    binary_calibration_error,
    multiclass_calibration_error,
)

from uctpt_core.evaluation import metrics
from uctpt_core.evaluation.metrics import METRICS, Scores, measure
from uctpt_core.evaluation.oracle import fit_temperature, temperature_oracle
from uctpt_core.report.tables import estimates


def sample(seed, n=200, classes=5, sharpness=1.0):
    """Labels drawn from softmax(logits), then the logits multiplied by ``sharpness``."""
    random = np.random.default_rng(seed)
    logits = 2 * random.normal(size=(n, classes))
    return Scores(sharpness * logits, (logits + random.gumbel(size=logits.shape)).argmax(1))


def test_by_hand():
    # Bins: two at 0.92 with one right, one right at 0.62, one wrong at 0.57.
    p = np.array([[0.92, 0.08], [0.92, 0.08], [0.38, 0.62], [0.57, 0.43]])
    scores = Scores(np.log(p), np.array([0, 1, 1, 1]))
    expected = {
        "accuracy": 50,
        "confidence": 75.75,
        "ece": (2 * 42 + 38 + 57) / 4,
        "sce": (42 + 38 + 57) / 20,
        "classwise_sce": (2 * 42 + 38 + 57) / 4,
        "mce": 57,
        "ace": (2 * 42 + 38 + 57) / 4,
        "brier": 2 * (0.08**2 + 0.92**2 + 0.38**2 + 0.57**2) / 4,
        "nll": -np.log(0.92 * 0.08 * 0.62 * 0.43) / 4,
    }
    assert {name: measure(scores, name) for name in METRICS} == approx(expected)


def test_bins_are_open_below_and_closed_above():
    p = np.array([0, 0.05, 0.0500001, 0.15, 0.5, 0.5000001, 0.95, 1])
    assert metrics.bin_index(p).tolist() == [0, 0, 1, 2, 9, 10, 18, 19]


@given(st.integers(0, 999), st.integers(3, 8), st.floats(0.3, 1.5))
def test_against_other_libraries(seed, classes, sharpness):
    scores = sample(seed, classes=classes, sharpness=sharpness)
    p, y, every = scores.probabilities, scores.labels, list(range(classes))
    tensors = torch.tensor(p), torch.tensor(y)
    each_class = [binary_calibration_error(tensors[0][:, c], tensors[1] == c, 20) for c in every]
    gaps = (scores.correct - scores.confidence)[scores.confidence.argsort()]
    expected = {
        "accuracy": 100 * accuracy_score(y, p.argmax(1)),
        "ece": 100 * float(multiclass_calibration_error(*tensors, classes, 20, "l1")),
        "mce": 100 * float(multiclass_calibration_error(*tensors, classes, 20, "max")),
        "classwise_sce": 100 * float(np.mean(each_class)),
        "ace": 100 * np.abs(gaps.reshape(20, -1).mean(1)).mean(),
        "brier": brier_score_loss(y, p, labels=every),
        "nll": log_loss(y, p, labels=every),
    }
    assert {name: measure(scores, name) for name in expected} == approx(expected, abs=1e-3)


@given(st.integers(0, 999), st.integers(1, 50), st.floats(0, 1000))
def test_an_old_programs_counts_mean_the_same_as_repeating_images(seed, n, sharpness):
    scores, draw = (
        sample(seed, n, sharpness=sharpness),
        np.random.default_rng(seed).integers(n, size=n),
    )
    repeated = Scores(scores.logits[draw], scores.labels[draw])
    for name, metric in METRICS.items():
        value = metric(scores, np.bincount(draw, minlength=n)[None].astype(float))[0]
        assert value == approx(measure(repeated, name), abs=1e-9) and np.isfinite(value)
    assert measure(scores, "ece") <= measure(scores, "mce") + 1e-9


def test_interval_matches_the_binomial_and_pairing_removes_shared_noise():
    scores, sharper = sample(0, 1000), sample(0, 1000, sharpness=1.1)
    alone, share = estimates(scores, ["accuracy", "nll"]), scores.correct.mean()
    width = alone["accuracy_high"] - alone["accuracy_low"]
    assert width == approx(100 * 2 * 1.96 * (share * (1 - share) / 1000) ** 0.5, rel=0.1)
    paired = estimates(sharper, ["accuracy", "confidence", "nll"], minus=scores)
    # No disagreement in 1,000 images still leaves room for one in 270: 0.025 = (1 - p)^1000.
    assert -paired["accuracy_low"] == paired["accuracy_high"] == approx(0.37, abs=0.01)
    assert paired["confidence_low"] > 0
    assert paired["nll_high"] - paired["nll_low"] < (alone["nll_high"] - alone["nll_low"]) / 4


def test_floor_is_the_ece_of_calibrated_samples():
    typical = np.mean([measure(sample(seed), "ece") for seed in range(100)])
    assert metrics.ece_floor(sample(0).confidence) == approx(typical, rel=0.1)


def test_temperature():
    scores = sample(0, 2000, sharpness=3)
    best = minimize_scalar(
        lambda t: measure(Scores(scores.logits / t, scores.labels), "nll"), bounds=(0.1, 10)
    )
    assert fit_temperature(scores.logits, scores.labels) == approx(best.x, rel=1e-3)
    assert best.x == approx(3, rel=0.1)
    oracle = temperature_oracle(scores)
    assert (oracle.correct == scores.correct).all()
    assert len(np.unique((scores.logits / oracle.logits)[:, 0].round(9))) == 5
    assert measure(oracle, "nll") == approx(best.fun, abs=0.005)


@pytest.mark.parametrize("n", [1, 3])
def test_oracle_on_fewer_images_than_folds(n):
    assert np.isfinite(temperature_oracle(sample(0, n)).logits).all()


def test_ace_does_not_split_equal_confidences_by_their_last_digit():
    """One confidence of 0.5 and half the answers right: no bin has a gap."""
    logits = np.tile(np.log([0.5, 0.3, 0.2]), (40, 1))
    logits[:20, 0] += 1e-14
    assert measure(Scores(logits, np.repeat([0, 1], 20)), "ace") == pytest.approx(0, abs=1e-9)


def test_our_own_metrics_by_hand():
    # From the most confident down: right, wrong, right, wrong. The first two tie.
    p = np.array([[0.92, 0.08], [0.92, 0.08], [0.38, 0.62], [0.57, 0.43]])
    scores = Scores(np.log(p), np.array([0, 1, 1, 1]))
    expected = {
        "gap": 25.75,
        "auroc": 100 * 2.5 / 4,
        "aurc": 100 * (1 / 2 + 1 / 2 + 1 / 3 + 1 / 2) / 4,
    }
    assert {name: measure(scores, name) for name in expected} == approx(expected)
    # Ten at 0.9 with five right: 0.4² less 0.25 / 9.
    tied = Scores(np.log([[0.9, 0.1]] * 10), np.arange(10) % 2)
    assert measure(tied, "debiased") == approx(100 * (0.16 - 0.25 / 9) ** 0.5)


@given(st.integers(0, 999), st.integers(1, 30))
def test_auroc_and_other_bins_against_other_libraries(seed, bins):
    own = sample(seed)
    scores = Scores(own.logits.round(), own.labels)  # with ties
    assert measure(scores, "auroc") == approx(
        100 * roc_auc_score(scores.correct, scores.confidence)
    )
    theirs = multiclass_calibration_error(
        torch.tensor(own.probabilities), torch.tensor(own.labels), 5, bins
    )
    assert measure(Scores(own.logits, own.labels, bins), "ece") == approx(
        100 * float(theirs), abs=1e-3
    )


def test_blocks_change_nothing(monkeypatch):
    whole = {name: measure(sample(0), name) for name in METRICS}
    monkeypatch.setattr(metrics, "BLOCK_VALUES", 35)
    assert {name: measure(sample(0), name) for name in METRICS} == approx(whole)
