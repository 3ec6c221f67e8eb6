"""``uctpt verify``: do a sample of a run's rows still come out of their images?"""

import time
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from uctpt_core.classifier import Panel
from uctpt_core.data.catalogue import DATASETS
from uctpt_core.data.dataset import Dataset, Item, balanced_order
from uctpt_core.data.loading import MissingDataset, PathLike, load_dataset
from uctpt_core.errors import InputError
from uctpt_core.evaluation.manifest import functions_in
from uctpt_core.evaluation.recomputing import (
    FAR,
    USUAL,
    USUAL_SHARE,
    WORST,
    Gaps,
    gaps_of,
    has_another_size,
    recompute,
)
from uctpt_core.evaluation.records import Run
from uctpt_core.evaluation.streams import began_unshuffled, shuffled
from uctpt_core.method.settings import make_settings
from uctpt_core.models.model import Model
from uctpt_core.seeds import stream

TRIES = 3  # images, before a method that is far off counts as a mismatch


def same_result(gaps: np.ndarray, precision: str = "float32") -> bool:
    """Whether probabilities agree within 1e-4 for 95% of the rows, and within 2e-2 for all.

    Half precision has three digits or fewer, so there only the median must be within 2e-2.
    """
    if precision != "float32":
        return bool(np.median(gaps) <= WORST)
    return bool((gaps <= USUAL).mean() >= USUAL_SHARE and gaps.max() <= WORST)


def far_off(gaps: Gaps, methods: Collection[str]) -> list[str]:
    """Those of ``methods`` that miss by more than rounding explains, on most of their images."""
    return [method for method in methods if np.median(gaps_of(method, gaps)) > FAR]


@dataclass(frozen=True)
class Verdict:
    """The largest change in any probability, for each (method, path) that was recomputed."""

    gaps: Gaps
    precision: str
    far_off: Collection[str] = ()  # methods that fail alone, however well the others agree

    @property
    def passed(self) -> bool:
        """See :func:`same_result`."""
        return same_result(np.array(list(self.gaps.values())), self.precision) and not self.far_off

    def __str__(self) -> str:
        method, path = worst = max(self.gaps, key=lambda key: self.gaps[key])
        limit = USUAL if self.precision == "float32" else WORST
        close = sum(gap <= limit for gap in self.gaps.values())
        named = f"; far off on most images: {', '.join(self.far_off)}" if self.far_off else ""
        return (
            f"{'ok' if self.passed else 'MISMATCH'}: {close} of {len(self.gaps)} rows within "
            f"{limit:g}; the largest gap is {self.gaps[worst]:.1e} ({method}, {path}){named}"
        )


