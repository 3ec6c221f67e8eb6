"""Running methods over a dataset, resumably, in one process or several."""

import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from uctpt_core.classifier import Panel, read_source
from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.dataset import Dataset, Item, balanced_order
from uctpt_core.data.loading import PathLike, load_dataset
from uctpt_core.engine.tabulated import tabulate_start
from uctpt_core.errors import InputError, unknown
from uctpt_core.evaluation.behaviour import undeclared_memory
from uctpt_core.evaluation.describing import describe_method, describe_run
from uctpt_core.evaluation.diagnostics import EXTRAS, record_values
from uctpt_core.evaluation.manifest import MANIFEST, same_functions
from uctpt_core.evaluation.records import Run, load_run
from uctpt_core.evaluation.resuming import check_resumable, name_on_resuming
from uctpt_core.evaluation.streams import Stream, streams_of
from uctpt_core.evaluation.variants import Methods, rows_of, settings_of_rows
from uctpt_core.evaluation.writer import Writer
from uctpt_core.features import saved_by_mixed
from uctpt_core.method.presets import PAPER_METHODS
from uctpt_core.models.mixed import has_bfloat16
from uctpt_core.models.model import Model

LONG_RUN = 5000  # crops


def run(
    model: Model,
    dataset: Any,
    out: str | os.PathLike[str],
    methods: Methods = PAPER_METHODS,
    *,
    limit: int | None = None,
    seed: int = 0,
    subset_seed: int | None = None,
    only: Collection[str] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    data_root: PathLike | None = None,
    classes: Any = None,
    split: str | None = None,
    keep: Collection[str] = (),
    cache: FeatureCache | bool = True,
    progress: bool = True,
    name: str | None = None,
    store_jacobian: bool = False,
    **options: Any,
) -> Run:
    """Classify a dataset with each method and store the records. What is there is reused.

    Under ``torchrun``, each process takes its share of the images.

    Args:
        model: From :func:`load_model` or :func:`wrap_model`.
        dataset: From :func:`load_dataset`, or anything that it takes.
        out: The run's folder.
        methods: Names, such as ``"tpt"`` or ``"ours=tpt"``; or ``{label: {"method": name,
            **options}}``. A function with a memory is copied, so yours stays as it is.
        limit: Use a seeded, class-balanced subset of this many images.
        seed: Decides the subset and, with each image's pixels, its random draws.
        subset_seed: Decides the subset instead, to compare seeds on the same images. A run that is
            resumed keeps its own.
        only: Use only these images. Their paths are those of ``dataset.items``: from the dataset's
            folder, such as ``cat/1.jpg``.
        sweep: ``{option: values}``. Each method gets a row for every combination. Here and in
            ``options``, ``ours.lr`` is for one method, and ``ours.objective.alpha`` an argument of
            its function.
        data_root: For :func:`load_dataset`, as are ``classes`` and ``split``.
        keep: Also store any of ``signs``, ``geometry``, ``prompt`` and ``views``.
        cache: A :class:`FeatureCache`; or whether to use the default one.
        progress: Show a bar on standard error.
        name: What tables call the dataset, in place of its own name.
        store_jacobian: First store the text tower's Jacobian, which spares each image its backward
            passes. It takes minutes, and 4 MB a class with ViT-B/16. Only the rounding changes.
        **options: Fields of :class:`Settings`, for every method. Zero-shot, as the baseline, takes
            only those of the starting prompt.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1; got {limit}.")
    if extra := set(keep) - set(EXTRAS):
        raise unknown("value to keep", extra.pop(), EXTRAS)
    if not isinstance(dataset, Dataset):
        dataset = load_dataset(dataset, data_root, classes, split)
    elif data_root or classes or split:
        raise InputError("This dataset is loaded; data_root, classes and split go to load_dataset.")

    stored = load_run(out) if Path(out, MANIFEST).exists() else None
    dataset = replace(dataset, name=name or name_on_resuming(stored, dataset))
    settings = settings_of_rows(model, dataset, rows_of(methods, sweep or {}, options))
    rank, shards = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if shards > 1 and (names := [name for name in settings if settings[name].depends_on_order]):
        raise InputError(f"{names[0]} learns from the images before each: use one process.")
    store = FeatureCache() if cache is True else cache or None
    panel = Panel(model, dataset.classes, settings, seed, store)

    if subset_seed is None:
        subset_seed = stored.manifest["subset_seed"] if stored else seed
    wanted = _chosen_paths(dataset, only)
    ordered = [item for item in balanced_order(dataset.items, subset_seed) if item.path in wanted]
    items = ordered[:limit][rank::shards]
    manifest = describe_run(panel, dataset, keep, subset_seed)
    if stored:
        check_resumable(stored, manifest, panel, dataset, items)
    items, streams = streams_of(panel, Path(out), stored, items)
    writer = Writer(Path(out), manifest)
    writer.forget_skipped(writer.skipped - {item.path for item in dataset.items})
    try:
        _classify(
            panel, dataset, items, streams, writer, keep, progress and rank == 0, store_jacobian
        )
    finally:
        writer.flush()
    writer.merge()
    for label in settings.keys() - streams.keys():  # It may have begun to remember only later.
        if not same_functions(manifest["methods"][label], describe_method(panel, label)):
            raise undeclared_memory(f"After this run, {label}")
    return load_run(out)


def _chosen_paths(dataset: Dataset, only: Collection[str] | None) -> set[str]:
    """The dataset's paths that are in ``only``; all of them if it is None."""
    known = {item.path for item in dataset.items}
    wanted = known if only is None else set(only)
    if absent := wanted - known:
        message = (
            f"{len(absent):,} of the {len(wanted):,} paths in only= are not in {dataset.name}, "
            f"such as {min(absent, key=str)!r}. Its paths look like {min(known)!r}."
        )
        if absent == wanted:
            raise InputError(message)
        warnings.warn(message, stacklevel=3)
    return wanted & known


