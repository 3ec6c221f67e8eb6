"""What each command does. Results go to standard output, and progress to standard error.

Modules that import torch are imported where they are needed, after the input is checked.
"""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

import uctpt_core as uctpt
from uctpt_core.cli.flags import (
    classes_of,
    comma_list,
    files_named,
    options_of,
    rows_chosen,
    seeds_of,
    sweep_of,
)
from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.catalogue import DATASETS
from uctpt_core.data.dataset import Dataset, check_classes
from uctpt_core.data.images import find_images
from uctpt_core.data.loading import load_dataset, root_folder
from uctpt_core.errors import InputError, first_line
from uctpt_core.evaluation.manifest import MANIFEST, read_manifest, stored_precision
from uctpt_core.evaluation.records import Run, find_runs, runs_in
from uctpt_core.files import check_folder, check_output
from uctpt_core.method.presets import PAPER_METHODS, preset
from uctpt_core.report.comparison import compare
from uctpt_core.report.export import check_is_an_export, prediction_rows, write_csv
from uctpt_core.report.tables import inputs_of, summarise
from uctpt_core.report.text import report_text

NAMES_SHOWN = 5


def predict(given: Namespace) -> int:
    """Classify each image. The status is 1 if any had to be skipped."""
    options, classes = options_of(given, given.method), classes_of(given)
    if classes is None:
        raise InputError("Name the classes with --classes cat,dog or --classes-file FILE.")
    names = check_classes(classes)
    paths = [image for path in given.images for image in _images(path)]
    if given.csv:
        check_output(given.csv, chain(paths, files_named(given)))
    model = uctpt.load_model(given.model, given.device, given.precision)
    classify = uctpt.Classifier(model, classes, given.method, seed=given.seed, **options)
    from uctpt_core.evaluation.runner import read_ahead

    print(f"{given.method}, model {model.label}, {_first_names(names)}", file=sys.stderr)
    rows, bar = [], tqdm(paths, unit="image", disable=len(paths) < 2, leave=False)
    for path, image in zip(bar, read_ahead(paths), strict=True):
        try:
            result = classify(image.result())
        except (InputError, FloatingPointError) as error:
            if isinstance(error, InputError) and not image.exception():  # The method is at fault.
                raise
            reason = str(error).removeprefix(f"Cannot read {path}: ")
            bar.write(f"Skipped {path}: {reason}", file=sys.stderr)
            continue
        abstains = result.confidence < (given.min_confidence or 0)
        row: dict[str, Any] = {
            "path": os.fsencode(path).decode(errors="backslashreplace"),
            "label": None if abstains else result.label,
            "confidence": round(result.confidence, 6),
            "method": given.method,
            "model": model.label,
            "seed": given.seed,
        }
        top = [(name, round(p, 6)) for name, p in result.top(given.top)] if given.top else []
        if given.json:
            listed = {"top": [{"label": name, "probability": p} for name, p in top]}
            bar.write(json.dumps(row | listed if top else row))
        else:
            shown = [("(unsure)", result.confidence)] if abstains else []
            shown += top or ([] if abstains else result.top(1))
            bar.write("\t".join([row["path"], *(f"{name}\t{p:.3f}" for name, p in shown)]))
        for rank, (name, p) in enumerate(top, start=1):
            row |= {f"label_{rank}": name, f"probability_{rank}": p}
        rows.append(row)
    if given.csv and rows:
        write_csv(given.csv, rows)
    return int(len(rows) < len(paths))


