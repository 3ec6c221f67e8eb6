"""Many runs as one table of methods by datasets, for a terminal, Markdown or LaTeX."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uctpt_core.data.dataset import SET_BY_THE_DATASET
from uctpt_core.errors import InputError, unknown
from uctpt_core.evaluation.manifest import nameless, same_behaviour, settings_of
from uctpt_core.evaluation.metrics import ALL_METRICS, BINS, measure
from uctpt_core.evaluation.records import Run, runs_in
from uctpt_core.report.lineup import Lineup
from uctpt_core.report.tables import HEADINGS, each_scores, hardware_of, options_text, spelled

AVERAGE = "Average"
LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, these two would belong to the line break before it.
    "*": "{*}",
    "]": "{]}",
    "±": r"$\pm$",
    "–": "--",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """What :func:`~uctpt_core.compare` returns. Printing it shows the table."""

    frame: pd.DataFrame
    """A row for each method, dataset and seed: ``n``, and a column for each metric."""
    metrics: tuple[str, ...]
    """The metrics in the table."""
    caption: str
    """The models, data, seeds and hardware behind it."""

    def table(self) -> pd.DataFrame:
        """Cells of ``mean ± sd`` over the seeds, with a row for each method and metric.

        The average weighs datasets alike. A seed enters it only if it has every dataset.
        Validation and training columns stay out of it when there are test columns.
        """
        datasets, rows = list(self.frame.dataset.unique()), {}
        tested = self.frame.dataset[self.frame.split.isin(("test", "all"))].unique()
        averaged = list(tested) or datasets
        for method, own in self.frame.groupby("method", sort=False):
            for metric in self.metrics:
                by_seed = own.pivot(index="seed", columns="dataset", values=metric)
                by_seed = by_seed.reindex(columns=datasets)
                cells = [_cell(by_seed[dataset], metric) for dataset in datasets]
                average = _cell(by_seed[averaged].mean(axis=1, skipna=False), metric)
                rows[method, HEADINGS[metric]] = [*cells, average] if len(averaged) > 1 else cells
        columns = [*datasets, AVERAGE] if len(averaged) > 1 else datasets
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows), columns)
        return table.rename_axis(["Method", "Metric"])

    def markdown(self) -> str:
        """The table and its caption. A name that looks like Markdown stays a name."""
        table = self._flat(_markdown_text)
        rule = ["---", "---", *["---:"] * (table.shape[1] - 2)]
        lines = [f"| {' | '.join(cells)} |" for cells in (table.columns, rule, *table.to_numpy())]
        return "\n".join([*lines, "", _markdown_text(self.caption)])

    def latex(self) -> str:
        """A ``table`` environment, which needs the booktabs package. Names are escaped."""
        table = self._flat(_latex_text)
        columns = "ll" + "r" * (table.shape[1] - 2)
        body = table.style.hide(axis="index").to_latex(column_format=columns, hrules=True)
        caption = _latex_text(self.caption)
        return f"\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n{body}\\end{{table}}"

    def __repr__(self) -> str:
        return f"{self.table().to_string()}\n\n{self.caption}"

    def _flat(self, escape: Callable[[str], str]) -> pd.DataFrame:
        """The table with its row names as columns, and each method named once."""
        table = self.table().reset_index(allow_duplicates=True)
        table.iloc[table.index % len(self.metrics) > 0, 0] = ""
        return table.map(escape).rename(columns=escape)


def compare(
    runs: Any, metrics: Sequence[str] = ("accuracy", "ece"), bins: int = BINS
) -> Comparison:
    """One table of methods by datasets, with an average, and mean ± sd over the seeds.

    A column's methods are compared on the images that all of them have.
    Runs that differ in anything but the seed get rows or columns of their own, named by what
    differs.

    Args:
        runs: A run, a list of them, or a folder that holds them.
        metrics: Any of those of :func:`summarise`.
        bins: How many bins the calibration errors use.
    """
    runs, metrics = runs_in(runs), (metrics,) if isinstance(metrics, str) else tuple(metrics)
    for metric in metrics or [""]:
        if metric not in ALL_METRICS:
            raise unknown("metric", metric, ALL_METRICS)
    rows, lined_up = [], Lineup(runs)
    for run, column, paths in zip(runs, lined_up.columns, lined_up.paths, strict=True):
        for method, scores in each_scores(run, bins):
            if len(scores := scores.on(paths)):
                row = {"dataset": column, "run": run, "key": method, "seed": run.manifest["seed"]}
                row |= {"split": run.split, "n": len(scores), "images": hash(frozenset(paths))}
                rows.append(row | {metric: measure(scores, metric) for metric in metrics})
    if not rows:
        raise InputError("These runs have no labelled image that all of their methods share.")
    frame = pd.DataFrame(rows)
    frame.insert(0, "method", _row_names(frame))
    frame = frame.drop_duplicates(["method", "dataset", "seed", "images", *metrics])
    # What still collides, such as one run made twice with other results, is named by its folder.
    twins = frame.duplicated(["method", "dataset", "seed"], keep=False)
    frame.loc[twins, "method"] += [f" in {run.folder}" for run in frame.run[twins]]
    caption = _caption(frame, runs, bins)
    return Comparison(frame.drop(columns=["run", "key", "images"]), metrics, caption)


def _row_names(frame: pd.DataFrame) -> pd.Series:
    """Each method's name, with whatever differs between the runs that have it."""
    names = pd.Series("", frame.index, dtype=object)
    several_models = len({run.manifest["model"]["label"] for run in frame.run}) > 1
    for key, own in frame.groupby("key"):
        facts = pd.DataFrame([_facts(run, key, list(own.run)) for run in own.run], own.index)
        if facts.model.nunique() == facts.weights.nunique():  # The name tells them apart.
            facts = facts.drop(columns="weights")
        differing = []
        for name, values in facts.items():
            # One λ for ImageNet-A and another for Pets is one method under the papers' protocol.
            groups = own.dataset if name in SET_BY_THE_DATASET else own.key
            if values.map(repr).groupby(groups).nunique().max() > 1 or (
                name == "model" and several_models
            ):
                differing.append(name)
        for index, run in own.run.items():
            options = spelled(facts.loc[index, differing].to_dict())
            names[index] = f"{run.label(key)} ({options})" if options else run.label(key)
    return names


