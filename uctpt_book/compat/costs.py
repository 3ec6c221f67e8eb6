"""``uctpt_core.study.costs``, which also held the figures against the project's goals."""

import pandas as pd

from uctpt_book.costs import case_table, cost_source, series, slope, summary
from uctpt_book.published import results_folder

__all__ = ["case_table", "cost_source", "series", "siglip_targets", "slope", "targets"]
BESIDE = ["measured", "goal", ""]


def targets(costs: pd.DataFrame) -> pd.DataFrame:
    """What was measured beside each goal in the clone's ``results/goals.csv``."""
    rows = _beside_goals(summary(costs))
    classes, images = series(costs, "classes"), series(costs, "images")
    each_class = classes.seconds / classes.classes
    memory = images["gpu_gb" if "gpu_gb" in costs else "peak_gb"]
    growth = each_class.iloc[-1] / each_class.iloc[-2]
    rows["Time for each class at 10,000 over that at 1,000"] = growth, "near 1", ""
    rows["Memory, ten times the images"] = memory.iloc[-1] / memory.iloc[0], "near 1", ""
    return pd.DataFrame(rows.values(), list(rows), BESIDE)


def siglip_targets(costs: pd.DataFrame) -> pd.DataFrame:
    """The same for SigLIP's cases: ``six`` at 10 classes, and ``uc-tpt`` at 1,000."""
    cases = costs.set_index("case")
    measured = [
        ("siglip-six", "Speed-up of six methods, 10 classes", cases.speed_up["six"]),
        ("siglip-tower", "Image tower over the matrix-multiply rate", cases.image_share.median()),
        ("siglip-memory", "Peak GB, UC-TPT, 1,000 classes", cases.peak_gb["uc-tpt"]),
    ]
    return pd.DataFrame.from_dict(_beside_goals(measured), "index", columns=BESIDE)


def _beside_goals(measured: list[tuple[str, str, float]]) -> dict[str, tuple[float, str, str]]:
    """From each goal's key, label and measured value to a row under that label."""
    goals, rows = pd.read_csv(results_folder() / "goals.csv", index_col="goal"), {}
    for key, label, value in measured:
        bound, goal = goals.loc[key]
        is_met = value >= goal if bound == "≥" else value <= goal
        rows[label] = value, f"{bound} {goal:g}", "met" if is_met else "missed"
    return rows
