"""Which runs an experiment consists of under each profile. Nothing here reads or writes a file."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from uctpt_book.experiments import EXPERIMENTS, Experiment, Variant, key_of, variant
from uctpt_book.reproduction import ONLY_IN_PART, PRECISION_CHECK, REPRODUCTION, Recording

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
    complete: bool = False  # whether its images must be drawn from the whole test set
    with_strangers: bool = False

    def cut_to(self, limit: int | None) -> "Job":
        """The same run on at most ``limit`` images."""
        return replace(self, limit=min(filter(None, (self.limit, limit)), default=None))


def jobs_of(name: str, profile: str, root: Path) -> list[Job]:
    """The runs of an entry of ``EXPERIMENTS`` or ``REPRODUCTION``, in folders under ``root``."""
    if name in REPRODUCTION:
        return [_reproduction_job(name, recording, root) for recording in REPRODUCTION[name]]
    stored = _stored_jobs(EXPERIMENTS[name], root) if profile == "cpu" else []
    return stored + _own_jobs(name, profile, root)


def _reproduction_job(name: str, one: Recording, root: Path) -> Job:
    precision = one.precision if name == PRECISION_CHECK else None
    return Job(
        folder=root / name / _run_name(one.model, one.dataset, one.seed, precision),
        model=one.model,
        dataset=one.dataset,
        seed=one.seed,
        precision=one.precision,
        limit=one.images,
        keep=one.keep,
        methods={key_of(row): row for row in one.rows},
        confident_errors=one.confident_errors,
        complete=one.dataset not in ONLY_IN_PART,
        with_strangers=one.with_strangers,
    )


def _stored_jobs(experiment: Experiment, root: Path) -> list[Job]:
    """The runs of ``REPRODUCTION`` that serve an experiment, cut down to its rows."""
    rows = [variant("zero-shot"), variant(), *experiment.every_row.values()]
    wanted, jobs = set(map(key_of, rows)), []
    for place in experiment.stored_in:
        name, _, dataset = place.partition("/")
        for job in jobs_of(name, "cpu", root):
            if job.dataset.startswith(dataset):
                methods = {key: row for key, row in job.methods.items() if key in wanted}
                jobs.append(replace(job, methods=methods))
    return jobs


def _own_jobs(name: str, profile: str, root: Path) -> list[Job]:
    """One run for each of an experiment's models, datasets, seeds and precisions."""
    experiment, jobs = EXPERIMENTS[name], []
    for model, rows, limits in _plans(experiment, profile):
        variants = list(rows.values())
        if experiment.folder:  # Every ablation is read against these two.
            variants = [variant("zero-shot"), variant(), *variants]
        cases = product(limits.items(), experiment.seeds, experiment.precisions)
        for (dataset, limit), seed, precision in cases:
            run_name = _run_name(model, dataset, seed, precision)
            job = Job(
                folder=root / (experiment.folder or name) / run_name,
                model=model,
                dataset=dataset,
                seed=seed,
                precision=precision,
                limit=limit,
                keep=experiment.keep,
                methods={key_of(row): row for row in variants},
                confident_errors=experiment.confident_errors,
            )
            jobs.append(job)
    return jobs


def _plans(experiment: Experiment, profile: str) -> list[Plan]:
    if profile == "cpu":
        return [
            ("ViT-B-16", experiment.rows, experiment.cpu),
            ("siglip", experiment.siglip_rows or experiment.rows, experiment.siglip),
        ]
    if profile == "colab":
        limits: dict[str, int | None] = dict.fromkeys(experiment.gpu, experiment.colab)
    else:
        limits = dict.fromkeys((*experiment.gpu, *experiment.paper_only), experiment.paper)
    return [(model, experiment.every_row, limits) for model in experiment.models]


def _run_name(model: str, dataset: str, seed: int, precision: str | None) -> str:
    return "_".join(filter(None, (model, dataset, f"seed{seed}" if seed else None, precision)))
