"""The intervals hold the truth as often as they say, and are not so wide as to say nothing."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest, multinomial

from uctpt_book.means import average
from uctpt_book.simulation import WORLDS, hit_rates
from uctpt_core.evaluation.binomial import paired_interval, proportion_interval
from uctpt_core.evaluation.intervals import WITH_INTERVAL, Estimate, Margin, estimate
from uctpt_core.evaluation.metrics import ALL_METRICS, Scores


@pytest.mark.parametrize("world", ["calibrated", "calibrated, 94% right", "badly overconfident"])
def test_coverage(world):
    found = hit_rates(WORLDS[world], [50, 400], trials=200)
    assert {key: share for key, share in found.items() if share < 90} == {}


def test_the_study_would_notice_an_interval_that_does_not_hold():
    found = hit_rates(WORLDS["calibrated"], [400], 20, ["ece"], bootstrap=True)
    assert found[400, "ece"] < 50


@pytest.mark.parametrize(("hits", "n"), [(0, 9), (4, 9), (9, 9), (300, 1000)])
def test_an_accuracys_interval_is_scipys(hits, n):
    assert proportion_interval(hits, n) == pytest.approx(binomtest(hits, n).proportion_ci())


def test_the_paired_interval_is_exact():
    """Summed over every outcome of 14 images, for a grid of chances of a win and of a loss."""
    n = 14
    outcomes = [(w, x, n - w - x) for w, x in product(range(n + 1), repeat=2) if w + x <= n]
    low, high = np.array([paired_interval(wins, losses, n) for wins, losses, _ in outcomes]).T
    held = []
    for win, loss in product(np.arange(0, 1, 1 / 16), repeat=2):
        if win + loss <= 1:
            chances = multinomial.pmf(outcomes, n, [win, loss, 1 - win - loss])
            held.append(chances @ ((low <= win - loss) & (win - loss <= high)))
    assert 0.95 <= min(held) < 0.975


def test_intervals_hold_their_estimate_and_resolve_a_clear_effect():
    method, baseline = (
        Scores(s.logits[:5000], s.labels[:5000]) for s in WORLDS["badly overconfident"].population()
    )
    for metric, minus in product(ALL_METRICS, (None, baseline)):
        found = estimate(method, metric, minus)
        assert (
            found.low <= found.value <= found.high
            if metric in WITH_INTERVAL
            else np.isnan(found.low)
        )
    softer = Scores(baseline.logits * 0.8, baseline.labels)
    for metric in ("ece", "gap", "nll", "brier"):
        assert estimate(softer, metric, baseline).high < 0
    # No disagreement in 5,000 images leaves room for about three, by the rule of three.
    for metric in ("accuracy", "gap", "ece"):
        same = estimate(baseline, metric, baseline)
        assert -same.low == pytest.approx(same.high) == pytest.approx(100 * 3 / 5000, rel=0.3)


def test_averaging_shrinks_noise_but_not_bias():
    pair = [Estimate(1, Margin(3, bias=2), Margin(6)), Estimate(3, Margin(4), Margin(8))]
    assert (average(pair).low, average(pair).high) == (2 - 2.5 - 1, 2 + 5)
    assert average(pair, independent=False).high == 2 + 7


def test_averaging_does_not_lift_eces_that_may_all_be_zero():
    """Their lower ends are zero give or take a rounding error, whose sign must not matter."""
    whole = WORLDS["calibrated"].population()[0]
    samples = zip(
        np.split(whole.logits[:5000], 100), np.split(whole.labels[:5000], 100), strict=True
    )
    found = [estimate(Scores(logits, labels), "ece") for logits, labels in samples]
    may_be_zero = [one for one in found if one.low < 1e-9]
    assert len(may_be_zero) > 50
    assert average(may_be_zero).low == pytest.approx(0, abs=1e-9)


def test_a_margin_that_is_cut_short_loses_noise_before_bias():
    margin = Margin(3, bias=2)
    assert [margin.within(room) for room in (6, 4, 1)] == [margin, Margin(2, 2), Margin(0, 1)]
