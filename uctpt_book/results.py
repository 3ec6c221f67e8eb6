"""One experiment's runs on one model, compared row by row and averaged over datasets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from uctpt_book.experiments import CONFIDENT
from uctpt_book.means import average
from uctpt_book.names import joined, processors, written
from uctpt_book.reproduction import is_on_libjpeg_9
from uctpt_core.errors import InputError
from uctpt_core.evaluation.intervals import Estimate, estimate
from uctpt_core.evaluation.metrics import Scores, ece_floor
from uctpt_core.evaluation.oracle import temperature_oracle, why_no_oracle
from uctpt_core.evaluation.records import SCHEMA, Run
from uctpt_core.report.lineup import Lineup
from uctpt_core.report.tables import HEADINGS, ORACLE, PAIRED, with_interval


@dataclass
class Results(Lineup):
    """``rows`` maps a table's labels to the methods' names in the records."""

    rows: dict[str, str]
    _read: dict[tuple[Any, ...], Any] = field(default_factory=dict, repr=False)  # from the files

    def compared(self, stored: set[str]) -> set[str]:
        """Every row, whether or not a run has it."""
        return set(self.rows.values()) - {ORACLE}

    @property
    def model_name(self) -> str:
        """The name under which the model is loaded, such as ``ViT-B-16``."""
        return self.runs[0].manifest["model"]["name"]

    @property
    def model_label(self) -> str:
        """The model's name with any warning, such as ``ViT-B-16:random (random weights)``."""
        return self.runs[0].manifest["model"]["label"]

    @property
    def model_title(self) -> str:
        """How a caption names the model, such as ``CLIP ViT-B/16``."""
        return written(self.model_label)

    @property
    def images(self) -> int:
        """How many images are compared. Seeds of one dataset share theirs."""
        return sum(map(len, dict(zip(self.columns, self.paths, strict=True)).values()))

    @property
    def is_complete(self) -> bool:
        """Whether every run has its whole test set."""
        runs = zip(self.runs, self.paths, strict=True)
        return all(len(paths) >= run.manifest["dataset"]["size"] for run, paths in runs)

    @property
    def source(self) -> str:
        """The model, data, sample sizes and hardware, for a caption."""
        sets = []
        for run, column, paths in zip(self.runs, self.columns, self.paths, strict=True):
            size = run.manifest["dataset"]["size"]
            count = f"{len(paths):,} of {size:,}" if len(paths) < size else f"{size:,}"
            if _has_training_images(run):
                count = f"{len(paths):,} training"
            decoder = ", decoded by libjpeg 9" if is_on_libjpeg_9(run.folder) else ""
            sets.append(f"{self.titles[column]} ({count} images{decoder})")
        data, hardware = ", ".join(dict.fromkeys(sets)), processors(self.runs)
        precisions = list(dict.fromkeys(run.manifest["precision"] for run in self.runs))
        rounded = "" if precisions == ["float32"] else f" in {joined(precisions)}"
        rounded = rounded.replace("mixed", "mixed precision")
        return f"Measured: {self.model_title}{rounded} on {data}; {hardware}."

    def each(self) -> dict[str, "Results"]:
        """The same rows for each dataset alone, with all of its runs."""
        named = list(zip(self.columns, self.runs, strict=True))
        return {
            column: replace(self, runs=[run for own, run in named if own == column])
            for column in dict.fromkeys(self.columns)
        }

    def on_complete_sets(self) -> "Results | None":
        """The same rows on the datasets of which they have every image; None if there are none."""
        runs = [run for one in self.each().values() if one.is_complete for run in one.runs]
        return replace(self, runs=runs) if runs else None

    def add_oracle(self) -> str | None:
        """Add the temperature oracle as a row; or say why it cannot be fitted."""
        for column, scores in zip(self.columns, self.scores("zero-shot"), strict=True):
            if reason := why_no_oracle(scores):
                return f"on {column} {reason}"
        self.rows[ORACLE] = ORACLE
        return None

    def label(self, row: str) -> str:
        """A row's label, with what a reader must know about it."""
        if self.rows[row] == ORACLE:
            return "temperature oracle (uses labels)"
        mapper = self.runs[0].manifest["methods"][self.rows[row]]["random_mapper"]
        return f"{row} (random mapper)" if mapper else row

    def scores(self, row: str) -> list[Scores]:
        """A row's logits and labels in each run. ``row`` may also be a name in the records."""
        method, found = self.rows.get(row, row), []
        for run, paths in zip(self.runs, self.paths, strict=True):
            if not paths:
                raise InputError(f"{run.folder} has no image that every row and run has.")
            key = run.folder, method, frozenset(paths)
            if key not in self._read:
                self._read[key] = scores_of(run, method, paths)
            found.append(self._read[key])
        return found

    def frame(self, row: str) -> pd.DataFrame:
        """A row's records from all runs, with ``confidence`` and ``correct`` added."""
        frames, columns = [], [name for name in SCHEMA.names[2:] if name != "logits"]
        for run, paths, scores in zip(self.runs, self.paths, self.scores(row), strict=True):
            records = run.records(self.rows.get(row, row), columns, paths)
            frames.append(records.assign(confidence=scores.confidence, correct=scores.correct))
        return pd.concat(frames, ignore_index=True)

    def interval(self, row: str, metric: str, against: str | None = None) -> Estimate:
        """A metric's mean over the datasets, each of which is first averaged over its runs."""
        theirs = self.scores(against) if against else [None] * len(self.runs)
        by_dataset: dict[str, list[Estimate]] = {}
        for column, ours, minus in zip(self.columns, self.scores(row), theirs, strict=True):
            by_dataset.setdefault(column, []).append(estimate(ours, metric, minus))
        return average([average(runs, independent=False) for runs in by_dataset.values()])

    def estimate(self, row: str, metric: str, against: str | None = None) -> dict[str, float]:
        """A metric's mean over the datasets, and its 95% interval, keyed as in ``summarise``."""
        return self.interval(row, metric, against).named(f"delta_{metric}" if against else metric)

    def text(self, row: str, metric: str, against: str | None = None) -> str:
        """``value [low, high]``, of the paired difference if ``against`` is given."""
        found = self.estimate(row, metric, against)
        return with_interval(found, next(iter(found)))

    def direction(self, row: str, metric: str, against: str) -> str:
        """Where the paired interval lies: ``lower`` or ``higher`` than 0, or ``unresolved``.

        One that lies wholly within 0.1 points of 0 (0.002 for NLL and Brier) is ``negligible``.
        """
        _, low, high = self.estimate(row, metric, against).values()
        if max(-low, high) < (0.002 if metric in ("nll", "brier") else 0.1):
            return "negligible"
        return "lower" if high < 0 else "higher" if low > 0 else "unresolved"

    def table(self, metrics: Sequence[str] = PAIRED, against: str | None = None) -> pd.DataFrame:
        """Every row's metrics, or its paired differences from the row ``against``."""
        same = self.rows.get(against or "", against)
        rows = [row for row, method in self.rows.items() if method != same]
        mark = "Δ " if against else ""
        cells = {mark + HEADINGS[m]: [self.text(row, m, against) for row in rows] for m in metrics}
        return pd.DataFrame(cells, index=rows).rename(index=self.label)

    def by_dataset(self, metric: str) -> pd.DataFrame:
        """One metric, with a column for each dataset."""
        return pd.DataFrame(
            {name: one.table([metric]).iloc[:, 0] for name, one in self.each().items()}
        )

    def floor(self, row: str) -> float:
        """The mean over datasets of the ECE that perfect calibration would show."""
        return float(np.mean([ece_floor(scores.confidence) for scores in self.scores(row)]))

    def same_signs(self, row: str, against: str) -> np.ndarray:
        """For each image, the percentage of coordinates that both first steps move the same way.

        NaN if either takes no step or the prompts differ in length.
        """
        ours, theirs = (self.frame(name).signs for name in (row, against))
        if ours.isna().any() or theirs.isna().any() or len(ours[0]) != len(theirs[0]):
            return np.full(len(ours), np.nan)
        a, b = (np.frombuffer(b"".join(signs), np.uint8) for signs in (ours, theirs))
        return 100 * (1 - np.unpackbits(a ^ b).reshape(len(ours), -1).mean(1))

    def confident_errors(self, row: str) -> pd.DataFrame:
        """Table 6: what the step does to each error whose confidence was above ``CONFIDENT``."""
        frame = self.frame(row)
        was_wrong = frame.prediction_before != frame.label
        errors = frame[was_wrong & (frame.confidence_before > CONFIDENT)]
        return pd.DataFrame(
            {
                "confidence before": errors.confidence_before,
                "confidence after": errors.confidence,
                "mean gate": errors.mean_gate,
                "share sharpened": errors.confidence > errors.confidence_before,
            }
        )


def _has_training_images(run: Run) -> bool:
    """In the records that come with the book, Pets' training images stand in for its test set."""
    is_stored = run.folder.parent.parent.match("measured/cpu")
    return is_stored and run.manifest["dataset"]["name"] == "pets"


def scores_of(run: Run, method: str, paths: Any = None) -> Scores:
    """As :meth:`Run.scores`, which also knows the temperature oracle."""
    if method == ORACLE:
        return temperature_oracle(run.scores("zero-shot", paths))
    return run.scores(method, paths)
