"""A run's metrics with their intervals, and the words for how it was made."""

import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from uctpt_core.errors import InputError, unknown
from uctpt_core.evaluation.intervals import estimate
from uctpt_core.evaluation.manifest import MANIFEST, is_zero_shot, settings_of
from uctpt_core.evaluation.metrics import ALL_METRICS, BINS, METRICS, Scores, ece_floor
from uctpt_core.evaluation.oracle import temperature_oracle, why_no_oracle
from uctpt_core.evaluation.records import Run, part_files
from uctpt_core.method.presets import METHODS, ZERO_SHOT_READS, preset

ORACLE = "temperature-oracle"
PAIRED = ("accuracy", "confidence", "ece", "nll")
HEADINGS = {
    "accuracy": "Accuracy",
    "confidence": "Confidence",
    "ece": "ECE",
    "sce": "SCE",
    "classwise_sce": "Class-wise SCE",
    "mce": "MCE",
    "ace": "ACE",
    "brier": "Brier",
    "nll": "NLL",
    "gap": "Gap",
    "debiased": "Debiased",
    "auroc": "AUROC",
    "aurc": "AURC",
}
DAGGER = "† marks a method that also sees the test images before each."
LOGITS_AT_ONCE = 100_000_000  # 400 MB


def each_scores(
    run: Run, bins: int = BINS, methods: Sequence[str] | None = None
) -> Iterator[tuple[str, Scores]]:
    """Each method with its scores. The files are read as seldom as a bound on memory allows."""
    if bins < 1:
        raise InputError(f"There must be at least one bin; got {bins}.")
    methods = run.methods if methods is None else methods
    each = run.records(columns=[]).path.nunique() * len(run.classes)
    together = max(1, LOGITS_AT_ONCE // max(1, each))
    for start in range(0, len(methods), together):
        loaded = run.scores_of_each(methods[start : start + together], bins=bins)
        for method in list(loaded):
            yield method, loaded.pop(method)


def summarise(
    run: Run,
    baseline: str | None = None,
    oracle: bool = False,
    metrics: Sequence[str] = tuple(METRICS),
    bins: int = BINS,
    progress: bool = False,
) -> pd.DataFrame:
    """One row for each method: every metric, with ``_low`` and ``_high`` of its 95% interval.

    ``run`` comes from :func:`load_run`.
    An interval that we cannot stand behind is NaN. ``delta_`` columns are paired differences from
    ``baseline``, on the images that both have. By default that is the zero-shot of the row's own
    starting prompt, or failing that any zero-shot, or else the first method. Unlabelled images
    count in ``n`` only. The default ``metrics`` also bring ``gap``, ``debiased``, ``auroc`` and
    ``aurc``. An ``oracle`` that cannot be fitted is left out, with a warning.
    """
    if baseline and baseline not in run.methods:
        raise unknown("baseline", baseline, run.methods)
    baselines = {method: baseline or _own_baseline(run, method) for method in run.methods}
    if strange := [name for name in metrics if name not in ALL_METRICS]:
        raise unknown("metric", strange[0], ALL_METRICS)
    metrics = tuple(ALL_METRICS) if tuple(metrics) == tuple(METRICS) else metrics
    counts, manifest = run.records(columns=[]).method.value_counts(), run.manifest
    order = list(dict.fromkeys([*baselines.values(), *run.methods]))

    def row_of(method: str, scores: Scores) -> dict[str, Any]:
        stored_as = "zero-shot" if method == ORACLE else method
        n, base = int(counts.get(stored_as, 0)), bases[baselines[stored_as]]
        row = {
            "dataset": manifest["dataset"]["name"],
            "split": run.split,
            "model": manifest["model"]["label"],
            "method": method,
            "label": f"{method} (uses labels)" if method == ORACLE else run.label(method),
            "options": "" if method == ORACLE else spelled(departures(run, method)),
            "precision": manifest["precision"],
            "seed": manifest["seed"],
            "n": n,
            "labelled": len(scores),
            "skipped": len(manifest["skipped"]),
            "subset": n + len(manifest["skipped"]) < manifest["dataset"]["size"],
            "bins": bins,
            "baseline": baselines[stored_as],
        }
        if not len(scores):
            return row | dict.fromkeys(metrics, np.nan)
        row |= estimates(scores, metrics) | {"ece_floor": ece_floor(scores.confidence, bins=bins)}
        if len(ours := scores.on(base.paths)):
            row |= estimates(ours, (*PAIRED, "gap"), base.on(scores.paths), "delta_")
        return row

    bases: dict[str, Scores] = {}
    rows, is_long = {}, counts.sum() * len(run.classes) > LOGITS_AT_ONCE / 20
    methods = each_scores(run, bins, order)
    for method, scores in tqdm(
        methods, "report", len(order), leave=False, disable=not (progress and is_long)
    ):
        if method in baselines.values():
            bases[method] = scores
        rows[method] = row_of(method, scores)
        if oracle and method == "zero-shot":
            if reason := why_no_oracle(scores):
                warnings.warn(f"No temperature oracle: {reason}.", NoOracle, stacklevel=2)
            else:
                rows[ORACLE] = row_of(ORACLE, temperature_oracle(scores))
    shown = [*sorted(run.methods, key=run.has_memory), ORACLE]
    return pd.DataFrame([rows[method] for method in shown if method in rows])


class NoOracle(UserWarning):
    """Says why a summary has no temperature oracle."""


def start_of(run: Run, method: str) -> list[Any]:
    """All that decides a method's starting prompt."""
    entry = run.manifest["methods"][method]
    settings = settings_of(entry) | {"checkpoint": entry["checkpoint_sha256"]}
    return [settings[name] for name in ZERO_SHOT_READS]


def _own_baseline(run: Run, method: str) -> str:
    untuned = [name for name, entry in run.manifest["methods"].items() if is_zero_shot(entry)]
    untuned.sort(key=lambda name: name != "zero-shot")
    own = [name for name in untuned if start_of(run, name) == start_of(run, method)]
    return (own or untuned or (["zero-shot"] if "zero-shot" in run.methods else run.methods))[0]


def estimates(
    scores: Scores, metrics: Sequence[str], minus: Scores | None = None, prefix: str = ""
) -> dict[str, float]:
    """Each metric and its interval; with ``minus``, of the paired difference from it."""
    columns: dict[str, float] = {}
    for metric in metrics:
        columns |= estimate(scores, metric, minus).named(prefix + metric)
    return columns


def departures(run: Run, label: str) -> dict[str, Any]:
    """A row's options that differ from those of the built-in method in its name, or the nearest."""
    entry = run.manifest["methods"][label]
    if "imported" in entry:
        return {}
    stored, first_word = settings_of(entry), label.partition(" ")[0]

    def from_method(method: str) -> dict[str, Any]:
        usual = preset(method).describe()
        return {option: value for option, value in stored.items() if value != usual.get(option)}

    if first_word in METHODS:
        return from_method(first_word)
    nearest = min(METHODS, key=lambda method: len(from_method(method)))
    return {"method": nearest} | from_method(nearest)


def spelled(options: Mapping[str, Any]) -> str:
    """Options as ``lr=0.001, views=8``. A long value is cut, and known by a digest."""

    def text(value: Any) -> str:
        whole = "+".join(map(str, value)) or "none" if isinstance(value, list) else str(value)
        return whole if len(whole) <= 60 else f"{whole[:40]}... {zlib.crc32(whole.encode()):08x}"

    return ", ".join(f"{option}={text(value)}" for option, value in options.items())


def inputs_of(runs: Iterable[Run]) -> Iterator[Path]:
    """The files that runs consist of or were made from, which no report may replace."""
    for run in runs:
        yield run.folder / MANIFEST
        yield from part_files(run.folder)
        if source := run.manifest["dataset"]["source"]:
            yield Path(source)
            folder = Path(source) if Path(source).is_dir() else Path(source).parent
            for path in run.records(columns=[]).path.unique():
                yield from (folder / path, folder / run.split / path)


def number(value: float, metric: str, signed: bool = False) -> str:
    """Percentages to one decimal, and Brier and NLL to three."""
    if pd.isna(value):
        return "–"
    digits = 3 if metric.endswith(("brier", "nll")) else 1
    return f"{value:{'+' if signed else ''}z.{digits}f}"


def with_interval(row: Any, column: str) -> str:
    """``value [low, high]`` from a row of :func:`summarise`; the value alone if it has none."""
    signed = column.startswith("delta_")
    value, low, high = (number(row[column + end], column, signed) for end in ("", "_low", "_high"))
    return value if pd.isna(row[f"{column}_low"]) else f"{value} [{low}, {high}]"


def hardware_of(runs: Iterable[Run]) -> list[str]:
    """The machines that computed the runs' rows, each once."""
    return list(
        dict.fromkeys(one["hardware"] for run in runs for one in run.manifest["environments"])
    )


def provenance(run: Run, n: int) -> str:
    """The model, data and hardware behind a run's figures."""
    manifest = run.manifest
    dataset, size = manifest["dataset"]["name"], manifest["dataset"]["size"]
    share = f"a subset, {n:,} of {size:,}" if n + len(manifest["skipped"]) < size else f"{n:,}"
    split = "" if run.split == "all" else f", {run.split} split"
    return (
        f"{dataset} ({share} images){split}, model {manifest['model']['label']}, "
        f"seed {manifest['seed']}, {manifest['precision']} on {'; '.join(hardware_of([run]))}"
    )


def options_text(run: Run, shown: Mapping[str, str] | None = None) -> list[str]:
    """Lines that name every option that is not its method's default.

    ``shown`` picks the methods, and says what to call each.
    """
    shown, entries = shown or {method: method for method in run.methods}, run.manifest["methods"]
    own = {m: departures(run, m) for m in shown if "imported" not in entries[m]}
    # Zero-shot reads so few options that it would leave none in common.
    tuned = [options for method, options in own.items() if not is_zero_shot(entries[method])]
    common = {
        option: value
        for option, value in (tuned[0] if len(tuned) > 1 else {}).items()
        if all(
            options.get(option) == value
            for options in (own.values() if option in ZERO_SHOT_READS else tuned)
        )
    }
    lines = [f"All methods: {spelled(common)}"] if common else []
    for method, options in own.items():
        if rest := {option: value for option, value in options.items() if option not in common}:
            lines.append(f"{shown[method]}: {spelled(rest)}")
    return lines
