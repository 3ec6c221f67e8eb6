"""What a notebook works with: a profile's model, its records, and the tables made from them."""

import os
import sys
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import uctpt_core as uctpt
from uctpt_core.evaluation.records import MANIFEST, load_run
from uctpt_core.report.results import Results
from uctpt_core.report.tables import ORACLE, mean_text
from uctpt_core.study import plots
from uctpt_core.study.display import draw, say, show
from uctpt_core.study.experiments import EXPERIMENTS, PROFILES, key_of
from uctpt_core.study.published import AVERAGE, published_table, results_folder
from uctpt_core.study.recording import COST, Recorder

if TYPE_CHECKING:
    from uctpt_core.models.model import Model

INTERVALS = "Brackets are 95% intervals."


class Study:
    """The ``cpu`` profile reads the stored records. The others first record what is missing.

    They record in ``$UCTPT_RESULTS``, on Colab in Drive, and otherwise in ``results/measured``.
    """

    def __init__(self, profile: str = "cpu") -> None:
        warnings.filterwarnings("ignore", "IProgress not found")  # Text bars do as well.
        results = results_folder()
        self.profile, self.published_folder = profile, results / "published"
        self.model_name = "small" if profile == "cpu" else "ViT-B-16"
        out = results / "measured" if profile == "cpu" else _output(results)
        data = None if "UCTPT_DATA" in os.environ else results.parent / "data"
        self.recorder = Recorder(profile, out, data, out.parent / "checkpoints")

    @cached_property
    def model(self) -> "Model":
        """The model of the live cells."""
        return uctpt.load_model(self.model_name)

    def results(self, name: str, record: bool = True) -> list[Results]:
        """An experiment's runs, grouped by model. If there are none, says how to make them."""
        if record and self.profile != "cpu":
            for reason in self.recorder.record([name]):
                say(f"Left out: {reason}")
        experiment = EXPERIMENTS[name]
        labels = {
            label: key_of(row) for label, row in (experiment.rows | experiment.deep_rows).items()
        }
        groups: dict[str, dict[str, Any]] = {}
        for profile in PROFILES if self.profile == "cpu" else [self.profile]:
            for job in Recorder(profile, self.recorder.out).jobs([name]):
                if (job.folder / MANIFEST).exists():
                    run = load_run(job.folder)
                    present = set(run.records(columns=[]).method)
                    if present >= set(job.methods) or (name == "learned-prompts" and present):
                        # A full run takes the place of a Colab subset of the same name.
                        groups.setdefault(job.model, {})[job.folder.name] = run
        found = []
        for runs in (list(group.values()) for group in groups.values()):
            rows = {row: key for row, key in labels.items() if all(key in r.methods for r in runs)}
            found.append(Results(runs, rows))
        if record and not found:
            say(f"**Awaiting a GPU run:** `uctpt record {name} --profile colab`.")
        return found

    def costs(self, record: bool = True) -> list[pd.DataFrame]:
        """The benchmark's cases, one table for each machine."""
        if record and self.profile != "cpu":
            self.recorder.record([COST])
        profiles = PROFILES if self.profile == "cpu" else [self.profile]
        stored = [Recorder(profile, self.recorder.out).costs() for profile in profiles]
        return [pd.DataFrame(rows) for rows in stored if rows]

    def published(
        self, name: str, what: str, metrics: Sequence[str] | None = None, model: str | None = None
    ) -> None:
        """Show one of the papers' tables, marked as theirs."""
        paper, _, item = name.partition("-tpt-")
        place = f"UC-TPT's {item.replace('-0', ' ').replace('-', ' ').title()}"
        caption = f"Published, not ours: {what} ({place if paper == 'uc' else 'A-TPT slides'})."
        table = published_table(name, self.published_folder, metrics, model).rename({"": "plain"})
        # The average goes first, where a table wider than the page does not hide it.
        show(table[sorted(table, key=lambda column: column != AVERAGE)], caption, digits=None)

    def benchmark(self, name: str) -> list[Results]:
        """Show accuracy and ECE by dataset, and the paired differences from zero-shot."""
        found = self.results(name)
        for results in found:
            results.rows[ORACLE] = ORACLE
            ece = results.by_dataset("ece")
            floors = [f"{one.floor('zero-shot'):.1f}" for one in results.each().values()]
            ece.loc["floor: perfect calibration"] = floors
            for what, table in {"Accuracy": results.by_dataset("accuracy"), "ECE": ece}.items():
                show(table, f"{what} in percent. {results.source} {INTERVALS}")
            show(
                results.table(against="zero-shot"),
                f"Mean paired differences from zero-shot. {results.source} {INTERVALS}",
            )
        return found

    def ablation(self, name: str, against: str = "uc-tpt") -> list[Results]:
        """Show how each variant departs from ``against``, and say which departures are resolved."""
        found = self.results(name)
        for results in found:
            table = results.table(("confidence", "nll", "ece", "accuracy"), against)
            rows = [row for row in results.rows if results.label(row) in table.index]
            same = [mean_text(results.same_signs(row, against)) for row in rows]
            table.insert(0, "Same signs %", same)
            show(table, f"Paired differences from {against}. {results.source} {INTERVALS}")
            say(resolved(results, rows, "nll", against))
        return found

    def differences(self, found: Sequence[Results], against: str) -> None:
        """Draw each row's paired difference from ``against`` in confidence and in NLL."""
        if not found:
            return
        rows_of = [
            [r for r, key in one.rows.items() if key != one.rows.get(against, against)]
            for one in found
        ]
        height = 1 + 0.24 * max(map(len, rows_of))
        figure, grid = plots.panels(2, len(found), height, squeeze=False, sharey="row")
        for results, rows, axes in zip(found, rows_of, grid, strict=True):
            labels = {"confidence": "Δ confidence (points)", "nll": "Δ NLL"}
            for axis, (metric, label) in zip(axes, labels.items(), strict=True):
                estimates = {results.label(r): results.estimate(r, metric, against) for r in rows}
                plots.forest(axis, estimates, label)
            axes[0].set_title(results.model, loc="left", fontsize="small")
        sources = " ".join(results.source for results in found)
        draw(
            figure,
            f"Paired differences from {against}, with 95% intervals. {sources}",
            f"Dots with intervals: each row's change in confidence and in NLL from {against}.",
        )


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
    return f"On {results.model}, against `{against}`, {name} is {'; '.join(parts)}."


def _output(results: Path) -> Path:
    if "UCTPT_RESULTS" in os.environ:
        return Path(os.environ["UCTPT_RESULTS"])
    if "google.colab" not in sys.modules:
        return results / "measured"
    from google.colab import drive

    drive.mount("/content/drive")
    return Path("/content/drive/MyDrive/uctpt/measured")