def run(given: Namespace) -> None:
    """Run the methods on each dataset with each seed, then print the report."""
    methods = PAPER_METHODS if given.methods is None else comma_list(given.methods)
    if not methods:
        raise InputError("--methods needs at least one method.")
    from uctpt_core.evaluation.variants import rows_of

    options, sweep = options_of(given), sweep_of(given)
    for method, own in rows_of(methods, sweep, options).values():
        preset(method, **own)
    planned = _planned_runs(given)
    check_folder(given.out)
    if given.csv:
        datasets = [dataset for dataset, _ in planned.values()]
        check_output(given.csv, chain(files_named(given), _files_of(datasets, given.data_root)))
        folders = {folder.resolve() for folder in (given.out, *planned)}
        if (
            given.csv.name == MANIFEST
            or given.csv.suffix == ".parquet"
            or given.csv.resolve() in folders
        ):
            raise InputError(f"Writing {given.csv} could replace a run's own files.")
    load, runs = lru_cache(maxsize=1)(uctpt.load_model), []
    for folder, (dataset, seed) in planned.items():
        print(f"{dataset.name}: {_first_names(dataset.classes)}", file=sys.stderr)
        subset_seed = given.subset_seed
        # With several seeds, the images stay the same, so that the spread is the method's own.
        if given.seeds and subset_seed is None:
            begun = [read_manifest(one) for one in planned if (one / MANIFEST).exists()]
            subset_seed = begun[0]["subset_seed"] if begun else 0
        stored = uctpt.run(
            load(given.model, given.device, given.precision or stored_precision(folder)),
            dataset,
            folder,
            methods,
            limit=given.limit,
            seed=seed,
            subset_seed=subset_seed,
            sweep=sweep,
            keep=comma_list(given.keep),
            cache=not given.no_cache,
            store_jacobian=given.store_jacobian,
            **options,
        )
        runs.append(stored)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # The others may not have finished.
        print(f"Share done. When all are: uctpt report {given.out} [--csv FILE]", file=sys.stderr)
        return
    print(_report_text(runs, None, given.bins, ("accuracy", "ece")))
    for stored in runs:
        if stored.records(columns=[]).empty:
            raise InputError(
                f"None of the images in {stored.manifest['dataset']['name']} could be read."
            )
    if given.csv:
        write_csv(given.csv, chain.from_iterable(map(prediction_rows, runs)))


def report(given: Namespace) -> None:
    """Print every run's metrics, and one table over all of them."""
    if given.json + given.latex + given.markdown > 1:
        raise InputError("Choose one of --json, --latex and --markdown.")
    if given.json and given.methods:
        raise InputError("--json has every method; --methods is for the table and the figures.")
    runs, metrics = runs_in([given.folder, *given.more]), comma_list(given.metrics)
    methods = rows_chosen(given, {method for stored in runs for method in stored.methods})
    if given.csv:
        check_output(given.csv, inputs_of(runs))
        check_is_an_export(given.csv)  # A run does not know all of its inputs, such as class lists.
    if given.plots:
        check_folder(given.plots)
    if given.json:
        tables = [
            summarise(one, given.baseline, given.oracle, bins=given.bins, progress=True)
            for one in runs
        ]
        print(pd.concat(tables).to_json(orient="records", indent=1))
    elif given.latex or given.markdown:
        table = compare(runs, metrics, given.bins, methods)
        print(table.latex(given.label) if given.latex else table.markdown())
    elif methods:
        print(compare(runs, metrics, given.bins, methods))
    else:
        print(_report_text(runs, given.baseline, given.bins, metrics))
    if given.csv:
        write_csv(given.csv, chain.from_iterable(map(prediction_rows, runs)))
    if given.plots:
        written = uctpt.save_plots(runs, given.plots, given.bins, methods, not given.no_footer)
        print(f"Wrote {len(written)} figures in {given.plots}.", file=sys.stderr)


def import_(given: Namespace) -> None:
    """Add a file of logits to a run, then print the report."""
    check_folder(given.out)
    stored = uctpt.import_logits(
        given.file,
        given.out,
        given.method,
        dataset=given.dataset,
        data_root=given.data_root,
        classes=classes_of(given),
    )
    print(report_text(stored, progress=True))


def verify(given: Namespace) -> int:
    """The status is 1 if any run's sample differs from its records."""
    from uctpt_core.evaluation.verify import repeatable_methods
    from uctpt_core.evaluation.verify import verify as verify_run

    load, failed = lru_cache(maxsize=2)(uctpt.load_model), False
    runs = find_runs(given.folder)
    if not any(map(repeatable_methods, runs)):
        raise InputError(f"{given.folder} has only imported rows and users' own functions.")
    for stored in runs:
        manifest, name = stored.manifest, stored.manifest["model"]["name"]
        if not repeatable_methods(stored):
            print(f"{stored.folder}: not verified; it has only imported rows and own functions")
            continue
        device = given.device or manifest["environments"][0]["device"]
        try:
            model = load(name, device, manifest["precision"])
        except InputError as error:
            if name != given.optional:
                raise
            print(f"{stored.folder}: not verified. {first_line(error)}")
            continue
        verdict = verify_run(
            stored, model, given.data_root, given.images, given.seed, given.dataset, given.seconds
        )
        print(f"{stored.folder}: {verdict}", flush=True)
        failed |= not verdict.passed
    return int(failed)


