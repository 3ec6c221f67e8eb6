"""A profile's model and its stored records. Only ``record`` ever starts an experiment."""

import copy
import json
import os
import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

import uctpt_core as uctpt
from uctpt_book.display import say
from uctpt_book.experiments import EXPERIMENTS, PROFILES, key_of
from uctpt_book.jobs import Job
from uctpt_book.published import results_folder
from uctpt_book.recording import Recorder
from uctpt_book.results import Results
from uctpt_core.errors import InputError
from uctpt_core.evaluation.records import MANIFEST, Run, load_run

if TYPE_CHECKING:
    from uctpt_core.models.model import Model

NOT_YOUR_RUN = (
    "*This page's prose describes the records that come with the book, and not your run.*"
)


class Shelf:
    """The ``cpu`` profile reads the records that come with the project. The others add their own.

    They record in ``$UCTPT_RESULTS``, on Colab in Drive, and otherwise in ``results/measured``.
    Live cells use ``cpu_model`` under the ``cpu`` profile, and OpenAI's ViT-B/16 under the others.
    """

    def __init__(self, profile: str = "cpu", cpu_model: str = "ViT-B-16") -> None:
        results = results_folder()
        self.profile, self.published_folder = profile, results / "published"
        self.measured_folder = results / "measured"
        self.model_name = cpu_model if profile == "cpu" else "ViT-B-16"
        out = self.measured_folder if profile == "cpu" else _output(results)
        data = None if "UCTPT_DATA" in os.environ else results.parent / "data"
        self.recorder = Recorder(profile, out, data)
        self.recorded: set[str] = set()
        self.profiles: tuple[str, ...] = PROFILES  # whose records in ``results/measured`` count
        self._read: dict[Any, Any] = {}  # scores, so that every table need not read them again

    @cached_property
    def model(self) -> "Model":
        """The model of the live cells."""
        return uctpt.load_model(self.model_name, "cpu" if self.profile == "cpu" else None)

    @cached_property
    def stored(self) -> Self:
        """The records that come with the book, which its prose describes under every profile."""
        stored = copy.copy(self)
        stored.profile, stored.profiles, stored.recorded = "cpu", ("cpu",), set()
        stored.recorder = Recorder("cpu", self.measured_folder)
        return stored

    @property
    def only_stored(self) -> bool:
        """Whether its tables are sure to be those of :attr:`stored`, and not of a GPU's runs."""
        others = [self.measured_folder / name for name in self.profiles if name != "cpu"]
        return self.profile == "cpu" and not any(folder.exists() for folder in others)

    def record(self, *experiments: str) -> None:
        """Under a GPU profile, run whatever these experiments lack. Under ``cpu``, run nothing."""
        if not (self.only_stored or self.recorded):
            say(NOT_YOUR_RUN)
        if self.profile != "cpu":
            for reason in self.recorder.record(experiments):
                say(f"Left out: {reason}")
            self.recorded.update(experiments)

    def results(self, name: str) -> list[Results]:
        """An experiment's runs, grouped by model: any CLIP first, and SigLIP last.

        A model's runs under the GPU profiles replace the stored ones, which have other rows and
        sometimes other images. After :meth:`record`, they are this profile's runs alone.
        """
        recorders = [self.recorder] if self.profile != "cpu" else []
        if name not in self.recorded:
            recorders += [Recorder(profile, self.measured_folder) for profile in self.profiles]
        groups = _runs_by_model(name, [one for one in recorders if one.profile == "cpu"])
        groups |= _runs_by_model(name, [one for one in recorders if one.profile != "cpu"])
        keys = {row: key_of(variant) for row, variant in EXPERIMENTS[name].every_row.items()}
        found = []
        for model in sorted(groups, key=lambda model: model == "siglip"):
            runs = groups[model]
            rows = {row: key for row, key in keys.items() if all(key in r.methods for r in runs)}
            found.append(Results(runs, rows, self._read))
        return found

    def on_clip(self, name: str) -> list[Results]:
        """:meth:`results` with the paper's own models alone."""
        return [results for results in self.results(name) if results.model_name != "siglip"]

    def clip(self, name: str, model: str = "ViT-B-16") -> Results:
        """An experiment's results with one model: the stored ones, if its runs were left out."""
        for shelf in (self, self.stored):
            for results in shelf.results(name):
                if results.model_name == model:
                    return results
        raise InputError(f"{name} has no records with {model}: run `uctpt record {name}`.")

    def reproduction(self, name: str) -> list[Run]:
        """The stored runs of one entry of ``REPRODUCTION``, in its order, as far as they go."""
        jobs = Recorder("cpu", self.measured_folder).jobs([name])
        return [load_run(job.folder) for job in jobs if _images_in(job, every_method=True)]

    def gpu_records(self) -> list[dict[str, Any]]:
        """What ``make gpu`` has written, one record for each card."""
        files = sorted(self.measured_folder.glob("gpu/*.json"))
        return [json.loads(file.read_text()) for file in files]

    def costs(self) -> list[pd.DataFrame]:
        """The benchmark's cases, one table for each machine."""
        profiles = self.profiles if self.profile == "cpu" else [self.profile]
        stored = [Recorder(profile, self.recorder.out).costs() for profile in profiles]
        return [pd.DataFrame(rows) for rows in stored if rows]


def _runs_by_model(name: str, recorders: list[Recorder]) -> dict[str, list[Run]]:
    """Of two runs of the same name, such as Colab's and a full one, the larger counts."""
    groups: dict[str, dict[str, tuple[int, Run]]] = {}
    for job in (job for recorder in recorders for job in recorder.jobs([name])):
        if images := _images_in(job, every_method=name != "learned-prompts"):
            group = groups.setdefault(job.model, {})
            if images > group.get(job.folder.name, (0, None))[0]:
                group[job.folder.name] = images, load_run(job.folder)
    return {model: [run for _, run in group.values()] for model, group in groups.items()}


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
