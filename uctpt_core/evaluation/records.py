"""The record format, and reading it. A run is a folder with ``run.json`` and ``records/``."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.parquet as parquet

from uctpt_core.errors import InputError, first_line, unknown
from uctpt_core.evaluation.manifest import MANIFEST, read_manifest, split_of
from uctpt_core.evaluation.metrics import BINS, Scores

RUNNING_RANGE = "running_range"  # Only earlier releases fill this column.
STAMP = b"uctpt"  # The key, in a Parquet file's metadata, of the run that it was written for.
BATCH_VALUES = 2_000_000  # How many logits are decoded at once.
_NUMBER, _VECTOR = pa.float32(), pa.list_(pa.float32())
# One row for each image and method. A column that does not apply is null.
SCHEMA = pa.schema(
    {
        "method": pa.string(),
        "path": pa.string(),
        "label": pa.int32(),
        "file_bytes": pa.int64(),
        "logits": _VECTOR,
        "prediction_before": pa.int32(),
        "confidence_before": _NUMBER,
        "mean_gate": _NUMBER,
        "gradient_norm": _NUMBER,
        "u_mean": _NUMBER,
        "u_std": _NUMBER,
        "u_norm_mean": _NUMBER,
        "u_norm_std": _NUMBER,
        "align_std": _NUMBER,
        "variance_std": _NUMBER,
        "jacobian_std": _NUMBER,
        RUNNING_RANGE: _VECTOR,
        "signs": pa.binary(),
        "similarity_mean": _NUMBER,
        "similarity_std": _NUMBER,
        "drift": _NUMBER,
        "prompt": _VECTOR,
        "align": _VECTOR,
        "variance": _VECTOR,
        "jacobian": _VECTOR,
        "gate": _VECTOR,
    }
)


def part_files(folder: Path) -> list[Path]:
    """A run's Parquet files. Together they are its records; a row may occur twice."""
    return sorted((folder / "records").glob("[!.]*.parquet"))


def open_part(file: Path) -> parquet.ParquetFile:
    """A Parquet file that is read a megabyte at a time, where the default would hold all of it."""
    return parquet.ParquetFile(
        file, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True
    )


def stamp(manifest: dict[str, Any]) -> dict[str, str]:
    """For each method, a digest of all that decides its rows. Every Parquet file carries these."""
    dataset, model = manifest["dataset"], manifest["model"]["fingerprint"]
    run = [dataset["name"], dataset["classes"], split_of(manifest), model]
    run += [manifest["precision"], manifest["seed"], manifest.get("preprocessing")]
    digests = {}
    for method, entry in manifest["methods"].items():
        # A behaviour may be filled in later, and its last digits depend on the machine.
        fixed = {key: value for key, value in entry.items() if key != "behaviour"}
        text = json.dumps([run, fixed], sort_keys=True)
        digests[method] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return digests


