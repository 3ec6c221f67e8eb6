"""What a notebook works with: a profile's model, its records, and the tables made from them."""

import json
import os
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import uctpt_core as uctpt
from uctpt_core.evaluation.records import MANIFEST, Run, load_run
from uctpt_core.report.results import Results
from uctpt_core.report.tables import HEADINGS, ORACLE, mean_text
from uctpt_core.study import plots
from uctpt_core.study.blocks import claim_block
from uctpt_core.study.claims import CLAIMS, Claim
from uctpt_core.study.display import draw, say, show
from uctpt_core.study.experiments import EXPERIMENTS, PROFILES, key_of
from uctpt_core.study.findings import resolved as resolved
from uctpt_core.study.published import AVERAGE, published_table, results_folder
from uctpt_core.study.recording import COST, Job, Recorder

if TYPE_CHECKING:
    from uctpt_core.models.model import Model

INTERVALS = "Brackets are 95% intervals."
GAP = "The gap is confidence minus accuracy."


class Study:
    """The ``cpu`` profile reads the stored records. The others first record what is missing.

    They record in ``$UCTPT_RESULTS``, on Colab in Drive, and otherwise in ``results/measured``.
    Live cells use ``cpu_model`` under the ``cpu`` profile, and OpenAI's ViT-B/16 under the others.
    """

    def __init__(self, profile: str = "cpu", cpu_model: str = "small") -> None:
        results = results_folder()
        self.profile, self.published_folder = profile, results / "published"
        self.measured_folder = results / "measured"
        self.model_name = cpu_model if profile == "cpu" else "ViT-B-16"
        out = self.measured_folder if profile == "cpu" else _output(results)
        data = None if "UCTPT_DATA" in os.environ else results.parent / "data"
        self.recorder = Recorder(profile, out, data, out.parent / "checkpoints")
        self._read: dict[Any, Any] = {}  # scores, so that every table need not read them again

    @cached_property
    def model(self) -> "Model":
        """The model of the live cells."""
        return uctpt.load_model(self.model_name)

    def results(self, name: str, record: bool = True) -> list[Results]:
        """An experiment's runs, grouped by model: any CLIP first, then SigLIP, then ``small``.

        Under a GPU profile it first records what is missing. With ``record`` off it starts
        nothing, and also shows the records that come with the project.
        """
        if record and self.profile != "cpu":
            for reason in self.recorder.record([name]):
                say(f"Left out: {reason}")
        recorders = [self.recorder] if self.profile != "cpu" else []
        if self.profile == "cpu" or not record:
            recorders += [Recorder(profile, self.measured_folder) for profile in PROFILES]
        groups: dict[str, dict[str, tuple[int, Run]]] = {}
        for job in (job for recorder in recorders for job in recorder.jobs([name])):
            if images := _images_in(job, every_method=name != "learned-prompts"):
                group = groups.setdefault(job.model, {})
                # Of two runs of the same name, such as Colab's and a full one, the larger counts.
                if images > group.get(job.folder.name, (0, None))[0]:
                    group[job.folder.name] = images, load_run(job.folder)
        experiment, found = EXPERIMENTS[name], []
        keys = {row: key_of(variant) for row, variant in experiment.every_row.items()}
        for model in sorted(groups, key=lambda model: (model == "small", model == "siglip")):
            runs = [run for _, run in groups[model].values()]
            rows = {row: key for row, key in keys.items() if all(key in r.methods for r in runs)}
            found.append(Results(runs, rows, self._read))
        return found

    def claims(self, item: str, record: bool = True) -> None:
        """For each claim of a table or figure: the paper's difference, ours, and a verdict."""
        blocks = [
            claim_block(claim, self.evidence(claim, record), self.published_folder)
            for claim in CLAIMS
            if claim.item == item
        ]
        links = "[All findings](17_findings.ipynb) · [All tables and figures](../book/coverage.md)"
        say("\n\n".join([*blocks, links]))

    def verdict(self, claim: Claim, results: Results) -> str:
        """A claim's verdict, in view of the size that the paper prints."""
        if claim.printed is None:
            return claim.verdict(results)
        return claim.verdict(
            results, claim.printed.difference(self.published_folder, claim.metric)[0]
        )

    def evidence(self, claim: Claim, record: bool = False) -> list[Results]:
        """For each model that has them, the runs that test a claim."""
        found = map(claim.evidence, self.results(claim.experiment, record))
        return [results for results in found if results]

    def gpu_records(self) -> list[dict[str, Any]]:
        """What ``make gpu`` has written, one record for each card."""
        files = sorted(self.measured_folder.glob("gpu/*.json"))
        return [json.loads(file.read_text()) for file in files]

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
        """Show one of the papers' tables, marked as theirs and folded away."""
        if name.startswith("a-tpt"):
            place = "A-TPT's slides"
        else:
            paper, kind, number = name.rsplit("-", 2)
            place = f"{'CoTS' if paper == 'cots' else 'UC-TPT'}'s {kind.title()} {int(number)}"
        table = published_table(name, self.published_folder, metrics, model)
        # The average goes first, where a table wider than the page does not hide it.
        table = table[sorted(table, key=lambda column: column != AVERAGE)]
        table = table if table.index.nlevels > 1 else table.rename({"": "plain"})
        show(table, f"Published, not ours: {what}.", digits=None, fold=f"As published: {place}")

    def benchmark(self, name: str) -> list[Results]:
        """Show accuracy and ECE, the paired differences from zero-shot, and each dataset."""
        found = self.results(name)
        for results in found:
            results.rows[ORACLE] = ORACLE
            source, fold = f"{results.source} {INTERVALS}", fold_of(results, found)
            means = results.table(("accuracy", "ece", "gap"))
            show(means, f"Means over the sets, in percent. {GAP} {source}", fold=fold)
            paired = results.table(("accuracy", "ece", "gap", "nll"), against="zero-shot")
            fold = f"Differences from zero-shot: {results.model}"
            show(paired, f"Each method minus zero-shot. {source}", fold=fold)
            ece = results.by_dataset("ece")
            floors = [f"{one.floor('zero-shot'):.1f}" for one in results.each().values()]
            ece.loc["floor: perfect calibration"] = floors
            for what, table in {"Accuracy": results.by_dataset("accuracy"), "ECE": ece}.items():
                show(
                    table,
                    f"{what} in percent. {source}",
                    fold=f"{what} by dataset: {results.model}",
                )
        return found

    def ablation(
        self, name: str, against: str = "uc-tpt", table: str = "", fold: str = ""
    ) -> list[Results]:
        """Show each variant's accuracy and ECE, beside those of the paper's ``table`` if given.

        How each departs from ``against`` is folded away below. With a title to ``fold`` them
        under, so are the levels.
        """
        found = self.results(name)
        for results in found:
            source, levels = f"{results.source} {INTERVALS}", results.table(("accuracy", "ece"))
            if table:
                levels = self._beside_published(levels, table)
                source = f"Published figures are for CLIP on the paper's own sets. {source}"
            title = f"{fold}: {results.model}" if fold else fold_of(results, found)
            show(levels, f"In percent. {source}", fold=title)
            paired = results.table(("confidence", "nll", "ece", "accuracy"), against)
            rows = [row for row in results.rows if results.label(row) in paired.index]
            same = [mean_text(results.same_signs(row, against), most=100) for row in rows]
            paired.insert(0, "Same signs %", same)
            caption = f"Each row minus {against}. {results.source} {INTERVALS}"
            show(paired, caption, fold=f"Differences from {against}: {results.model}")
        return found

    def _beside_published(self, levels: pd.DataFrame, table: str) -> pd.DataFrame:
        """Rows are matched by their names, less any spaces."""
        theirs = published_table(table, self.published_folder)
        theirs = theirs.rename(index=lambda row: row.replace(" ", ""))
        theirs = theirs.reindex([row.replace(" ", "") for row in levels.index]).set_axis(
            levels.index
        )
        columns = {}
        for metric in ("accuracy", "ece"):
            if metric in theirs:
                columns[f"{HEADINGS[metric]}, published"] = theirs[metric]
            columns[f"{HEADINGS[metric]}, ours"] = levels[HEADINGS[metric]]
        return pd.DataFrame(columns)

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
            f"Each row minus {against}, with 95% intervals. {sources}",
            f"Dots with intervals: each row's change in confidence and in NLL from {against}.",
        )


def fold_of(results: Results, found: Sequence[Results]) -> str:
    """The first model's tables lie open, and the others' are folded away."""
    return "" if results is found[0] else f"The same with {results.model}"


def _images_in(job: Job, every_method: bool) -> int:
    """How many images all of a job's methods have; or all of those that have been started."""
    if not (job.folder / MANIFEST).exists():
        return 0
    counts = load_run(job.folder).records(columns=[]).method.value_counts()
    own = [counts.get(method, 0) for method in job.methods if every_method or method in counts]
    return min(own, default=0)


def _output(results: Path) -> Path:
    if "UCTPT_RESULTS" in os.environ:
        return Path(os.environ["UCTPT_RESULTS"])
    if "google.colab" not in sys.modules:
        return results / "measured"
    from google.colab import drive

    drive.mount("/content/drive")
    return Path("/content/drive/MyDrive/uctpt/measured")
