"""Turning the list of experiments into runs on disk."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd

import uctpt_core as uctpt
from uctpt_core.bench.suite import Result, run_case
from uctpt_core.bench.workload import Workload
from uctpt_core.data.dataset import Dataset
from uctpt_core.data.loading import MissingDataset, load_dataset
from uctpt_core.errors import InputError, unknown
from uctpt_core.evaluation.records import MANIFEST, load_run
from uctpt_core.files import atomic_write
from uctpt_core.study.experiments import COSTS, EXPERIMENTS, PROFILES, Experiment, Variant, key_of, variant

if TYPE_CHECKING:
    from uctpt_core.models.model import Model

COST = "cost"
# A model, its rows, and how many images of each dataset it takes.
Plan = tuple[str, dict[str, Variant], dict[str, int | None]]


@dataclass(frozen=True)
class Job:
    """One run: a folder, and what belongs in it."""

    folder: Path
    model: str
    dataset: str
    seed: int
    precision: str | None
    limit: int | None
    keep: tuple[str, ...]
    methods: dict[str, Variant]
    confident_errors: bool = False


@dataclass
class Recorder:
    """Records a profile's experiments in ``out/profile``. Anything there is reused."""

    profile: str
    out: Path
    data_root: Path | None = None
    checkpoints: Path | None = None
    limit: int | None = None
    device: str | None = None
    precision: str | None = None
    progress: bool = True
    loaded: dict[Any, "Model"] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise unknown("profile", self.profile, PROFILES)

    def record(self, names: Sequence[str] = ()) -> list[str]:
        """Run the named experiments, or all. Returns what had to be left out, and why."""
        left_out = []
        for job in self.jobs(names):
            methods, missing = self._with_checkpoints(job.methods)
            left_out += [f"{job.dataset}: {file} is not among the checkpoints" for file in missing]
            try:
                dataset = self.dataset(job.dataset) if methods else None
            except MissingDataset as error:
                left_out.append(str(error))
                continue
            if dataset:
                self._run(job, dataset, methods)
        if COST in names or not names:
            self.record_costs()
        return list(dict.fromkeys(left_out))

    def jobs(self, names: Sequence[str] = ()) -> list[Job]:
        """The runs behind the experiments; those with one folder are joined, to share work."""
        jobs: dict[Path, Job] = {}
        for name in names or EXPERIMENTS:
            if name not in (*EXPERIMENTS, COST):
                raise unknown("experiment", name, [*EXPERIMENTS, COST])
            for job in [] if name == COST else self._jobs_of(name):
                jobs.setdefault(job.folder, job).methods.update(job.methods)
        return list(jobs.values())

    def status(self, names: Sequence[str] = ()) -> pd.DataFrame:
        """For each run, how many images every one of its methods has, and how many are wanted."""
        rows = []
        for job in self.jobs(names):
            counts: Any = {}
            if (job.folder / MANIFEST).exists():
                counts = load_run(job.folder).records(columns=[]).method.value_counts()
            try:
                wanted: int | str = len(
                    load_dataset(job.dataset, self.data_root).items[: job.limit]
                )
            except MissingDataset:
                wanted = f"{job.limit or 'all'} (no data here)"
            recorded = min(counts.get(method, 0) for method in job.methods)
            rows.append((job.folder.relative_to(self.out), len(job.methods), recorded, wanted))
        if COST in names or not names:
            rows.append((Path(self.profile, "cost.json"), 1, len(self.costs()), len(COSTS)))
        return pd.DataFrame(rows, columns=["run", "methods", "recorded", "wanted"])

    def costs(self) -> list[Result]:
        """The benchmark cases recorded so far, in the order of ``COSTS``."""
        file = self.out / self.profile / "cost.json"
        return json.loads(file.read_text()) if file.exists() else []

    def record_costs(self) -> None:
        """Run the benchmark cases that are not yet stored. The machine should be idle."""
        rows = self.costs()
        with TemporaryDirectory() as scratch:
            for series, case, classes, images, options in COSTS[len(rows) :]:
                if self.progress:
                    print(f"cost: {case}, {classes} classes {options or ''}", file=sys.stderr)
                work = Workload(
                    "ViT-B-16:random", classes, images, self.device, self.precision, options
                )
                rows.append({"series": series, **self.time(work, case, Path(scratch))})
                machines = {f"{row['precision']} on {row['hardware']}" for row in rows}
                if len(machines) > 1:
                    raise InputError(
                        f"Costs cannot mix {' and '.join(machines)}: use another --out."
                    )
                with atomic_write(self.out / self.profile / "cost.json") as file:
                    file.write(json.dumps(rows, indent=1).encode() + b"\n")

    def time(self, work: Workload, case: str, scratch: Path) -> Result:
        """Measure one benchmark case."""
        return run_case(work, case, scratch)

    def model(self, name: str, precision: str | None = None) -> "Model":
        """A model, of which only the latest stays in memory."""
        key = (name, precision or self.precision)
        if key not in self.loaded:
            self.loaded.clear()
            self.loaded[key] = uctpt.load_model(name, self.device, key[1])
        return self.loaded[key]

    def dataset(self, name: str) -> Dataset:
        """A dataset; the GPU profiles download it if it is missing."""
        if self.profile != "cpu":
            from uctpt_core.data.download import download

            try:
                download(name, self.data_root)
            except InputError as error:
                raise MissingDataset(str(error)) from error
        return load_dataset(name, self.data_root)

    def _jobs_of(self, name: str) -> list[Job]:
        experiment, jobs = EXPERIMENTS[name], []
        for model, rows, limits in self._plans(experiment):
            variants = list(rows.values())
            if experiment.folder:  # Every ablation is read against these two.
                variants = [variant("zero-shot"), variant(), *variants]
            cases = product(limits.items(), experiment.seeds, experiment.precisions)
            for (dataset, limit), seed, precision in cases:
                run_name = _run_name(model, dataset, seed, precision)
                job = Job(
                    folder=self.out / self.profile / (experiment.folder or name) / run_name,
                    model=model,
                    dataset=dataset,
                    seed=seed,
                    precision=precision,
                    limit=min(filter(None, (limit, self.limit)), default=None),
                    keep=experiment.keep,
                    methods={key_of(row): row for row in variants},
                    confident_errors=experiment.confident_errors,
                )
                jobs.append(job)
        return jobs

    def _plans(self, experiment: Experiment) -> list[Plan]:
        every_row = experiment.rows | experiment.deep_rows
        if self.profile == "cpu":
            return [
                ("siglip", experiment.siglip_rows or every_row, experiment.siglip),
                ("small", experiment.rows, experiment.cpu),
            ]
        if self.profile == "colab":
            limits: dict[str, int | None] = dict.fromkeys(experiment.gpu, experiment.colab)
        else:
            limits = dict.fromkeys((*experiment.gpu, *experiment.paper_only), experiment.paper)
        return [(model, every_row, limits) for model in experiment.models]

    def _with_checkpoints(self, methods: dict[str, Variant]) -> tuple[dict[str, Variant], set[str]]:
        found, missing = {}, set()
        for key, row in methods.items():
            file = (self.checkpoints or Path("checkpoints")) / row.get("checkpoint", "")
            if "checkpoint" not in row:
                found[key] = row
            elif file.is_file():
                found[key] = row | {"checkpoint": str(file)}
            else:
                missing.add(file.name)
        return found, missing

    def _run(self, job: Job, dataset: Dataset, methods: dict[str, Variant]) -> None:
        model = self.model(job.model, job.precision)
        flags: dict[str, Any] = {"limit": job.limit, "keep": job.keep, "progress": self.progress}
        uctpt.run(model, dataset, job.folder, methods, seed=job.seed, subset_seed=0, **flags)


def _run_name(model: str, dataset: str, seed: int, precision: str | None) -> str:
    return "_".join(filter(None, (model, dataset, f"seed{seed}" if seed else None, precision)))