def verify(
    run: Run,
    model: Model,
    data_root: PathLike | None,
    images: int = 3,
    seed: int = 0,
    dataset: Any = None,
    seconds: float | None = None,
) -> Verdict:
    """Recompute every method on a seeded sample of the images, without the feature cache.

    ``dataset`` says where the images are now, if they have moved or were in memory. Once
    ``seconds`` have passed no further image is begun, but there is always one. A method that is far
    off gets up to three whatever the limits, since in half precision one image may be chance.
    """
    manifest = run.manifest
    if model.fingerprint != manifest["model"]["fingerprint"]:
        raise InputError(f"{model.name} does not have the weights that {run.folder} was made with.")
    dataset = dataset_of(run, data_root, dataset)
    names = repeatable_methods(run)
    if others := [name for name in run.methods if name not in names]:
        message = f"Not verifying {', '.join(others)}: it uses a function, or was imported."
        warnings.warn(message, stacklevel=2)
    settings = {name: make_settings(manifest["methods"][name]["settings"]) for name in names}
    panel = Panel(model, run.classes, settings, manifest["seed"])
    index, remembering = run.records(columns=[]), list(filter(run.has_memory, names))
    counts = index[index.method.isin(names)].groupby("path").size()
    if counts.empty:
        raise InputError(f"{run.folder} has no records that can be verified.")
    counts = counts[counts.index.isin([item.path for item in dataset.items])]
    if counts.empty:  # Part of a set is enough to check a run on all of it.
        raise MissingDataset(f"None of the images of {run.folder} is in {dataset.folder}.")
    # Images with every method first, so that no method goes unchecked.
    sample = sorted(counts.index, key=lambda path: (-counts[path], stream(seed, path).random()))
    gaps: Gaps = {}
    here, start = dict(dataset.items), time.monotonic()
    # A method with memory can be followed only from its first image, while the images are here.
    queues = {tuple(name for name in names if name not in remembering): sample}
    queues |= {
        (n,): list(takewhile(here.__contains__, _order(run, dataset, n))) for n in remembering
    }

    def check(turn: int, wanted: list[str]) -> Gaps:
        found: Gaps = {}
        for methods, paths in queues.items():
            if chosen := [name for name in methods if name in wanted]:
                found |= recompute(run, panel, dataset, paths[turn : turn + 1], chosen)
        return found

    turns = 0
    while turns < images:
        gaps |= check(turns, names)
        turns += 1
        if seconds is not None and time.monotonic() - start >= seconds:
            break
    # Each further step magnifies the rounding, until correct code is far off too.
    one_step = [name for name in names if settings[name].steps <= 1]
    for turn in range(turns, TRIES):
        gaps |= check(turn, far_off(gaps, one_step))
    if unchecked := [name for name in remembering if not queues[name,]]:
        message = f"Not verifying {', '.join(unchecked)}: the first image that it saw is not here."
        warnings.warn(message, stacklevel=2)
    if not gaps:
        raise MissingDataset(f"The first images of {run.folder} are not in {dataset.folder}.")
    verdict = Verdict(gaps, manifest["precision"], far_off(gaps, one_step))
    if not verdict.passed:  # A file of another size may still hold the same pixels.
        _warn_of_changed_files(run, dataset, {path for _, path in gaps})
    return verdict


def _warn_of_changed_files(run: Run, dataset: Dataset, paths: Collection[str]) -> None:
    """A mismatch on such a file says nothing about the code."""
    for row in run.records(None, ["file_bytes"], paths).drop_duplicates("path").itertuples():
        if has_another_size(file := dataset.folder / row.path, row.file_bytes):
            warnings.warn(f"{file} has changed since {run.folder} was made.", stacklevel=3)


def _order(run: Run, dataset: Dataset, method: str) -> list[str]:
    """The images of a method with memory, in the order in which it saw them."""
    rows = run.records(method, ["label"])
    if not began_unshuffled(run, method):
        seen = shuffled(list(map(Item, rows.path, rows.label)), run.manifest["seed"])
        return [item.path for item in seen]
    order, stored = balanced_order(dataset.items, run.manifest["subset_seed"]), set(rows.path)
    return [item.path for item in order if item.path in stored]


def repeatable_methods(run: Run) -> list[str]:
    """A user's function is stored by name only, and is never looked up from a run's files."""
    methods = run.manifest["methods"].items()
    return [name for name, entry in methods if "imported" not in entry and not functions_in(entry)]


def dataset_of(run: Run, data_root: PathLike | None, given: Any = None) -> Dataset:
    """The dataset behind a run: the one ``given``, or where it was, or under ``data_root``."""
    if isinstance(given, Dataset):
        return given
    described, split = run.manifest["dataset"], None if run.split == "all" else run.split
    is_known = described["name"] in DATASETS or Path(described["name"]).exists()
    if given is None and not described["source"] and (described.get("in_memory") or not is_known):
        raise InputError(f"{run.folder} has a dataset that was built in Python; pass it there.")
    if given is None and described["source"] and not Path(described["source"]).exists():
        was = Path(described["source"])
        places = [Path(data_root) / was.name, Path(data_root)] if data_root else []
        given = next((place for place in places if place.exists()), None)
        if given is None or (was.suffix and given.is_dir() and given.name != was.name):
            raise InputError(f"{run.folder} was made from {was}, which has gone. Give --dataset.")
        data_root = None if given.is_dir() else data_root
    if given is None:
        given = described["source"] or described["name"]
    return load_dataset(given, data_root, run.classes, split, described.get("encoding"))