@dataclass(frozen=True)
class Run:
    """A stored run: one dataset, model and seed, and any number of methods."""

    folder: Path
    manifest: dict[str, Any]

    @property
    def methods(self) -> list[str]:
        """In the order in which they were added."""
        return list(self.manifest["methods"])

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the logits."""
        return self.manifest["dataset"]["classes"]

    @property
    def split(self) -> str:
        """``test``, ``val`` or ``train``; or ``all`` for data that is not divided."""
        return split_of(self.manifest)

    def records(
        self,
        method: str | None = None,
        columns: list[str] | None = None,
        paths: Collection[str] | None = None,
    ) -> pd.DataFrame:
        """The rows of one method or of all, on ``paths`` or on all, sorted by method and path."""
        wanted = SCHEMA.names if columns is None else columns
        for column in wanted:
            if column not in SCHEMA.names:
                raise unknown("column", column, SCHEMA.names)
        columns = list(dict.fromkeys(["method", "path", *wanted]))  # Each once, in this order.
        batches = self._batches([method] if method else None, columns, paths)
        frame = pa.concat_tables([SCHEMA.empty_table().select(columns), *batches]).to_pandas()
        frame = frame.drop_duplicates(["method", "path"])
        return frame.sort_values(["method", "path"], ignore_index=True)

    def scores(self, method: str, paths: Any = None) -> Scores:
        """A method's logits and labels on the labelled images, or on those among ``paths``."""
        return self.scores_of_each([method], paths)[method]

    def scores_of_each(
        self, methods: Sequence[str], paths: Any = None, bins: int = BINS
    ) -> dict[str, Scores]:
        """:meth:`scores` of several methods, in one pass over the files and with no spare copy."""
        index = self.records(columns=["label"], paths=paths).query("label >= 0")
        rows = {method: index[index.method == method] for method in methods}
        places = {method: pd.Index(own.path) for method, own in rows.items()}
        logits = {m: np.empty((len(own), len(self.classes)), np.float32) for m, own in rows.items()}
        for batch in self._batches(methods, ["method", "path", "logits"], paths):
            values = compute.list_flatten(batch["logits"]).to_numpy().reshape(len(batch), -1)
            names, files = batch["method"].to_numpy(), batch["path"].to_numpy()
            for method in set(names):
                own = np.flatnonzero(names == method)
                place = places[method].get_indexer(files[own])  # -1 for an unlabelled image
                logits[method][place[place >= 0]] = values[own[place >= 0]]
        return {
            method: Scores(logits[method], own.label.to_numpy(), bins, own.path.to_numpy())
            for method, own in rows.items()
        }

    def predictions(self, method: str | None = None) -> pd.DataFrame:
        """A row for each image of one method or of all, with class names for indices.

        The columns are ``method``, ``path``, the true ``label``, the ``prediction``, its
        ``confidence``, and whether it is ``correct``. Without a label, that is missing too.
        """
        names, tables = np.array([*self.classes, None]), []  # The label -1 takes the last.
        for own in [method] if method else self.methods:
            rows = self.records(own, ["label", "logits"])
            logits = np.array(list(rows.logits), np.float32).reshape(-1, len(self.classes))
            scores = Scores(logits, rows.label.to_numpy())
            table = rows[["method", "path"]].assign(
                label=names[scores.labels],
                prediction=names[logits.argmax(-1)],
                confidence=scores.confidence,
                correct=pd.Series(scores.correct, dtype="boolean").where(rows.label >= 0),
            )
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def has_memory(self, method: str) -> bool:
        """Whether a method's result on an image depends on the images before it."""
        entry = self.manifest["methods"][method]
        return "order" in entry or entry["settings"].get("normalisation") == "running"

    def label(self, method: str) -> str:
        """How tables name a method. A dagger marks one that sees other test images."""
        entry = self.manifest["methods"][method]
        if "imported" in entry:
            return f"{method} (imported)"
        label = f"{method} (random mapper)" if entry["random_mapper"] else method
        return f"{label} †" if self.has_memory(method) else label

    def _batches(
        self, methods: Sequence[str] | None, columns: list[str], paths: Collection[str] | None
    ) -> Iterator[pa.Table]:
        """The wanted rows, a few at a time. A row may occur twice."""
        for method in methods or ():
            if method not in self.methods:
                raise unknown("method", method, self.methods)
        wanted = compute.field("method").isin(pa.array(methods or self.methods, pa.string()))
        if paths is not None:
            wanted &= compute.field("path").isin(pa.array(list(paths), pa.string()))
        files = part_files(self.folder)
        stored = Run(self.folder, read_manifest(self.folder))  # It may have gained methods since.
        for file in files:
            try:
                for batch in stored._read_part(file, columns):
                    if len(chosen := batch.filter(wanted)):
                        yield chosen
            except (OSError, pa.ArrowException) as error:
                if not file.exists():  # A running process has just merged the files.
                    yield from self._batches(methods, columns, paths)
                    return
                raise InputError(
                    f"{file} is damaged ({first_line(error)}). "
                    "Delete it and repeat the run to compute its rows again."
                ) from error

    def _read_part(self, file: Path, columns: list[str]) -> Iterator[pa.Table]:
        """One file's rows, if the file belongs to this run."""

        def refuse(reason: str) -> InputError:
            return InputError(f"{file} does not belong to this run: {reason}. Move it away.")

        classes = len(self.classes)
        with open_part(file) as part:
            if missing := set(SCHEMA.names) - set(part.schema_arrow.names):
                raise refuse(f"it has no column {min(missing)!r}")
            written_for = json.loads((part.schema_arrow.metadata or {}).get(STAMP, "null"))
            if written_for is None and self.manifest.get("stamped"):
                raise refuse("it was written by another program or release")
            if written_for and not written_for.items() <= stamp(self.manifest).items():
                raise refuse("it was written for other data, weights, seed or settings")
            schema = SCHEMA.empty_table().select(columns).schema
            for batch in part.iter_batches(max(1, BATCH_VALUES // classes), columns=columns):
                table = pa.Table.from_batches([batch]).cast(schema)
                if strange := set(table["method"].unique().to_pylist()) - set(self.methods):
                    raise refuse(f"it has the method {strange.pop()!r}")
                if "logits" in columns and _lengths(table["logits"]) - {classes}:
                    raise refuse(f"its logits are not for {classes} classes")
                yield table


def _lengths(lists: pa.ChunkedArray) -> set[int | None]:
    return set(compute.list_value_length(lists).unique().to_pylist())


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open the run in ``folder``."""
    if not (Path(folder) / MANIFEST).is_file():
        raise InputError(f"{folder} is not a run: it has no {MANIFEST}.")
    return Run(Path(folder), read_manifest(Path(folder)))


def find_runs(folder: str | os.PathLike[str]) -> list[Run]:
    """The run in ``folder``, or every run below it."""
    runs = [load_run(file.parent) for file in sorted(Path(folder).rglob(MANIFEST))]
    if not runs:
        raise InputError(f"No run in {folder}: found no {MANIFEST}.")
    return runs


def runs_in(given: Any) -> list[Run]:
    """The runs in a run, a folder, or a list of either. A run that is named twice counts once."""
    if isinstance(given, Run):
        return [given]
    if isinstance(given, str | os.PathLike):
        return find_runs(given)
    if not isinstance(given, Iterable) or not (parts := list(given)):
        raise InputError(f"Expected a run, a folder of runs, or a list of them; got {given!r}.")
    return list({run.folder.resolve(): run for part in parts for run in runs_in(part)}.values())
