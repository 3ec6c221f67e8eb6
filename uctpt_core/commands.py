"""What each command does. Results go to standard output, and progress to standard error.

Modules that import torch are imported where they are needed, after the input is checked.
"""

import csv
import json
import os
import sys
from argparse import Namespace
from functools import cache as memoised
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

import uctpt_core as uctpt
from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.catalogue import DATASETS
from uctpt_core.data.dataset import check_classes
from uctpt_core.data.images import find_images
from uctpt_core.data.loading import load_dataset, root_folder
from uctpt_core.data.textfiles import read_class_list
from uctpt_core.errors import InputError
from uctpt_core.evaluation.records import find_runs
from uctpt_core.method.presets import PAPER_METHODS, preset
from uctpt_core.report.export import prediction_rows, write_csv
from uctpt_core.report.tables import report_text, summarise


def predict(given: Namespace) -> int:
    """Classify each image. The status is 1 if any could not be read."""
    options, names = _options(given, [given.method]), _classes(given)
    if names is None:
        raise InputError("Name the classes with --classes cat,dog or --classes-file FILE.")
    classes = check_classes(names)
    paths = [image for path in given.images for image in _images(path)]
    model = uctpt.load_model(given.model, given.device, given.precision)
    classify = uctpt.Classifier(model, classes, given.method, seed=given.seed, **options)
    from uctpt_core.evaluation.runner import read_ahead

    print(f"{given.method}, model {model.label}, {len(classes)} classes", file=sys.stderr)
    rows, bar = [], tqdm(paths, unit="image", disable=len(paths) < 2, leave=False)
    for path, image in zip(bar, read_ahead(paths), strict=True):
        if error := image.exception():
            bar.write(f"Skipped. {error}", file=sys.stderr)
            continue
        result = classify(image.result())
        name = os.fsencode(path).decode(errors="backslashreplace")
        row = {"path": name, "label": result.label, "confidence": round(result.confidence, 6)}
        rows.append(row | {"method": given.method, "model": model.label})
        plain = f"{name}\t{result.label}\t{result.confidence:.3f}"
        bar.write(json.dumps(rows[-1]) if given.json else plain)
    if given.csv and rows:
        write_csv(given.csv, rows)
    return int(len(rows) < len(paths))


def run(given: Namespace) -> None:
    """Run the methods, then print the report."""
    methods = PAPER_METHODS if given.methods is None else _list(given.methods)
    if not methods:
        raise InputError("--methods needs at least one method.")
    options = _options(given, methods)
    dataset = load_dataset(given.dataset, given.data_root, _classes(given))
    model = uctpt.load_model(given.model, given.device, given.precision)
    flags = {"limit": given.limit, "seed": given.seed, "keep": _list(given.keep)}
    stored = uctpt.run(
        model, dataset, given.out, methods, cache=not given.no_cache, **flags, **options
    )
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # The others may not have finished.
        print(f"Share done. When all are: uctpt report {given.out} [--csv FILE]", file=sys.stderr)
        return
    print(report_text(stored))
    if stored.records(columns=[]).empty:
        raise InputError(f"None of the images in {given.dataset} could be read.")
    if given.csv:
        write_csv(given.csv, prediction_rows(stored))


def report(given: Namespace) -> None:
    """Print every run's metrics."""
    runs = find_runs(given.folder)
    if given.json:
        tables = [summarise(stored, given.baseline, given.oracle) for stored in runs]
        print(pd.concat(tables).to_json(orient="records", indent=1))
    else:
        print("\n\n\n".join(report_text(stored, given.baseline) for stored in runs))
    if given.csv:
        write_csv(given.csv, (row for stored in runs for row in prediction_rows(stored)))


def record(given: Namespace) -> int:
    """Run or list the book's experiments. The status is 1 if some data was missing."""
    from uctpt_core.study.recording import Recorder

    recorder = Recorder(
        *(given.profile, given.out, given.data_root, given.checkpoints),
        *(given.limit, given.device, given.precision),
    )
    left_out = [] if given.list else recorder.record(given.experiments)
    print(recorder.status(given.experiments).to_string(index=False))
    for reason in left_out:
        print(f"Left out. {reason}", file=sys.stderr)
    return int(bool(left_out))


def verify(given: Namespace) -> int:
    """The status is 1 if any run's sample differs from its records."""
    from uctpt_core.evaluation.verify import verify as verify_run

    load, failed = memoised(uctpt.load_model), False
    for stored in find_runs(given.folder):
        device = given.device or stored.manifest["environments"][0]["device"]
        model = load(stored.manifest["model"]["name"], device, stored.manifest["precision"])
        verdict = verify_run(stored, model, given.data_root, given.images, given.seed)
        print(f"{stored.folder}: {verdict}", flush=True)
        failed |= not verdict.passed
    return int(failed)


def bench(given: Namespace) -> None:
    """Time each case in a process of its own."""
    from uctpt_core.bench.suite import benchmark, describe
    from uctpt_core.bench.workload import Workload

    options = _options(given, ["uc-tpt"])
    work = Workload(
        given.model, given.classes, given.images, given.device, given.precision, options
    )
    result = benchmark(work, _list(given.cases or ""))
    print(json.dumps(result, indent=1) if given.json else describe(result))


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
            "layout tried on": "real images" if entry.tried else "generated files",
            "download (untried)": entry.source.repo if entry.source else "by hand only",
        }
        for name, entry in DATASETS.items()
    ]
    table = pd.DataFrame(rows).assign(here=lambda frame: frame.here.map({True: "yes", False: "no"}))
    print(table.to_string(index=False))
    print(f"\nData root: {root}. No download has been tried against huggingface.co itself.")


def cache(given: Namespace) -> None:
    """Show the feature cache, after clearing it if asked."""
    store = FeatureCache()
    if given.action == "clear":
        store.clear()
    info = store.info()
    print(f"{info['folder']}: {info['entries']:,} entries, {info['bytes'] / 1e6:,.1f} MB")


def _list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _classes(given: Namespace) -> list[str] | None:
    if given.classes_file:
        return read_class_list(given.classes_file)
    if given.classes is None:
        return None
    return next(csv.reader([given.classes.replace("\n", " ")], skipinitialspace=True), [])


def _options(given: Namespace, methods: Any) -> dict[str, Any]:
    """The method options among the flags, checked before any model is loaded."""
    flags = {name: getattr(given, name, None) for name in ("views", "template", "checkpoint")}
    options = {name: value for name, value in flags.items() if value is not None}
    for pair in given.set:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE; got {pair!r}.")
        key = key.strip().replace("-", "_")
        if key in ("device", "precision"):
            setattr(given, key, value)
        else:
            options[key] = value
    for method in methods:
        preset(method, **options)
    return options


def _images(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    found = find_images(path) if path.is_dir() else [path]
    if not found:
        raise InputError(f"No images in {path}.")
    return found
