"""Is mixed precision safe? It must move a result less than another seed does, with no drift."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uctpt_book.means import estimate_mean
from uctpt_core.evaluation.records import Run
from uctpt_core.report.lineup import Lineup

EXACT, MIXED, RESEEDED = ("float32", 0), ("mixed", 0), ("mixed", 1)  # precision and seed


def precision_check(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each method, from one model's runs in float32, in mixed, and in mixed at seed 1.

    A move is an image's largest change in any probability. The two moves are taken on the images
    of all three runs, and the drift on all those of the first two. Figures are means, in points.
    """
    datasets: dict[str, dict[tuple[str, int], Run]] = {}
    for run, column in zip(runs, Lineup(list(runs)).columns, strict=True):
        datasets.setdefault(column, {})[run.manifest["precision"], run.manifest["seed"]] = run
    checked = [arms for arms in datasets.values() if arms.keys() >= {EXACT, MIXED, RESEEDED}]
    rows = {}
    for method in checked[0][EXACT].methods if checked else ():
        rounding, reseeding = (
            pd.concat(
                [_changes(arms[other], arms[MIXED], method) for arms in checked],
                keys=range(len(checked)),
            )
            for other in (EXACT, RESEEDED)
        )
        both = rounding.index.intersection(reseeding.index)
        drift = estimate_mean(rounding.added.to_numpy())
        rows[method] = {
            "images for the moves": len(both),
            "move by mixed": rounding.move[both].mean(),
            "move by seed": reseeding.move[both].mean(),
            "images for the drift": len(rounding),
            "drift in confidence": drift.value,
            "drift is within its noise": not rounding.added.any() or drift.low <= 0 <= drift.high,
        }
    return pd.DataFrame.from_dict(rows, "index")


def _changes(first: Run, second: Run, method: str) -> pd.DataFrame:
    """For each image of both runs: its move, and the confidence that the second adds, in points."""
    shared, _ = Lineup([first, second], chosen=[method]).paths
    before, after = first.scores(method, shared), second.scores(method, shared)
    move = np.abs(after.probabilities - before.probabilities).max(1)
    added = after.confidence - before.confidence
    return 100 * pd.DataFrame({"move": move, "added": added}, index=before.paths)
