"""Many runs as one table of methods by datasets, and as one figure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from uctpt_core.errors import InputError, unknown
from uctpt_core.evaluation.metrics import ALL_METRICS, BINS, measure
from uctpt_core.evaluation.records import runs_in
from uctpt_core.report.lineup import Lineup
from uctpt_core.report.naming import Choice, caption_of, chosen_names, row_names
from uctpt_core.report.tables import HEADINGS, each_scores
from uctpt_core.report.typesetting import Cell, Rows, as_text, latex_table, markdown_table, renamed

AVERAGE = "Average"
# Which way is better. Neither is, for the confidence and the gap.
ARROWS = dict.fromkeys(ALL_METRICS, "↓") | {
    "accuracy": "↑",
    "auroc": "↑",
    "confidence": "",
    "gap": "",
}
MARKS = "The best is in bold, and the second best underlined."


@dataclass(frozen=True, repr=False)
class Comparison:
    """What :func:`~uctpt_core.compare` returns. Printing it shows the table."""

    frame: pd.DataFrame
    """A row for each method, dataset and seed: ``n``, a column for each metric, and ``memory``."""
    metrics: tuple[str, ...]
    """The metrics in the table."""
    caption: str
    """The models, data, seeds, settings and hardware behind it."""
    _names: Mapping[str, str] = field(default_factory=dict)  # of the rows, for a paper
    _titles: Mapping[str, str] = field(default_factory=dict)  # of the columns

    def table(self) -> pd.DataFrame:
        """Cells of ``mean ± sd`` over the seeds, with a row for each method and metric.

        The average weighs datasets alike. A seed enters it only if it has every dataset.
        Validation and training columns stay out of it when there are test columns.
        """
        rows = {
            (method, HEADINGS[metric]): self._by_seed(method, metric).apply(_cell, args=(metric,))
            for method in self.frame.method.unique()
            for metric in self.metrics
        }
        return pd.DataFrame(rows).T.rename_axis(index=["Method", "Metric"], columns=None)

    def markdown(self) -> str:
        """The table and its caption. A name that looks like Markdown stays a name."""
        return markdown_table(*self._typeset())

    def latex(self, label: str = "tab:results") -> str:
        """A ``table`` environment, which needs the booktabs package. Names are escaped."""
        if not re.fullmatch(r"[\w:.-]+", label, re.ASCII):
            raise InputError(f"A label is made of letters, digits and : . - _; got {label!r}.")
        return latex_table(*self._typeset(), label)

    def figure(self, footer: bool = True) -> Any:
        """A matplotlib figure of accuracy against ECE, averaged, with the spread over the seeds."""
        from uctpt_core.report.drawing import average_figure  # matplotlib is slow to import.

        points = {}
        for method in self.frame.method.unique():
            accuracy, ece = (self._averaged(method, metric) for metric in ("accuracy", "ece"))
            points[method] = [accuracy.mean(), ece.mean(), accuracy.std(), ece.std()]
        table = pd.DataFrame(points, ["accuracy", "ece", "accuracy_sd", "ece_sd"]).T
        return average_figure(table, self._names, self.caption if footer else "")

    def __repr__(self) -> str:
        return f"{self.table().to_string()}\n\n{self.caption}"

    def _by_seed(self, method: str, metric: str) -> pd.DataFrame:
        """A row for each seed, and a column for each dataset and for any average."""
        own = self.frame[self.frame.method == method]
        by_seed = own.pivot(index="seed", columns="dataset", values=metric)
        by_seed = by_seed.reindex(columns=self.frame.dataset.unique())
        if len(datasets := self._in_the_average()) > 1:
            average = by_seed[datasets].mean(axis=1, skipna=False)
            by_seed.insert(by_seed.shape[1], AVERAGE, average, allow_duplicates=True)
        return by_seed

    def _in_the_average(self) -> list[str]:
        tested = self.frame[self.frame.split.isin(("test", "all"))]
        return list((tested if len(tested) else self.frame).dataset.unique())

    def _averaged(self, method: str, metric: str) -> pd.Series:
        return self._by_seed(method, metric)[self._in_the_average()].mean(axis=1, skipna=False)

    def _typeset(self) -> tuple[list[str], list[Rows], str]:
        """The header, the rows and the caption. Methods with memory rank among themselves."""
        table, groups = self.table(), []
        means = table.map(lambda cell: float(cell.split()[0].replace("–", "nan")))
        for _, group in self.frame.groupby("memory"):
            methods, rows = list(group.method.unique()), []
            for method, metric in ((m, metric) for m in methods for metric in self.metrics):
                heading, arrow = HEADINGS[metric], ARROWS[metric]
                rivals = means.xs(heading, level="Metric").loc[methods]
                ranks = rivals.rank(method="dense", ascending=arrow == "↓").loc[method]
                # Of two methods, the second best is merely the worse.
                ranks = ranks.where((ranks <= 2) & (ranks < rivals.count()) & bool(arrow), 0)
                name = self._names.get(method, method) if metric == self.metrics[0] else ""
                cells = map(Cell, table.loc[method, heading], map(int, ranks))
                rows.append([Cell(name), Cell(f"{heading} {arrow}"), *cells])
            groups.append(rows)
        header = ["Method", "Metric", *(self._titles.get(name, name) for name in table.columns)]
        return header, groups, f"{self.caption} {MARKS}"


def compare(
    runs: Any,
    metrics: Sequence[str] = ("accuracy", "ece"),
    bins: int = BINS,
    methods: Choice = None,
) -> Comparison:
    """One table of methods by datasets, with an average, and mean ± sd over the seeds.

    A column's methods are compared on the images that all of them have, within each subset seed.
    Runs that differ in anything but the seed get rows or columns of their own, named by what
    differs. Methods that see other test images stand apart, at the end.

    Args:
        runs: A run, a list of them, or a folder that holds them.
        metrics: Any of those of :func:`summarise`.
        bins: How many bins the calibration errors use.
        methods: The rows to show, in order; or a dictionary of them and the names to print.
            A name is text, unless it is a :class:`Latex`.
    """
    runs, metrics = runs_in(runs), (metrics,) if isinstance(metrics, str) else tuple(metrics)
    for metric in metrics or [""]:
        if metric not in ALL_METRICS:
            raise unknown("metric", metric, ALL_METRICS)
    chosen, measured = (
        chosen_names(runs, methods),
        list(dict.fromkeys([*metrics, "accuracy", "ece"])),
    )
    rows, lined_up = [], Lineup(runs, chosen=chosen)
    for run, column, paths in zip(runs, lined_up.columns, lined_up.paths, strict=True):
        for key, scores in each_scores(run, bins, [m for m in run.methods if m in chosen]):
            if len(scores := scores.on(paths)):
                row = {"dataset": column, "run": run, "key": key, "seed": run.manifest["seed"]}
                row |= {"split": run.split, "n": len(scores), "images": hash(frozenset(paths))}
                row |= {metric: measure(scores, metric) for metric in measured}
                rows.append(row | {"memory": run.has_memory(key)})
    if not rows:
        raise InputError("These runs have no labelled image that all of their methods share.")
    frame = pd.DataFrame(rows)
    frame.insert(0, "method", row_names(frame))
    frame = frame.drop_duplicates(["method", "dataset", "seed", "images", *measured])
    # What still collides, such as one run made twice with other results, is named by its folder.
    twins = frame.duplicated(["method", "dataset", "seed"], keep=False)
    frame.loc[twins, "method"] += [f" in {run.folder}" for run in frame.run[twins]]
    frame["place"] = frame.key.map(list(chosen).index) if methods else 0
    frame = frame.sort_values(["memory", "place"], kind="stable", ignore_index=True)
    names = {
        row: renamed(row, key, chosen[key])
        for row, key in zip(frame.method, frame.key, strict=True)
    }
    in_words = frame.assign(
        method=[as_text(row, names[row]) for row in frame.method],
        dataset=frame.dataset.map(lined_up.titles),
    )
    frame = frame.drop(columns=["run", "key", "images", "place"])
    return Comparison(frame, metrics, caption_of(in_words, bins), names, lined_up.titles)


def _cell(values: pd.Series, metric: str) -> str:
    values, digits = values.dropna(), 3 if metric in ("nll", "brier") else 2
    if values.empty:
        return "–"
    mean = f"{values.mean():z.{digits}f}"
    return f"{mean} ± {values.std():.{digits}f}" if len(values) > 1 else mean
