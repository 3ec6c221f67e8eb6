"""Our figures beside those that a paper publishes for the same model, method and dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from uctpt_book.published import printed_name, published
from uctpt_book.results import Results
from uctpt_core.report.tables import HEADINGS

# For each model, the table that has it by dataset.
TABLES = {"ViT-B-16": "uc-tpt-table-01", "RN50": "uc-tpt-table-10", "siglip": "cots-table-12"}


def on_printed_sets(results: Results, cells: pd.DataFrame) -> Results:
    """The same rows on the datasets that a published table has too; on all if they share none."""
    printed, runs = set(cells.dataset), zip(results.columns, results.runs, strict=True)
    shared = [run for column, run in runs if printed_name(column) in printed]
    return replace(results, runs=shared) if shared else results


@dataclass
class PublishedFigures:
    """A model's table, read from ``folder``. With ``against``, figures are differences from it."""

    model: str
    folder: Path
    against: str | None = None
    metrics: tuple[str, ...] = ("accuracy", "ece")  # to compare; or "confidence", as implied

    @cached_property
    def _values(self) -> dict[tuple[str, str, str], float]:
        cells = published(TABLES[self.model], self.folder)
        return cells.set_index(["method", "dataset", "metric"]).value.to_dict()

    def of_this_model(self, found: Sequence[Results]) -> list[Results]:
        """Those of an experiment's results that the table can be held against."""
        return [results for results in found if results.model_name == self.model]

    def figure(self, method: str, dataset: str, metric: str) -> float | None:
        """The published figure, or None if the table lacks it."""
        dataset = printed_name(dataset)
        value = self._values.get((method, dataset, metric))
        baseline = self._values.get((self.against, dataset, metric)) if self.against else 0.0
        return None if value is None or baseline is None else value - baseline

    def mean(self, method: str, results: Results, metric: str) -> float:
        """The published figure as a mean over the datasets of ``results``; NaN if it lacks one."""
        figures = [self.figure(method, dataset, metric) for dataset in results.each()]
        return float(pd.Series(figures, dtype=float).mean(skipna=False))

    def implied(self, method: str, dataset: str, metric: str) -> float | None:
        """:meth:`figure`; or for the confidence, the accuracy plus the ECE.

        The two are equal where every bin is overconfident. If one is not, the confidence is lower.
        """
        if metric != "confidence":
            return self.figure(method, dataset, metric)
        if method == "r-tpt":  # Its published accuracy is probably the untuned one.
            return None
        accuracy, ece = (self.figure(method, dataset, name) for name in ("accuracy", "ece"))
        return None if accuracy is None or ece is None else accuracy + ece

    def beside(self, results: Results) -> pd.DataFrame:
        """The published figures and ours, for each dataset and method."""
        rows: dict[str, dict[str, float | str | None]] = {}
        for label, (one, method, dataset) in self._rows(results).items():
            rows[label] = {}
            for metric in self.metrics:
                heading = f"Δ {HEADINGS[metric]}" if self.against else HEADINGS[metric]
                theirs = "implied" if metric == "confidence" else "published"
                rows[label][f"{heading}, {theirs}"] = self.implied(method, dataset, metric)
                rows[label][f"{heading}, ours"] = one.text(method, metric, self.against)
        return pd.DataFrame(rows).T.infer_objects()

    def within(self, results: Results) -> dict[tuple[str, str], bool]:
        """For each row and metric with a published figure, whether our interval holds it."""
        found = {}
        for label, (one, method, dataset) in self._rows(results).items():
            for metric in self.metrics:
                if (theirs := self.implied(method, dataset, metric)) is not None:
                    ours = one.interval(method, metric, self.against)
                    # Rounded, so that the order of a sum cannot decide a figure at an end.
                    low, high = round(ours.low, 9), round(ours.high, 9)
                    found[label, metric] = bool(low <= theirs <= high)
        return found

    def _rows(self, results: Results) -> dict[str, tuple[Results, str, str]]:
        """Each dataset's results with each method, under a label that says whichever varies."""
        sets, rows = results.each(), {}
        for dataset, one in sets.items():
            for method in [row for row in results.rows if row != self.against]:
                if len(sets) == 1:
                    label = method
                elif len(results.rows) == 1:
                    label = dataset
                else:
                    label = f"{method}, {dataset}"
                rows[label] = one, method, dataset
        return rows
