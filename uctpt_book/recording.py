"""Recording the runs that jobs.py lists, and saying how far each has come."""

import json
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
from PIL import Image

import uctpt_core as uctpt
from uctpt_book.bench.suite import Result, run_case
from uctpt_book.bench.workload import Workload
from uctpt_book.everyday import everyday, known_and_strangers
from uctpt_book.experiments import CONFIDENT, COSTS, EXPERIMENTS, PROFILES, Variant
from uctpt_book.jobs import Job, jobs_of
from uctpt_book.reproduction import FIXED_PROMPTS, REPRODUCTION, is_on_libjpeg_9
from uctpt_book.sealing import seal
from uctpt_core.data.catalogue import DATASETS
from uctpt_core.data.dataset import Dataset, balanced_order
from uctpt_core.data.loading import MissingDataset, load_dataset
from uctpt_core.errors import InputError, MissingModel, first_line, unknown
from uctpt_core.evaluation.manifest import MANIFEST, stored_precision
from uctpt_core.evaluation.records import load_run
from uctpt_core.files import atomic_write

if TYPE_CHECKING:
    from uctpt_core.models.model import Model

COST = "cost"
SECONDS_A_ROW = 0.25
# With this many predictions to go, storing the text tower's Jacobian saves more than it costs.
LONG_RUN = 7000


