"""Reading the benchmark's records: the project's targets, and fitted slopes."""

import numpy as np
import pandas as pd

from uctpt_book.bench.suite import COLUMNS
from uctpt_book.bench.workload import SIX
from uctpt_book.published import results_folder

BESIDE = ["measured", "goal", ""]


def cost_source(costs: pd.DataFrame) -> str:
    """The model, data and hardware, for a caption."""
    first = costs.iloc[0]
    weights = " (random weights)" if first.model.endswith(":random") else ""
    return (
        f"Measured: {first.model}{weights}, generated images, ImageNet's class names; "
        f"{first.precision} on {first.hardware}."
    )


def series(costs: pd.DataFrame, name: str) -> pd.DataFrame:
    """The cases of one series, with their method options as columns."""
    rows = costs[costs.series == name].reset_index(drop=True)
    return rows.join(pd.DataFrame(rows.options.tolist()))


def case_table(costs: pd.DataFrame, name: str) -> pd.DataFrame:
    """One series' times in seconds an image, and its peak memory."""
    rows = series(costs, name)
    columns = COLUMNS | {"matmul_gflops": "matmul GFLOP/s", "operations": "operations"}
    table = rows[[column for column in columns if column in rows]].rename(columns=columns)
    labels = [
        f"{row.case} (extrapolated)" if row.extrapolated else row.case for row in rows.itertuples()
    ]
    return table.set_axis(labels)


def slope(x: pd.Series, y: pd.Series) -> tuple[float, float]:
    """The least-squares cost of one more unit of x, and the exponent of y against x."""
    return float(np.polyfit(x, y, 1)[0]), float(np.polyfit(np.log(x), np.log(y), 1)[0])


def targets(costs: pd.DataFrame) -> pd.DataFrame:
    """What was measured beside each goal in the clone's ``results/goals.csv``."""
    few, many = (series(costs, name).set_index("case") for name in ("targets", "imagenet"))
    classes, images = series(costs, "classes"), series(costs, "images")
    memory = "gpu_gb" if "gpu_gb" in costs else "peak_gb"
    each_class = classes.seconds / classes.classes
    note = " (baseline extrapolated)" if many.extrapolated["baseline"] else ""
    baseline = few.seconds["baseline"]
    measured = [
        ("tpt-300", "Speed-up of TPT, 300 classes", baseline / few.seconds["tpt"]),
        (
            "tpt-1000",
            f"The same, 1,000 classes{note}",
            many.seconds["baseline"] / many.seconds["tpt"],
        ),
        ("cached", "With cached features, 300 classes", baseline / few.seconds["cached-tpt"]),
        (
            "six",
            "Six methods, 300 classes (baseline: six times its TPT)",
            len(SIX) * baseline / few.seconds["six"],
        ),
        (
            "overhead",
            "UC-TPT's time over TPT's, 1,000 classes",
            many.seconds["uc-tpt"] / many.seconds["tpt"],
        ),
        (
            "memory-1000",
            "Peak GB, UC-TPT and O-TPT, 1,000 classes",
            many[memory][["uc-tpt", "o-tpt"]].max(),
        ),
        ("memory-10000", "Peak GB, UC-TPT, 10,000 classes", classes[memory].iloc[-1]),
        (
            "image-tower",
            "Image tower over the matrix-multiply rate",
            pd.concat([few, many]).image_share.median(),
        ),
    ]
    rows = _beside_goals(measured)
    growth = each_class.iloc[-1] / each_class.iloc[-2]
    rows["Time for each class at 10,000 over that at 1,000"] = growth, "near 1", ""
    rows["Memory, ten times the images"] = (
        images[memory].iloc[-1] / images[memory].iloc[0],
        "near 1",
        "",
    )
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
