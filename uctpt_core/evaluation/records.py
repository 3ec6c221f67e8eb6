"""The record format, and reading it. A run is a folder with ``run.json`` and ``records/``."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet

from uctpt_core.data.textfiles import read_json
from uctpt_core.errors import InputError, first_line, unknown
from uctpt_core.evaluation.metrics import Scores

FORMAT = 1
MANIFEST = "run.json"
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
        **dict.fromkeys(("confidence_before", "mean_gate", "gradient_norm"), _NUMBER),
        **dict.fromkeys(("u_mean", "u_std", "u_norm_mean", "u_norm_std"), _NUMBER),
        **dict.fromkeys(("align_std", "variance_std", "jacobian_std"), _NUMBER),
        "running_range": _VECTOR,
        "signs": pa.binary(),
        **dict.fromkeys(("similarity_mean", "similarity_std", "drift"), _NUMBER),
        **dict.fromkeys(("prompt", "align", "variance", "jacobian", "gate"), _VECTOR),
    }
)


def part_files(folder: Path) -> list[Path]:
    """A run's Parquet files. Together they are its records; a row may occur twice."""
    return sorted((folder / "records").glob("[!.]*.parquet"))


def read_manifest(folder: Path) -> dict[str, Any]:
    """A run's settings, if this version can read its format."""
    manifest = read_json(folder / MANIFEST)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if version != FORMAT:
        raise InputError(f"{folder} has record format {version}; this version reads {FORMAT}.")
    return manifest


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

    def records(self, method: str | None = None, columns: list[str] | None = None) -> pd.DataFrame:
        """The rows of one method or of all, sorted by method and path."""
        if method is not None and method not in self.methods:
            raise unknown("method", method, self.methods)
        columns = ["method", "path", *columns] if columns is not None else SCHEMA.names
        filters = [("method", "=", method)] if method else None
        tables = [SCHEMA.empty_table().select(columns)]
        for file in part_files(self.folder):
            try:
                tables.append(
                    parquet.read_table(
                        file,
                        columns=columns,
                        filters=filters,
                        schema=SCHEMA,
                        page_checksum_verification=True,
                    )
                )
            except (OSError, pa.ArrowException) as error:
                if not file.exists():  # A running process has just merged the files.
                    return self.records(method, columns[2:])
                raise InputError(
                    f"{file} is damaged ({first_line(error)}). "
                    "Delete it and repeat the run to compute its rows again."
                ) from error
        frame = pa.concat_tables(tables).to_pandas().drop_duplicates(["method", "path"])
        return frame.sort_values(["method", "path"], ignore_index=True)

    def scores(self, method: str, paths: Any = None) -> Scores:
        """A method's logits and labels on the labelled images, or on those among ``paths``."""
        rows = self.records(method, ["label", "logits"])
        rows = rows[(rows.label >= 0) & (paths is None or rows.path.isin(paths))]
        logits = np.array(rows.logits.tolist(), np.float32).reshape(-1, len(self.classes))
        return Scores(logits, rows.label.to_numpy())

    def label(self, method: str) -> str:
        """How tables name a method."""
        entry = self.manifest["methods"][method]
        return f"{method} (random mapper)" if entry["random_mapper"] else method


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
