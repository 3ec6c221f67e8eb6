"""Running benchmark cases, each in a new process so that its peak memory is its own."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from tqdm import tqdm

from uctpt_book.bench.workload import CASES, DEFAULT_CASES, SIX, Workload
from uctpt_core.errors import InputError, unknown

Result = dict[str, Any]
COLUMNS = {
    "seconds": "s/image",
    "views_seconds": "views",
    "image_seconds": "image tower",
    "text_seconds": "text tower",
    "peak_gb": "peak GB",
    "gpu_gb": "GPU GB",
    "image_share": "image tower / matmul rate",
    "speed_up": "speed-up",
}


def benchmark(work: Workload, cases: Sequence[str] = ()) -> list[Result]:
    """One row for each case, with its speed-up if the baseline is among them.

    ``work`` is a ``uctpt_book.bench.workload.Workload``: the model, and the sizes to time it at.
    """
    for case in cases:
        if case not in CASES:
            raise unknown("case", case, CASES)
    with TemporaryDirectory() as scratch:
        rows = [
            run_case(work, case, Path(scratch)) for case in tqdm(cases or DEFAULT_CASES, "bench")
        ]
    by_case = {row["case"]: row for row in rows}
    if "baseline" in by_case and "six" in by_case and "baseline-six" not in by_case:
        # None of the six costs the baseline less than TPT does.
        scaled = {k: v * len(SIX) for k, v in by_case["baseline"].items() if k.endswith("seconds")}
        note = f"extrapolated: {len(SIX)} times the baseline's TPT"
        rows.append(by_case["baseline"] | scaled | {"case": "baseline-six", "extrapolated": note})
        by_case["baseline-six"] = rows[-1]
    for case, against in {
        "tpt": "baseline",
        "cached-tpt": "baseline",
        "six": "baseline-six",
    }.items():
        if case in by_case and against in by_case:
            by_case[case]["speed_up"] = by_case[against]["seconds"] / by_case[case]["seconds"]
    return rows


def run_case(work: Workload, case: str, scratch: Path) -> Result:
    """Measure one case. A baseline that does not fit is extrapolated from two that do."""
    command = [sys.executable, "-m", "uctpt_book.bench.cases", json.dumps(asdict(work)), case]
    done = subprocess.run([*command, str(scratch)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(f"Case {case} ended with status {done.returncode}: {done.stderr[-400:]}")
    result = json.loads(done.stdout.splitlines()[-1])
    if "error" in result:
        raise InputError(result["error"])
    if fitting := result.pop("fitting_classes", None):
        sizes = (max(2, fitting // 8), max(3, fitting // 2))
        few, many = (run_case(replace(work, classes=size), case, scratch) for size in sizes)
        result = extrapolate(few, many, work.classes)
    facts = {"case": case, "model": work.model, "classes": work.classes, "images": work.images}
    return {"extrapolated": "", **result, **facts, "options": work.options}


def extrapolate(few: Result, many: Result, classes: int) -> Result:
    """The line through two measurements, at ``classes``. The image side does not grow."""
    reach = (classes - many["classes"]) / (many["classes"] - few["classes"])
    growing = [key for key in ("text_seconds", "peak_gb", "gpu_gb") if key in many]
    line = many | {key: many[key] + reach * (many[key] - few[key]) for key in growing}
    line["seconds"] += line["text_seconds"] - many["text_seconds"]
    note = f"does not fit; extrapolated from {few['classes']} and {many['classes']} classes"
    return line | {"extrapolated": note}


def describe(rows: list[Result]) -> str:
    """What ``uctpt bench`` prints."""
    first, frame = rows[0], pd.DataFrame(rows).set_index("case")
    weights = " (random weights)" if first["model"].endswith(":random") else ""
    timed = frame.drop(index="operations", errors="ignore")
    table = timed[[column for column in COLUMNS if column in frame]].rename(columns=COLUMNS)
    views = first["options"].get("views", 64)
    lines = [
        f"{first['model']}{weights}, {first['classes']} classes, {views} views of generated "
        f"images, {first['precision']} on {first['hardware']}",
    ]
    if first["precision"] == "mixed" and frame.index.str.startswith("baseline").any():
        lines.append("The baseline is all in float32.")
    if not table.empty:
        lines.append(table.to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
    lines += [f"{row['case']}: {row['extrapolated']}" for row in rows if row["extrapolated"]]
    if "operations" in frame:
        count = frame.operations.max()
        lines.append(f"UC-TPT's tensor operations an image, at a large card's chunks: {count:,.0f}")
    if "matmul_gflops" in frame:
        lines.append(f"Measured matrix-multiply rate: {frame.matmul_gflops.median():.0f} GFLOP/s")
    return "\n".join(lines)