def _facts(run: Run, method: str, among: list[Run]) -> dict[str, Any]:
    manifest = run.manifest
    facts = {"model": manifest["model"]["label"], "precision": manifest["precision"]}
    facts["weights"] = manifest["model"]["fingerprint"][:8]
    entry, entries = manifest["methods"][method], [one.manifest["methods"][method] for one in among]
    # Functions that compute the same are one, under the first's name; an edit is a new version.
    firsts = [next(at for at, e in enumerate(entries) if same_behaviour(one, e)) for one in entries]
    first, settings = firsts[entries.index(entry)], settings_of(entry)
    facts["version"] = sorted(set(firsts)).index(first) + 1
    if entry.get("behaviour") and entries[first].get("behaviour"):
        names = settings_of(entries[first])
        settings |= {k: names[k] for k in settings if nameless(names[k]) == nameless(settings[k])}
    if entry["checkpoint_sha256"]:  # Two files may have one name.
        settings["checkpoint"] = (
            f"{Path(settings['checkpoint']).name} {entry['checkpoint_sha256'][:8]}"
        )
    return facts | settings


def _cell(values: pd.Series, metric: str) -> str:
    values, digits = values.dropna(), 3 if metric in ("nll", "brier") else 2
    if values.empty:
        return "–"
    mean = f"{values.mean():z.{digits}f}"
    return f"{mean} ± {values.std():.{digits}f}" if len(values) > 1 else mean


def _caption(frame: pd.DataFrame, runs: list[Run], bins: int) -> str:
    def span(numbers: pd.Series) -> str:
        low, high = numbers.min(), numbers.max()
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    sets = []
    for name, own in frame.groupby("dataset", sort=False):
        first = own.run.iloc[0].manifest
        kind = "test images" if own.run.iloc[0].split == "test" else "images"
        size = first["dataset"]["size"]
        is_subset = own.n.min() + len(first["skipped"]) < size
        sets.append(f"{name}, {span(own.n)}{f' of {size:,}' if is_subset else ''} {kind}")
    models = " and ".join(dict.fromkeys(run.manifest["model"]["label"] for run in runs))
    precisions = " and ".join(dict.fromkeys(run.manifest["precision"] for run in runs))
    seeds = frame.groupby(["method", "dataset"]).seed.nunique()
    over = f"Mean ± sd over {span(seeds)} seeds." if seeds.max() > 1 else "One seed."
    if frame.groupby("dataset").images.nunique().max() > 1:
        over += " The runs differ in their images too, so this is more than the methods' spread."
    return (
        f"Model {models} in {precisions} on {'; '.join(sets)}. {over} {_departures(frame)}Percent, "
        f"except Brier and NLL, with {bins} bins. Hardware: {'; '.join(hardware_of(runs))}."
    )


def _departures(frame: pd.DataFrame) -> str:
    """A sentence for each setting that is not its method's default, with where it holds."""
    where: dict[str, set[str]] = {}
    for _, own in frame.groupby(frame.run.map(id), sort=False):
        for line in options_text(own.run.iloc[0], dict(zip(own.key, own.method, strict=True))):
            where.setdefault(line, set()).update(own.dataset)
    return "".join(
        f"{line}. " if sets == set(frame.dataset) else f"{line} on {', '.join(sorted(sets))}. "
        for line, sets in where.items()
    )


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$#!])", r"\\\1", " ".join(text.split()))
