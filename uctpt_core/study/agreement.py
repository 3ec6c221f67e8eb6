"""Our figures beside those that a paper publishes for the same model, method and dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from uctpt_core.report.results import Results
from uctpt_core.report.tables import HEADINGS
from uctpt_core.study.findings import MEASURES, joined
from uctpt_core.study.published import published

# For each model, the table that has it by dataset, and what to call that table.
TABLES = {
    "ViT-B-16": ("uc-tpt-table-01", "UC-TPT's Table 1"),
    "siglip": ("cots-table-12", "CoTS's Table 12"),
}


def model_name(results: Results) -> str:
    """The name under which the results' model was loaded."""
    return str(results.runs[0].manifest["model"]["name"])


@dataclass
class PublishedFigures:
    """A model's table, read from ``folder``. With ``against``, figures are differences from it."""

    model: str
    folder: Path
    against: str | None = None
    metrics: tuple[str, ...] = ("accuracy", "ece")  # to compare; or "confidence", as implied

    @cached_property
    def _values(self) -> dict[tuple[str, str, str], float]:
        cells = published(TABLES[self.model][0], self.folder)
        return cells.set_index(["method", "dataset", "metric"]).value.to_dict()

    def of_this_model(self, found: Sequence[Results]) -> list[Results]:
        """Those of an experiment's results that the table can be held against."""
        return [results for results in found if model_name(results) == self.model]

    def figure(self, method: str, dataset: str, metric: str) -> float | None:
        """The published figure, or None if the table lacks it."""
        value = self._values.get((method, dataset, metric))
        baseline = self._values.get((self.against, dataset, metric)) if self.against else 0.0
        return None if value is None or baseline is None else value - baseline

    def implied(self, method: str, dataset: str, metric: str) -> float | None:
        """:meth:`figure`; or for the confidence, the accuracy plus the ECE.

        The two are equal where every bin is overconfident. If one is not, the confidence is lower.
        """
        if metric != "confidence":
            return self.figure(method, dataset, metric)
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

    def within(self, results: Results) -> dict[str, bool]:
        """For each published figure that we measured too, whether our interval holds it."""
        found = {}
        for label, (one, method, dataset) in self._rows(results).items():
            for metric in self.metrics:
                if (theirs := self.implied(method, dataset, metric)) is not None:
                    ours = one.interval(method, metric, self.against)
                    name = MEASURES.get(metric, metric)
                    found[f"the {name} of `{label}`"] = bool(ours.low <= theirs <= ours.high)
        return found

    def agreement(self, results: Results) -> str:
        """A sentence that counts the published figures within our intervals, and names the rest."""
        within = self.within(results)
        outside = [name for name, is_within in within.items() if not is_within]
        source = "published or implied" if "confidence" in self.metrics else "published"
        what = f"{source} differences from {self.against}" if self.against else f"{source} figures"
        if not outside:
            return f"All {len(within)} {what} lie within our intervals."
        return (
            f"Of the {len(within)} {what}, {len(within) - len(outside)} lie within our "
            f"intervals. Outside them: {joined(outside)}."
        )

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