@dataclass
class Recorder:
    """Records a profile's experiments in ``out/profile``. Anything there is reused."""

    profile: str
    out: Path
    data_root: Path | None = None
    checkpoints: Path | None = None  # by default, the folder of that name beside ``out``
    limit: int | None = None
    device: str | None = None
    precision: str | None = None
    progress: bool = True
    loaded: dict[Any, "Model"] = field(default_factory=dict, repr=False)
    cache: bool = True  # whether to use the feature cache

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise unknown("profile", self.profile, PROFILES)

    def record(self, names: Sequence[str] = ()) -> list[str]:
        """Run the named experiments, or all. Returns what had to be left out, and why."""
        left_out, unfinished = [], []
        for job in self.jobs(names):
            methods, missing = self._with_checkpoints(job.methods)
            left_out += [f"{job.dataset}: there is no checkpoint {file}" for file in missing]
            if methods and not self._is_finished(replace(job, methods=methods)):
                unfinished.append(replace(job, methods=methods))
        if unfinished and self.progress and self.profile != "cpu":
            print(self.plan(unfinished), file=sys.stderr, flush=True)
        left_out += self._run_each(unfinished)
        if COST in names or not names:
            self.record_costs()
        return list(dict.fromkeys(left_out))

    def _run_each(self, jobs: Sequence[Job]) -> list[str]:
        """Run every job whose images and weights can be had. Returns why the others cannot."""
        left_out, missing_models = [], set()
        for job in jobs:
            if job.model in missing_models:
                continue
            try:
                dataset = self.dataset(job.dataset)
                _check_has_the_images(dataset, job)
                self._run(job, dataset, job.methods)
            except MissingDataset as error:
                left_out.append(str(error))
            except MissingModel as error:
                left_out.append(first_line(error))  # The rest is advice about --model.
                missing_models.add(job.model)
        return left_out

    def plan(self, jobs: Sequence[Job]) -> str:
        """What ``jobs`` will download, and roughly how long they will take."""
        from uctpt_core.data.download import download_size, is_present

        # Several datasets may come in one archive.
        absent = {
            DATASETS[job.dataset].home: job.dataset
            for job in jobs
            if not is_present(job.dataset, self.data_root)
        }
        sizes = [download_size(name) for name in absent.values()]
        fetched = f"{sum(filter(None, sizes)) / 1e9:.1f} GB to download"
        if None in sizes:
            fetched += f", and {sizes.count(None)} of unknown size"
        rows = 0
        first = [self._zero_shot_job(job) for job in jobs if job.confident_errors]
        for job in {job.folder: job for job in (*first, *jobs)}.values():
            images = min(filter(None, (job.limit, DATASETS[job.dataset].size)), default=0)
            if job.confident_errors:  # These are few, and known only once zero-shot has run.
                images = len(self._confident_errors(job))
            rows += max(0, images - self._recorded(job)) * len(job.methods)
        return (
            f"{len(jobs)} unfinished runs need {len(absent)} more datasets: {fetched}. They make "
            f"{rows:,} predictions. At {SECONDS_A_ROW} s each, which is a guess for a T4, that "
            f"takes {rows * SECONDS_A_ROW / 60:,.0f} minutes."
        )

    def jobs(self, names: Sequence[str] = ()) -> list[Job]:
        """The runs behind the experiments; those with one folder are joined, to share work."""
        jobs: dict[Path, Job] = {}
        known = [*EXPERIMENTS, *(REPRODUCTION if self.profile == "cpu" else ())]
        for name in names or known:
            if name not in (*known, COST):
                raise unknown("experiment", name, [*known, COST])
            for job in [] if name == COST else self._jobs_of(name):
                jobs.setdefault(job.folder, job).methods.update(job.methods)
        return list(jobs.values())

    def status(self, names: Sequence[str] = ()) -> pd.DataFrame:
        """For each run, how many images are ``recorded`` for every method, and are ``wanted``.

        A run may have methods that were added later, so ``begun`` counts the furthest one's images.
        """
        rows = []
        for job in self.jobs(names):
            try:
                wanted: int | str = self._wanted(job)
            except MissingDataset:
                wanted = f"{job.limit or 'all'} (no data here)"
            run, counts = job.folder.relative_to(self.out), self._counts(job)
            rows.append((run, len(counts), min(counts), wanted, max(counts)))
        if COST in names or not names:
            cases = len(self.costs())
            rows.append((Path(self.profile, "cost.json"), 1, cases, len(COSTS), cases))
        return pd.DataFrame(rows, columns=["run", "methods", "recorded", "wanted", "begun"])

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
        jobs = jobs_of(name, self.profile, self.out / self.profile)
        return [job.cut_to(self.limit) for job in jobs]

    def _wanted(self, job: Job) -> int:
        """How many images a job runs on."""
        if job.confident_errors:
            return len(self._confident_errors(job))
        if job.complete:
            return min(filter(None, (job.limit, DATASETS[job.dataset].size)))
        return len(load_dataset(job.dataset, self.data_root).items[: job.limit])

    def _with_checkpoints(self, methods: dict[str, Variant]) -> tuple[dict[str, Variant], set[str]]:
        found, missing = {}, set()
        folder = self.checkpoints or self.out.parent / "checkpoints"
        for key, row in methods.items():
            file = folder / row.get("checkpoint", "")
            if "checkpoint" not in row:
                found[key] = row
            elif file.is_file():
                found[key] = row | {"checkpoint": str(file)}
            else:
                missing.add(str(file))
        return found, missing

    def _counts(self, job: Job) -> list[int]:
        """How many images each of a job's methods has."""
        if not (job.folder / MANIFEST).exists():
            return [0] * len(job.methods)
        counts = load_run(job.folder).records(columns=[]).method.value_counts()
        return [counts.get(method, 0) for method in job.methods]

    def _recorded(self, job: Job) -> int:
        """How many images every one of a job's methods has."""
        return min(self._counts(job))

    def _is_long(self, job: Job) -> bool:
        """A run may be long for its many images, or for its many methods."""
        wanted = self._wanted(job)
        return sum(max(0, wanted - count) for count in self._counts(job)) >= LONG_RUN

    def _is_finished(self, job: Job) -> bool:
        """Judged from the records where that is possible, so that no dataset need be fetched."""
        if not (job.folder / MANIFEST).exists():
            return False
        # The cpu profile's other runs are meant to stay on the subsets that they have.
        may_grow = job.confident_errors and (job.complete or self.profile != "cpu")
        if may_grow and not self._is_finished(self._zero_shot_job(job)):
            return False  # More errors may yet turn up.
        manifest = load_run(job.folder).manifest
        wanted = min(filter(None, (job.limit, manifest["dataset"]["size"])))
        with suppress(MissingDataset):
            if job.confident_errors or self.profile == "cpu":  # Its data may be a subset.
                wanted = self._wanted(job)
        return self._recorded(job) + len(manifest["skipped"]) >= wanted

    def _paths(self, job: Job, dataset: Dataset) -> list[str]:
        """The images that a job runs on."""
        if job.confident_errors:
            return self._confident_errors(job)
        if job.with_strangers:
            return known_and_strangers(dataset, job.limit)
        return [item.path for item in balanced_order(dataset.items, 0)[: job.limit]]

    def _zero_shot_job(self, job: Job) -> Job:
        name = FIXED_PROMPTS if job.complete else "zero-shot"
        (found,) = [one for one in self.jobs([name]) if one.folder.name == job.folder.name]
        return found

    def _confident_errors(self, job: Job) -> list[str]:
        """The images that the "zero-shot" experiment got wrong, and was confident about."""
        folder = self._zero_shot_job(job).folder
        if not (folder / MANIFEST).exists():
            return []
        scores = load_run(folder).scores("zero-shot")
        return list(scores.paths[~scores.correct & (scores.confidence > CONFIDENT)])[: job.limit]

    def _run(self, job: Job, dataset: Dataset, methods: dict[str, Variant]) -> None:
        if job.confident_errors and not self._is_finished(first := self._zero_shot_job(job)):
            self._run(first, dataset, first.methods)
        precision = job.precision or self.precision or stored_precision(job.folder)
        try:
            uctpt.run(
                self.model(job.model, precision),
                everyday(dataset) if job.with_strangers else dataset,
                job.folder,
                methods,
                only=self._paths(job, dataset),
                seed=job.seed,
                subset_seed=0,
                keep=job.keep,
                cache=self.cache,
                progress=self.progress,
                store_jacobian=job.complete and self._is_long(job),
            )
        finally:
            if job.folder.parent.name in REPRODUCTION and (job.folder / MANIFEST).exists():
                seal(job.folder)
                if self._is_finished(job):  # Nothing is left to go on with.
                    shutil.rmtree(job.folder / "memory", ignore_errors=True)


