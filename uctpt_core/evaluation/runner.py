"""Running methods over a dataset, resumably, in one process or several."""

import hashlib
import json
import os
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from tqdm import tqdm

from uctpt_core import __version__
from uctpt_core.classifier import Panel, settings_for
from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.dataset import Dataset, Item, balanced_order
from uctpt_core.data.images import read_image
from uctpt_core.errors import InputError, unknown
from uctpt_core.evaluation.diagnostics import EXTRAS, record_values
from uctpt_core.evaluation.records import FORMAT, Run, load_run
from uctpt_core.evaluation.writer import Writer
from uctpt_core.method.presets import PAPER_METHODS
from uctpt_core.models.model import Model

LIBRARIES = ("torch", "torchvision", "open_clip_torch", "timm", "transformers", "numpy", "pillow")
Methods = Sequence[str] | Mapping[str, Mapping[str, Any]]


def run(
    model: Model,
    dataset: Dataset,
    out: str | os.PathLike[str],
    methods: Methods = PAPER_METHODS,
    *,
    limit: int | None = None,
    seed: int = 0,
    subset_seed: int | None = None,
    keep: Collection[str] = (),
    cache: FeatureCache | bool = True,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Classify a dataset with each method and store the records. What is there is reused.

    Under ``torchrun``, each process takes its share of the images.

    Args:
        model: From :func:`load_model`.
        dataset: From :func:`load_dataset`.
        out: The run's folder.
        methods: Names, or ``{label: {"method": name, **options}}`` for variants.
        limit: Use a seeded, class-balanced subset of this many images.
        seed: Decides the subset and, with each image's pixels, its random draws.
        subset_seed: Decides the subset instead, to compare seeds on the same images.
        keep: Also store any of ``signs``, ``geometry``, ``prompt`` and ``views``.
        cache: A :class:`FeatureCache`; or whether to use the default one.
        progress: Show a bar on standard error.
        **options: Fields of :class:`Settings`, for every method.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1; got {limit}.")
    if extra := set(keep) - set(EXTRAS):
        raise unknown("value to keep", extra.pop(), EXTRAS)
    protocol = {"augmix": dataset.augmix, "natural_shift": dataset.natural_shift, **options}
    settings = {}
    for label, variant in _variants(methods).items():
        own = {**protocol, **variant}
        settings[label] = settings_for(model, own.pop("method", label), **own)
    rank, shards = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if shards > 1 and any(each.normalisation == "running" for each in settings.values()):
        raise InputError("Running normalisation depends on the order of images: use one process.")
    store = FeatureCache() if cache is True else cache or None
    panel = Panel(model, dataset.classes, settings, seed, store)
    subset_seed = seed if subset_seed is None else subset_seed
    items = balanced_order(dataset.items, subset_seed)[:limit][rank::shards]
    if Path(out, "run.json").exists() and load_run(out).manifest["dataset"]["name"] == dataset.name:
        _check_images(load_run(out), dataset)
    writer = Writer(Path(out), _manifest(panel, dataset, keep, subset_seed))
    writer.forget_skipped(writer.skipped - {item.path for item in dataset.items})
    try:
        _classify(panel, dataset, items, writer, keep, progress and rank == 0)
    finally:
        writer.flush()
    writer.merge()
    return load_run(out)


def read_ahead(paths: Iterable[Path], depth: int = 2) -> Iterator[Future[Image.Image]]:
    """Each image as a future, the next few being decoded while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        queue: deque[Future[Image.Image]] = deque()
        for path in paths:
            queue.append(pool.submit(read_image, path))
            if len(queue) > depth:
                yield queue.popleft()
        yield from queue


def _variants(methods: Methods) -> Mapping[str, Mapping[str, Any]]:
    if not methods:
        raise InputError("Name at least one method.")
    if isinstance(methods, Mapping):
        return methods
    return {name: {} for name in ([methods] if isinstance(methods, str) else methods)}


def _classify(
    panel: Panel,
    dataset: Dataset,
    items: list[Item],
    writer: Writer,
    keep: Collection[str],
    progress: bool,
) -> None:
    stored = load_run(writer.folder).records(columns=["running_range"])
    done = dict(
        zip(zip(stored.method, stored.path, strict=True), stored.running_range, strict=True)
    )
    missing = [[name for name in panel.methods if (name, item.path) not in done] for item in items]
    paths = [
        dataset.folder / item.path for item, names in zip(items, missing, strict=True) if names
    ]
    images, count = read_ahead(paths), len(items)

    def skip(item: Item, error: Exception) -> None:
        path = item.path.encode(errors="backslashreplace").decode()
        reason = str(error).replace(f"Cannot read {dataset.folder / item.path}: ", "")
        writer.skip(path, reason)
        tqdm.write(f"Skipped {path}: {reason}", file=sys.stderr)

    with tqdm(None, dataset.name, count, initial=count - len(paths), disable=not progress) as bar:
        for item, names in zip(items, missing, strict=True):
            for name, running in panel.running.items():  # Pick up where a stopped run was.
                if (bounds := done.get((name, item.path))) is not None:
                    running.bounds = torch.tensor(bounds, device=panel.model.hardware.device)
            if not names:
                continue
            try:
                image = next(images).result()
                item.path.encode()  # A name in a broken encoding cannot be stored.
            except (InputError, UnicodeEncodeError) as error:
                skip(item, error)
            else:
                try:
                    writer.add(_rows(panel, image, item, dataset.folder, names, keep))
                except FloatingPointError as error:
                    skip(item, error)
            bar.update()


def _rows(
    panel: Panel,
    image: Image.Image,
    item: Item,
    folder: Path,
    names: list[str],
    keep: Collection[str],
) -> list[dict[str, Any]]:
    rows, size = [], (folder / item.path).stat().st_size
    for name, prediction in panel(image, names).items():
        bounds = panel.running[name].bounds
        row = {"method": name, "path": item.path, "label": item.label, "file_bytes": size}
        row["running_range"] = None if bounds is None else bounds.tolist()
        rows.append(row | record_values(prediction, keep, panel.towers[name].manual))
    return rows


def _check_images(stored: Run, dataset: Dataset) -> None:
    """Refuse to mix rows from two versions of a dataset."""
    if stored.classes != list(dataset.classes):
        return  # The writer names that difference, which would explain any here.
    before = stored.manifest["dataset"]["source"]
    if before not in (None, dataset.source) and Path(before).exists():  # If not, it has moved.
        raise InputError(f"{stored.folder} was made from {before}. Use another --out.")
    labels = dict(dataset.items)
    for row in stored.records(columns=["label", "file_bytes"]).drop_duplicates("path").itertuples():
        file = dataset.folder / row.path
        if labels.get(row.path) != row.label:
            change = "has another label" if row.path in labels else "is no longer in the dataset"
        elif file.is_file() and file.stat().st_size != row.file_bytes:
            change = "has changed"
        else:
            continue
        raise InputError(f"{row.path} {change} since {stored.folder} was made. Use another --out.")


def _manifest(
    panel: Panel, dataset: Dataset, keep: Collection[str], subset_seed: int
) -> dict[str, Any]:
    def sha256(file: str | None) -> str | None:
        return file and hashlib.sha256(Path(file).expanduser().read_bytes()).hexdigest()

    model = panel.model
    versions = {"uctpt": __version__, "python": sys.version.split()[0]}
    versions |= {name: version(name) for name in LIBRARIES}
    return {
        "format": FORMAT,
        "dataset": {
            "name": dataset.name,
            "source": dataset.source,
            "size": dataset.full_size or len(dataset.items),
            "classes": list(panel.classes),
        },
        "model": {key: getattr(model, key) for key in ("name", "label", "fingerprint", "scale")},
        "preprocessing": json.loads(json.dumps(model.preprocessing)),  # Tuples become lists.
        "precision": model.hardware.precision,
        "seed": panel.seed,
        "subset_seed": subset_seed,
        "keep": sorted(set(keep)),
        "environments": [
            {
                "device": model.hardware.device.type,
                "hardware": model.hardware.describe(),
                "versions": versions,
            }
        ],
        "skipped": {},
        "methods": {
            name: {
                "settings": settings.describe(),
                "random_mapper": panel.conditioned(name),
                "checkpoint_sha256": sha256(settings.checkpoint),
            }
            for name, settings in panel.methods.items()
        },
    }
