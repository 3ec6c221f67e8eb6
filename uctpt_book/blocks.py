"""A claim as the reader meets it: the paper's two figures, and ours under them."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from uctpt_book.names import written
from uctpt_book.results import Results
from uctpt_book.verdicts import PER_IMAGE, TOO_FEW, Claim
from uctpt_core.report.tables import HEADINGS

MEASURES = HEADINGS | {name: title for name, (title, _) in PER_IMAGE.items()}
MEASURES["gap"] = "Confidence minus accuracy"


def claim_table(claim: Claim, results: Results | None, folder: Path) -> pd.DataFrame:
    """A column for each side of a claim, and one for the first minus the second.

    Where a subset cannot tell two ECEs apart, measures that need fewer images take their place.
    """
    rows = {}
    if theirs := claim.published(folder, results):
        digits = 2 if claim.metric in ("ece", "nll") else claim.digits
        where = "these sets" if theirs.on_our_sets else "the paper's sets"
        rows[f"{MEASURES[claim.metric]}, published for {where}"] = [
            f"{theirs.first:.{digits}f}",
            f"{theirs.second:.{digits}f}",
            f"{theirs.first - theirs.second:+z.{digits}f}",
        ]
    if results:
        is_whole = claim.has_the_papers_images(results, folder)
        is_blind = claim.metric == "ece" and claim.outcome(results, folder) == TOO_FEW
        for metric in ("confidence", "nll") if is_blind else (claim.metric,):
            measured = replace(claim, metric=metric)
            levels = [measured.level(results, row) for row in (claim.row, claim.against)]
            if is_whole:  # No image was sampled.
                cells = [*(f"{level:.2f}" for level in levels), f"{levels[0] - levels[1]:+z.2f}"]
            else:
                cells = [f"{level:z.{measured.digits}f}" for level in levels]
                cells.append(measured.difference_text(results))
            rows[f"{MEASURES[metric]}, ours"] = cells
    sides = claim.sides or (written(claim.row), written(claim.against))
    return pd.DataFrame.from_dict(rows, "index", columns=[*sides, "Difference"])