def _check_is_decoded(dataset: Dataset) -> None:
    """Raise ``MissingDataset`` unless the first image is a PNG, as ``decode_jpegs.py`` writes."""
    with Image.open(dataset.folder / dataset.items[0].path) as image:
        if image.format != "PNG":
            raise MissingDataset(
                f"{dataset.folder} has JPEGs, and a run on libjpeg 9's pixels needs their "
                "decoded copy. book/from_tpt.md says how to make one."
            )


def _check_has_the_images(dataset: Dataset, job: Job) -> None:
    """Raise ``MissingDataset`` unless the job can go on with the images that are here."""
    if is_on_libjpeg_9(job.folder):
        _check_is_decoded(dataset)
    # A part of a set would give another subset than the one that a run has begun on.
    if job.complete and len(dataset.items) < (dataset.full_size or 0):
        raise MissingDataset(
            f"{dataset.folder} has {len(dataset.items):,} of {dataset.name}'s "
            f"{dataset.full_size:,} test images, and these runs need all of them."
        )
    if (job.folder / MANIFEST).exists():
        stored = set(load_run(job.folder).records(columns=[]).path)
        if absent := stored - {item.path for item in dataset.items}:
            raise MissingDataset(
                f"{job.folder} was begun on other images: {len(absent):,} of its {len(stored):,} "
                f"are not among the test images in {dataset.folder}, such as {min(absent)}."
            )
