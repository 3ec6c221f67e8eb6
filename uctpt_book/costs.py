"""Reading the benchmark's records: speed-ups, and fitted slopes."""

import numpy as np
import pandas as pd

from uctpt_book.bench.suite import COLUMNS
from uctpt_book.bench.workload import SIX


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


def summary(costs: pd.DataFrame) -> list[tuple[str, str, float]]:
    """The speed-ups and the peak memory: a key, a label and a value for each."""
    few, many = (series(costs, name).set_index("case") for name in ("targets", "imagenet"))
    classes = series(costs, "classes")
    memory = "gpu_gb" if "gpu_gb" in costs else "peak_gb"
    note = " (baseline extrapolated)" if many.extrapolated["baseline"] else ""
    baseline = few.seconds["baseline"]
    return [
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
            "Peak GB, UC-TPT or O-TPT, 1,000 classes",
            many[memory][["uc-tpt", "o-tpt"]].max(),
        ),
        ("memory-10000", "Peak GB, UC-TPT, 10,000 classes", classes[memory].iloc[-1]),
        (
            "image-tower",
            "Image tower over the matrix-multiply rate",
            pd.concat([few, many]).image_share.median(),
        ),
    ]