def read_ahead(
    paths: Iterable[Any], depth: int = 2, read: Callable[[Any], Any] = read_source
) -> Iterator[Future[Any]]:
    """Each image as a future, the next few being decoded while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        queue: deque[Future[Any]] = deque()
        for path in paths:
            queue.append(pool.submit(read, path))
            if len(queue) > depth:
                yield queue.popleft()
        yield from queue


def _classify(
    panel: Panel,
    dataset: Dataset,
    items: list[Item],
    streams: dict[str, Stream],
    writer: Writer,
    keep: Collection[str],
    progress: bool,
    store_jacobian: bool,
) -> None:
    stored = set(load_run(writer.folder).records(columns=[]).itertuples(index=False, name=None))

    def lacks(name: str, place: int) -> bool:
        if name in streams:  # It never goes back to an image that it had to skip.
            return place >= streams[name].passed
        return (name, items[place].path) not in stored

    missing = {
        item.path: [name for name in panel.methods if lacks(name, place)]
        for place, item in enumerate(items)
    }
    paths = [path for path, names in missing.items() if names]
    images = read_ahead(paths, read=lambda path: read_source(dataset.image(path)))

    def skip(item: Item, error: Exception) -> None:
        path = item.path.encode(errors="backslashreplace").decode()
        reason = str(error).replace(f"Cannot read {dataset.folder / item.path}: ", "")
        writer.skip(path, reason)
        tqdm.write(f"Skipped {path}: {reason}", file=sys.stderr)

    if progress:
        _suggest_mixed(panel, [names for names in missing.values() if names])
    if store_jacobian:
        for name in set().union(*missing.values()):
            tabulate_start(panel.towers[name], panel.methods[name], progress)
    finished = len(items) - len(paths)
    with tqdm(None, dataset.name, len(items), initial=finished, disable=not progress) as bar:
        for place, item in enumerate(items):
            if not (names := missing[item.path]):
                continue
            try:
                image = next(images).result()
                item.path.encode()  # A name in a broken encoding cannot be stored.
            except (InputError, UnicodeEncodeError, OSError) as error:
                # Items in memory are all of a kind: if one has the wrong form, so have the rest.
                if dataset.fetch and isinstance(error, InputError):
                    raise
                skip(item, error)
            else:
                try:
                    rows = _rows(panel, image, item, dataset, names, keep)
                except FloatingPointError as error:
                    skip(item, error)
                else:
                    writer.add(rows, dict(streams[n].advance(place) for n in names if n in streams))
            bar.update()


def _suggest_mixed(panel: Panel, methods_of_each_image: list[list[str]]) -> None:
    """Say what mixed precision would save on a long run, where the processor has it."""
    hardware, needed = panel.model.hardware, {n: panel.views_needed(n) for n in panel.methods}
    crops = sum(max(map(needed.__getitem__, names)) - 1 for names in methods_of_each_image)
    is_default = hardware.device.type == "cpu" and hardware.precision == "float32"
    if crops >= LONG_RUN and is_default and has_bfloat16(hardware.device):
        minutes = crops * saved_by_mixed(panel.model) / 60
        if minutes >= 1:
            print(
                f"On this processor, --precision mixed would save about {minutes:,.0f} minutes "
                "of a new run like this one.",
                file=sys.stderr,
            )


def _rows(
    panel: Panel,
    image: Any,
    item: Item,
    dataset: Dataset,
    names: list[str],
    keep: Collection[str],
) -> list[dict[str, Any]]:
    rows, size = [], None if dataset.fetch else (dataset.folder / item.path).stat().st_size
    for name, prediction in panel(image, names).items():
        row = {"method": name, "path": item.path, "label": item.label, "file_bytes": size}
        rows.append(row | record_values(prediction, keep, panel.towers[name].manual))
    return rows
