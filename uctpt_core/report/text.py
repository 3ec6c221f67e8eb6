"""What ``uctpt report`` prints for one run."""

import warnings
from typing import Any

import pandas as pd

from uctpt_core.evaluation.metrics import ALL_METRICS, BINS
from uctpt_core.evaluation.records import Run
from uctpt_core.report.tables import (
    DAGGER,
    HEADINGS,
    ORACLE,
    PAIRED,
    NoOracle,
    number,
    options_text,
    provenance,
    start_of,
    summarise,
    with_interval,
)


def report_text(
    run: Run, baseline: str | None = None, bins: int = BINS, progress: bool = False
) -> str:
    """The run's heading, its metrics, its paired differences and any images that it skipped."""
    with warnings.catch_warnings(record=True, action="always", category=NoOracle) as notes:
        summary = summarise(run, baseline, oracle=True, bins=bins, progress=progress)
    blocks = ["\n".join([provenance(run, summary.n.max()), *options_text(run)])]
    if rows := [row for _, row in summary.iterrows() if row.labelled]:
        blocks += _metric_tables(run, rows) + [str(note.message) for note in notes]
        blocks.append(
            f"Percent, except Brier and NLL, with {bins} bins. Brackets are conservative 95% "
            "intervals. The floor is\nthe ECE that a perfectly calibrated model would show on this "
            "many images. Gap is confidence minus\naccuracy, and Debiased the root mean square "
            "calibration error with the noise taken out."
        )
    else:
        counts = ", ".join(f"{row.method}: {row.n}" for row in summary.itertuples())
        blocks.append(f"No labelled images, so no metrics ({counts}). Export with --csv FILE.")
    if any(map(run.has_memory, run.methods)):
        blocks.append(DAGGER)
    if skipped := run.manifest["skipped"]:
        lines = [f"  {path}: {reason}" for path, reason in sorted(skipped.items())]
        blocks.append("\n".join([f"Skipped {len(skipped)} unreadable:", *lines]))
    return "\n\n".join(blocks)


def _metric_tables(run: Run, rows: list[pd.Series]) -> list[str]:
    """The main metrics with their intervals, the others without, and the paired differences."""
    leading, main, others = ("accuracy", "ece", "gap"), {}, {}
    paired: dict[str, dict[str, Any]] = {}
    for row in rows:
        main[row.label] = {"n": row.labelled} | {
            HEADINGS[m]: with_interval(row, m) for m in leading
        }
        main[row.label]["ECE floor"] = number(row.ece_floor, "ece")
        others[row.label] = {
            HEADINGS[m]: number(row[m], m) for m in ALL_METRICS if m not in leading
        }
        if row.method != row.baseline and pd.notna(row.get("delta_ece")):
            heading = f"Paired differences from {row.baseline}"
            is_ours = row.method != ORACLE and "imported" not in run.manifest["methods"][row.method]
            if is_ours and start_of(run, row.method) != start_of(run, row.baseline):
                heading += ", which starts from another prompt"
            cells = {HEADINGS[m]: with_interval(row, f"delta_{m}") for m in (*PAIRED, "gap")}
            paired.setdefault(heading, {})[row.label] = cells
    tables = [pd.DataFrame(cells).T.to_string() for cells in (main, others)]
    return tables + [f"{h}:\n{pd.DataFrame(cells).T.to_string()}" for h, cells in paired.items()]
