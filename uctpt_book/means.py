"""Means with 95% intervals: of one value for each image, and of estimates over datasets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uctpt_core.evaluation.binomial import proportion_interval
from uctpt_core.evaluation.intervals import Estimate, Margin, mean_margins
from uctpt_core.evaluation.metrics import Scores, bin_index


def estimate_mean(values: np.ndarray) -> Estimate:
    """The mean of one value for each image. Values that are all 0 or 1 are a proportion."""
    mean = float(values.mean())
    if np.isin(values, (0, 1)).all():
        low, high = proportion_interval(int(values.sum()), len(values))
        return Estimate(mean, Margin(mean - low), Margin(high - mean))
    return Estimate(mean, *mean_margins(values, values)) if len(values) > 1 else Estimate(mean)


def average(estimates: Sequence[Estimate], independent: bool = True) -> Estimate:
    """The mean over datasets, which are ``independent``; or over runs on the same images."""

    def margin(sides: list[Margin]) -> Margin:
        noises = [side.noise for side in sides]
        noise = math.hypot(*noises) if independent else sum(noises)
        return Margin(noise / len(sides), float(np.mean([side.bias for side in sides])))

    value = float(np.mean([one.value for one in estimates]))
    return Estimate(
        value, margin([e.below for e in estimates]), margin([e.above for e in estimates])
    )


def unpaired_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The mean of ``first`` [n] minus that of ``second`` [m], taken as independent samples."""
    return average([estimate_mean(2 * first), estimate_mean(-2 * second)])  # (2a - 2b) / 2


def seed_deviation(values: np.ndarray, images: int) -> float:
    """The standard deviation, over seeds, of a mean over ``images`` images.

    ``values`` [seeds, n] has a value for each image of a sample, under each of two or more seeds.
    Each image draws its own views, so the images' variances add.
    """
    return math.sqrt(values.var(axis=0, ddof=1).mean() / images)


def ece_terms(sample: Scores, whole: Scores) -> np.ndarray:
    """What each image of ``sample`` adds to the ECE of a whole set, [n]; their mean is that ECE.

    A term is the image's confidence minus its correctness, negated if its bin of ``whole`` is
    underconfident. That holds for another seed's images too, as long as no bin changes its sign.
    """
    bins = bin_index(whole.confidence, whole.bins)
    signs = np.sign(np.bincount(bins, whole.confidence - whole.correct, whole.bins))
    return signs[bin_index(sample.confidence, whole.bins)] * (sample.confidence - sample.correct)


def mean_text(
    values: Any, digits: int = 2, most: float = math.inf, least: float = -math.inf
) -> str:
    """``mean [low, high]`` of one value for each image. Missing values are left out.

    The interval stops at ``least`` and ``most``, which no value can pass. A constant gets none.
    """
    given = pd.Series(values).dropna()
    if given.empty:
        return "–"
    found = estimate_mean(given.to_numpy(float))
    ends = max(found.low, least), min(found.high, most)
    mean, low, high = (f"{x:z.{digits}f}" for x in (found.value, *ends))
    is_constant = given.nunique() == 1 and given.dtype != bool
    return mean if is_constant or np.isnan(found.low) else f"{mean} [{low}, {high}]"
