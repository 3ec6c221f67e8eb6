"""Reading the benchmark's records: the project's targets, and fitted slopes."""

import numpy as np
import pandas as pd

from uctpt_core.bench.suite import COLUMNS
from uctpt_core.bench.workload import SIX


def cost_source(costs: pd.DataFrame) -> str:
    """The model, data and hardware, for a caption."""
    first = costs.iloc[0]
    return (
        f"Measured: {first.model} (random weights), generated images, ImageNet's class names; "
        f"{first.precision} on {first.hardware}."
    )


def series(costs: pd.DataFrame, name: str) -> pd.DataFrame:
    """The cases of one series, with their method options as columns."""
    rows = costs[costs.series == name].reset_index(drop=True)
    return rows.join(pd.DataFrame(rows.options.tolist()))


def case_table(costs: pd.DataFrame, name: str) -> pd.DataFrame:
    """One series' times in seconds an image, and its peak memory."""
    rows = series(costs, name)
    columns = {**COLUMNS, "matmul_gflops": "matmul GFLOP/s"}
    table = rows[[column for column in columns if column in rows]].rename(columns=columns)
    labels = [
        f"{row.case}{' (extrapolated)' * bool(row.extrapolated)}" for row in rows.itertuples()
    ]
    return table.set_axis(labels)


def slope(x: pd.Series, y: pd.Series) -> tuple[float, float]:
    """The least-squares cost of one more unit of x, and the exponent of y against x."""
    return float(np.polyfit(x, y, 1)[0]), float(np.polyfit(np.log(x), np.log(y), 1)[0])


def targets(costs: pd.DataFrame) -> pd.DataFrame:
    """Each target of the project, what was measured, and whether that meets it."""
    few, many = (series(costs, name).set_index("case") for name in ("targets", "imagenet"))
    classes, images = series(costs, "classes"), series(costs, "images")
    largest, next_largest = classes.iloc[-1], classes.iloc[-2]
    growth = (largest.seconds / largest.classes) / (next_largest.seconds / next_largest.classes)
    memory = "gpu_gb" if "gpu_gb" in costs else "peak_gb"
    extrapolated = " (baseline extrapolated)" * bool(many.extrapolated["baseline"])
    baseline = few.seconds["baseline"]
    rows = {
        "Speed-up of TPT, 300 classes": (baseline / few.seconds["tpt"], "≥", 6),
        f"The same, 1,000 classes{extrapolated}": (
            many.seconds["baseline"] / many.seconds["tpt"],
            "≥",
            10,
        ),
        "With cached features, 300 classes": (baseline / few.seconds["cached-tpt"], "≥", 40),
        "Six methods, 300 classes (baseline: six times its TPT)": (
            len(SIX) * baseline / few.seconds["six"],
            "≥",
            18,
        ),
        "UC-TPT's time over TPT's, 1,000 classes": (
            many.seconds["uc-tpt"] / many.seconds["tpt"],
            "≤",
            1.25,
        ),
        "Peak GB, UC-TPT and O-TPT, 1,000 classes": (
            many[memory][["uc-tpt", "o-tpt"]].max(),
            "≤",
            4,
        ),
        "Peak GB, UC-TPT, 10,000 classes": (largest[memory], "≤", 8),
        "Image tower over the matrix-multiply rate": (
            pd.concat([few, many]).image_share.median(),
            "≥",
            0.85,
        ),
    }
    table = [
        (
            value,
            f"{sign} {goal}",
            "met" if (value >= goal if sign == "≥" else value <= goal) else "missed",
        )
        for value, sign, goal in rows.values()
    ]
    table += [
        (growth, "near 1", ""),
        (images[memory].iloc[-1] / images[memory].iloc[0], "near 1", ""),
    ]
    labels = [
        *rows,
        "Time for each class at 10,000 over that at 1,000",
        "Memory, ten times the images",
    ]
    return pd.DataFrame(table, labels, ["measured", "goal", ""])
