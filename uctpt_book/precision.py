"""Is mixed precision safe? It must move a result less than another seed does, with no drift."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uctpt_book.means import estimate_mean
from uctpt_core.evaluation.metrics import Scores
from uctpt_core.evaluation.records import Run
from uctpt_core.report.lineup import Lineup

ARMS = ("float32", 0), ("mixed", 0), ("mixed", 1)  # precision and seed


def precision_check(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each method, from one model's runs in float32, in mixed, and in mixed at seed 1.

    A move is an image's largest change in any probability. All figures are means, in points.
    """
    arms: dict[tuple[str, int], list[tuple[Run, set[str]]]] = {}
    lineup = Lineup(list(runs))
    for run, column, paths in zip(runs, lineup.columns, lineup.paths, strict=True):
        if lineup.columns.count(column) == len(ARMS):  # A dataset counts once it has all three.
            arm = run.manifest["precision"], run.manifest["seed"]
            arms.setdefault(arm, []).append((run, paths))
    rows = {}
    for method in runs[0].methods if arms else ():
        exact, mixed, reseeded = (
            [run.scores(method, paths) for run, paths in arms[arm]] for arm in ARMS
        )
        added = np.concatenate(
            [a.confidence - b.confidence for a, b in zip(mixed, exact, strict=True)]
        )
        drift = estimate_mean(100 * added)
        rows[method] = {
            "images": len(added),
            "move by mixed": _moves(mixed, exact).mean(),
            "move by seed": _moves(mixed, reseeded).mean(),
            "drift in confidence": drift.value,
            "drift is within its noise": not added.any() or drift.low <= 0 <= drift.high,
        }
    return pd.DataFrame.from_dict(rows, "index")


def _moves(first: list[Scores], second: list[Scores]) -> np.ndarray:
    pairs = zip(first, second, strict=True)
    return 100 * np.concatenate(
        [np.abs(a.probabilities - b.probabilities).max(1) for a, b in pairs]
    )