def data(given: Namespace) -> None:
    """List the datasets, or download one."""
    root = root_folder(given.data_root)
    if given.action == "get":
        from uctpt_core.data.download import download

        home, found = download(given.name, root), load_dataset(given.name, root)
        size = f" of {found.full_size:,}" if found.full_size else ""
        print(f"{found.name}: {len(found.items):,}{size} test images in {home}")
        return
    rows = [
        {
            "name": name,
            "classes": entry.classes,
            "test images": entry.size or "?",
            "here": any(
                (root / p).is_dir() for p in (f"{entry.home}/{entry.images}", *entry.elsewhere)
            ),
            "download": entry.source.repo if entry.source else "by hand only",
        }
        for name, entry in DATASETS.items()
    ]
    table = pd.DataFrame(rows).assign(here=lambda frame: frame.here.map({True: "yes", False: "no"}))
    print(table.to_string(index=False))
    print(f"\nData root: {root}")


def cache(given: Namespace) -> None:
    """Show the feature cache, after clearing it if asked."""
    store = FeatureCache()
    if given.action == "clear":
        store.clear()
    info = store.info()
    print(f"{info['folder']}: {info['entries']:,} entries, {info['bytes'] / 1e6:,.1f} MB")


def _planned_runs(given: Namespace) -> dict[Path, tuple[Dataset, int]]:
    """The folder of each run, with its dataset and seed. A single run lies in --out itself."""
    names = (
        [given.dataset] if Path(given.dataset).expanduser().exists() else comma_list(given.dataset)
    )
    classes, seeds, planned = classes_of(given), seeds_of(given), {}
    for name in names or [given.dataset or ","]:
        dataset = load_dataset(name, given.data_root, classes, given.split, given.encoding)
        if len(names) == 1 and given.seeds is None:
            return {given.out: (dataset, given.seed)}
        for seed in seeds:
            split = "" if dataset.split in ("test", "all") else f"_{dataset.split}"
            folder = given.out / f"{dataset.name}{split}_seed{seed}"
            if folder in planned:
                raise InputError(f"Two of the datasets are called {dataset.name}; run them apart.")
            planned[folder] = dataset, seed
    return planned


def _files_of(datasets: Iterable[Dataset], data_root: Path | None) -> Iterator[Path]:
    """The images, and the files that list them."""
    for dataset in datasets:
        if dataset.source:
            yield Path(dataset.source)
        else:  # A named dataset's lists lie near its images.
            for place in (dataset.folder, dataset.folder.parent, root_folder(data_root)):
                yield from chain(place.glob("*.json"), place.glob("*.txt"), place.glob("*splits/*"))
        yield from (dataset.folder / item.path for item in dataset.items)


def _report_text(runs: list[Run], baseline: str | None, bins: int, metrics: Sequence[str]) -> str:
    blocks = [report_text(stored, baseline, bins, progress=True) for stored in runs]
    if len(runs) > 1 and any((one.records(columns=["label"]).label >= 0).any() for one in runs):
        blocks.append(f"All {len(runs)} runs:\n{compare(runs, metrics, bins)}")
    return "\n\n\n".join(blocks)


def _first_names(classes: Sequence[str]) -> str:
    """So that a misread class list shows before the work starts."""
    names = ", ".join(map(repr, classes[:NAMES_SHOWN]))
    return f"{len(classes)} classes: {names}{', ...' if len(classes) > NAMES_SHOWN else ''}"


def _images(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    found = find_images(path) if path.is_dir() else [path]
    if not found:
        raise InputError(f"No images in {path}.")
    return found
