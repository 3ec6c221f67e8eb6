"""``uctpt_core.study.book``, whose getters first recorded whatever was missing."""

from collections.abc import Sequence

import pandas as pd

import uctpt_book.study
from uctpt_book.compat.claims import CLAIMS, Claim, verdict
from uctpt_book.compat.results import Results
from uctpt_book.recording import COST
from uctpt_book.study import INTERVALS, fold_of
from uctpt_core.report.tables import ORACLE

__all__ = ["GAP", "INTERVALS", "Study", "fold_of", "resolved"]
GAP = "The gap is confidence minus accuracy."


class Study(uctpt_book.study.Study):
    """Under a GPU profile, a getter records unless ``record`` is off. Every model counts."""

    def __init__(self, profile: str = "cpu", cpu_model: str = "small") -> None:
        super().__init__(profile, cpu_model)

    def results(self, name: str, record: bool = True) -> list[Results]:
        if record:
            self.record(name)
        else:
            self.recorded.discard(name)
        return super().results(name)

    def on_clip(self, name: str) -> list[Results]:
        return self.results(name)

    def claims(self, item: str, record: bool = True) -> None:
        for claim in CLAIMS:
            if record and claim.item == item:
                self.record(claim.experiment)
        super().claims(item)

    def verdict(self, claim: Claim, results: Results) -> str:
        if claim.printed is None:
            return verdict(claim, results)
        printed, _ = claim.printed.difference(self.published_folder, claim.metric)
        return verdict(claim, results, printed)

    def benchmark(self, name: str) -> list[Results]:
        found = self.results(name)
        for results in found:
            results.add_oracle()
            self.beside_zero_shot(results)
            results.rows[ORACLE] = ORACLE  # Callers remove this row, whether or not it was shown.
        return found

    def evidence(self, claim: Claim, record: bool = False) -> list[Results]:
        return list(filter(None, map(claim.evidence, self.results(claim.experiment, record))))

    def costs(self, record: bool = True) -> list[pd.DataFrame]:
        if record:
            self.record(COST)
        return super().costs()


def resolved(results: Results, rows: Sequence[str], metric: str, against: str) -> str:
    """A sentence that sorts ``rows`` by :meth:`Results.direction`."""
    words = {
        "lower": "lower for",
        "higher": "higher for",
        "negligible": "all but unchanged for",
        "unresolved": "within the noise for",
    }
    parts = []
    for direction, phrase in words.items():
        if names := [row for row in rows if results.direction(row, metric, against) == direction]:
            parts.append(f"{phrase} {', '.join(f'`{name}`' for name in names)}")
    name = metric if metric in ("accuracy", "confidence") else metric.upper()
    return f"On {results.model_label}, against `{against}`, {name} is {'; '.join(parts)}."
