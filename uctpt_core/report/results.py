"""One experiment's runs on one model, compared row by row and averaged over datasets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from uctpt_core.evaluation.metrics import Scores, ece_floor, interval, measure, resampled
from uctpt_core.evaluation.records import Run
from uctpt_core.report.tables import HEADINGS, ORACLE, PAIRED, scores_of, with_interval


@dataclass
class Results:
    """``rows`` maps a table's labels to the methods' names in the records."""

    runs: list[Run]
    rows: dict[str, str]
    _draws: dict[tuple[str, str, str], np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def model(self) -> str:
        """The model's label."""
        return self.runs[0].manifest["model"]["label"]

    @cached_property
    def paths(self) -> list[set[str]]:
        """For each run, the images that every row has, in every run on that dataset."""
        wanted = set(self.rows.values()) - {ORACLE}
        indices = [run.records(columns=[]) for run in self.runs]
        counts = [index[index.method.isin(wanted)].path.value_counts() for index in indices]
        names = [run.manifest["dataset"]["name"] for run in self.runs]
        common: dict[str, set[str]] = {}
        for name, count in zip(names, counts, strict=True):
            whole = set(count.index[count == len(wanted)])
            common[name] = common.get(name, whole) & whole
        return [common[name] for name in names]

    @property
    def source(self) -> str:
        """The model, data, sample sizes and hardware, for a caption."""
        sets = []
        for run, paths in zip(self.runs, self.paths, strict=True):
            name, size = (run.manifest["dataset"][key] for key in ("name", "size"))
            sets.append(f"{name} ({len(paths):,}{f' of {size:,}' * (len(paths) < size)} images)")
        machines = {
            one["hardware"].split(",")[0] for r in self.runs for one in r.manifest["environments"]
        }
        data = ", ".join(dict.fromkeys(sets))
        hardware = " and ".join(sorted(machines)).replace("(R)", "")
        return f"Measured: {self.model} on {data}; {hardware}."

    def each(self) -> dict[str, "Results"]:
        """The same rows for each run alone, by its dataset."""
        return {run.manifest["dataset"]["name"]: replace(self, runs=[run]) for run in self.runs}

    def label(self, row: str) -> str:
        """A row's label, with what a reader must know about it."""
        if self.rows[row] == ORACLE:
            return "temperature oracle (uses labels)"
        mapper = self.runs[0].manifest["methods"][self.rows[row]]["random_mapper"]
        return f"{row} (random mapper)" if mapper else row

    def scores(self, row: str) -> list[Scores]:
        """A row's logits and labels in each run. ``row`` may also be a name in the records."""
        method = self.rows.get(row, row)
        return [
            scores_of(run, method, paths) for run, paths in zip(self.runs, self.paths, strict=True)
        ]

    def frame(self, row: str) -> pd.DataFrame:
        """A row's records from all runs, with ``confidence`` and ``correct`` added."""
        frames = []
        for run, paths, scores in zip(self.runs, self.paths, self.scores(row), strict=True):
            records = run.records(self.rows.get(row, row)).drop(columns="logits")
            frames.append(
                records[records.path.isin(paths)].assign(
                    confidence=scores.confidence, correct=scores.correct
                )
            )
        return pd.concat(frames, ignore_index=True)

    def estimate(self, row: str, metric: str, against: str | None = None) -> dict[str, float]:
        """A metric's mean over the datasets and its interval, keyed as in ``summarise``."""
        values, name = self._resampled(row, metric), metric
        if against is not None:
            values, name = values - self._resampled(against, metric), f"delta_{metric}"
        low, high = interval(values[1:])
        return {name: values[0], f"{name}_low": low, f"{name}_high": high}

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
        """Table 6: what the step does to each error whose confidence was above 0.8."""
        errors = self.frame(row).query("prediction_before != label and confidence_before > 0.8")
        return pd.DataFrame(
            {
                "confidence before": errors.confidence_before,
                "confidence after": errors.confidence,
                "mean gate": errors.mean_gate,
                "share sharpened": errors.confidence > errors.confidence_before,
            }
        )

    def _resampled(self, row: str, metric: str) -> np.ndarray:
        """The value, then its bootstrap values. Each dataset is resampled on its own."""
        method = self.rows.get(row, row)
        keys = [(str(run.folder), method, metric) for run in self.runs]
        if not all(key in self._draws for key in keys):
            together = PAIRED if metric in PAIRED else (metric,)
            for run, scores in zip(self.runs, self.scores(row), strict=True):
                for name, draws in resampled(
                    scores, together, run.manifest["dataset"]["name"]
                ).items():
                    self._draws[str(run.folder), method, name] = np.r_[measure(scores, name), draws]
        return np.mean([self._draws[key] for key in keys], axis=0)
