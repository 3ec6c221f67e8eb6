"""A run's metrics, as data and as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uctpt_core.errors import unknown
from uctpt_core.evaluation.metrics import (
    METRICS,
    Scores,
    ece_floor,
    interval,
    measure,
    resample_counts,
    resampled,
)
from uctpt_core.evaluation.oracle import temperature_oracle
from uctpt_core.evaluation.records import Run

ORACLE = "temperature-oracle"
PAIRED = ("accuracy", "confidence", "ece", "nll")
HEADINGS = {
    **{"accuracy": "Accuracy", "confidence": "Confidence", "classwise_sce": "Class-wise SCE"},
    **{"brier": "Brier", **{name: name.upper() for name in ("ece", "sce", "mce", "ace", "nll")}},
}


def scores_of(run: Run, method: str, paths: Any = None) -> Scores:
    """As :meth:`Run.scores`, which also knows the temperature oracle."""
    if method == ORACLE:
        return temperature_oracle(run.scores("zero-shot", paths))
    return run.scores(method, paths)


def summarise(
    run: Run,
    baseline: str | None = None,
    oracle: bool = False,
    metrics: Sequence[str] = tuple(METRICS),
) -> pd.DataFrame:
    """One row for each method: every metric, with ``_low`` and ``_high`` of its 95% interval.

    ``delta_`` columns are paired differences from ``baseline`` (zero-shot, or else the first
    method) on the images that both have. Unlabelled images count in ``n`` only.
    """
    baseline = baseline or ("zero-shot" if "zero-shot" in run.methods else run.methods[0])
    if baseline not in run.methods:
        raise unknown("baseline", baseline, run.methods)
    index, manifest = run.records(columns=[]), run.manifest
    paths = {method: set(index.path[index.method == method]) for method in run.methods}
    if oracle and "zero-shot" in paths:
        paths[ORACLE] = paths["zero-shot"]
    rows = []
    for method, own in paths.items():
        scores = scores_of(run, method)
        row = {
            "dataset": manifest["dataset"]["name"],
            "model": manifest["model"]["label"],
            "method": method,
            "label": f"{method} (uses labels)" if method == ORACLE else run.label(method),
            "seed": manifest["seed"],
            "n": len(own),
            "labelled": len(scores),
            "skipped": len(manifest["skipped"]),
            "subset": len(own) + len(manifest["skipped"]) < manifest["dataset"]["size"],
            "baseline": baseline,
            **dict.fromkeys(metrics, np.nan),
        }
        if len(scores):
            row |= estimates(scores, metrics) | {"ece_floor": ece_floor(scores.confidence)}
            common = own & paths[baseline]
            ours = scores if common == own else scores_of(run, method, common)
            if len(ours):
                row |= estimates(ours, PAIRED, scores_of(run, baseline, common), "delta_")
        rows.append(row)
    return pd.DataFrame(rows)


def estimates(
    scores: Scores, metrics: Sequence[str], minus: Scores | None = None, prefix: str = ""
) -> dict[str, float]:
    """Each metric and its interval; with ``minus``, of the paired difference from it."""
    values, draws = {name: measure(scores, name) for name in metrics}, resampled(scores, metrics)
    if minus is not None:
        theirs = resampled(minus, metrics)
        values = {name: value - measure(minus, name) for name, value in values.items()}
        draws = {name: draws[name] - theirs[name] for name in metrics}
    return {
        f"{prefix}{name}{suffix}": value
        for name in metrics
        for suffix, value in zip(
            ("", "_low", "_high"), (values[name], *interval(draws[name])), strict=True
        )
    }


def number(value: float, metric: str, signed: bool = False) -> str:
    """Percentages to one decimal, and Brier and NLL to three."""
    digits = 3 if metric.endswith(("brier", "nll")) else 1
    return f"{value:{'+' if signed else ''}z.{digits}f}"


def with_interval(row: Any, column: str) -> str:
    """``value [low, high]`` from a row of :func:`summarise`."""
    signed = column.startswith("delta_")
    value, low, high = (number(row[column + end], column, signed) for end in ("", "_low", "_high"))
    return f"{value} [{low}, {high}]"


def mean_text(values: Any, digits: int = 2) -> str:
    """``mean [low, high]`` of one value for each image. Missing values are left out."""
    values = pd.Series(values, dtype=float).dropna().to_numpy()
    if not len(values):
        return "–"
    means = np.concatenate([counts @ values for counts in resample_counts(len(values))])
    mean, low, high = (f"{x:z.{digits}f}" for x in (values.mean(), *interval(means / len(values))))
    return f"{mean} [{low}, {high}]"


def provenance(run: Run, n: int) -> str:
    """The model, data and hardware behind a run's figures."""
    manifest = run.manifest
    dataset, size = manifest["dataset"]["name"], manifest["dataset"]["size"]
    share = f"a subset, {n:,} of {size:,}" if n + len(manifest["skipped"]) < size else f"{n:,}"
    hardware = "; ".join(dict.fromkeys(one["hardware"] for one in manifest["environments"]))
    return (
        f"{dataset} ({share} images), model {manifest['model']['label']}, "
        f"seed {manifest['seed']}, {manifest['precision']} on {hardware}"
    )


def report_text(run: Run, baseline: str | None = None) -> str:
    """What ``uctpt report`` prints."""
    summary = summarise(run, baseline, oracle=True)
    blocks = [provenance(run, summary.n.max())]
    rows = [row for _, row in summary.iterrows() if row.labelled]

    def table(cells: dict[str, list[Any]]) -> str:
        return pd.DataFrame(cells, index=[row.label for row in rows]).to_string()

    if rows:
        main = {"n": [row.labelled for row in rows]}
        main |= {HEADINGS[m]: [with_interval(row, m) for row in rows] for m in ("accuracy", "ece")}
        main["ECE floor"] = [number(row.ece_floor, "ece") for row in rows]
        rest = [metric for metric in METRICS if metric not in ("accuracy", "ece")]
        blocks.append(table(main | {HEADINGS[m]: [number(r[m], m) for r in rows] for m in rest}))
        rows = [r for r in rows if r.method != r.baseline and pd.notna(r.get("delta_ece"))]
        if rows:
            paired = {HEADINGS[m]: [with_interval(r, f"delta_{m}") for r in rows] for m in PAIRED}
            blocks.append(f"Paired differences from {rows[0].baseline}:\n{table(paired)}")
        blocks.append(
            "Percent, except Brier and NLL. Brackets are 95% bootstrap intervals. The floor is "
            "the ECE\nthat a perfectly calibrated model would show on this many images."
        )
    else:
        counts = ", ".join(f"{row.method}: {row.n}" for row in summary.itertuples())
        blocks.append(f"No labelled images, so no metrics ({counts}). Export with --csv FILE.")
    if skipped := run.manifest["skipped"]:
        lines = [f"  {path}: {reason}" for path, reason in sorted(skipped.items())]
        blocks.append("\n".join([f"Skipped {len(skipped)} unreadable:", *lines]))
    return "\n\n".join(blocks)
