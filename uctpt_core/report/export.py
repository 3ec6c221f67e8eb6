"""Predictions as CSV for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from uctpt_core.errors import InputError
from uctpt_core.evaluation.records import Run
from uctpt_core.files import atomic_write

# What a spreadsheet would run as a formula, or turn into a number, date or truth value.
NOT_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|\d[\d\s.,:/%e+\-]*$|(true|false)$", re.IGNORECASE)


def as_text(cell: Any) -> Any:
    """Put the spreadsheets' apostrophe before text that they would otherwise interpret."""
    return f"'{cell}" if isinstance(cell, str) and NOT_TEXT.match(cell) else cell


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """UTF-8 with the mark that Excel needs in order to read accents."""
    text = io.StringIO()
    writer = csv.writer(text)
    for index, row in enumerate(rows):
        if index == 0:
            writer.writerow(row)
        writer.writerow(map(as_text, row.values()))
    with atomic_write(path) as file:
        file.write(text.getvalue().encode("utf-8-sig", errors="backslashreplace"))


def check_is_an_export(path: Path) -> None:
    """Refuse to replace a file that holds anything but predictions exported earlier."""
    if path.resolve().is_file():
        with path.resolve().open("rb") as file:
            first_line = file.readline(100)
        if first_line and b"path,label,confidence" not in first_line:
            raise InputError(f"{path} holds something other than predictions; choose another name.")


def prediction_rows(run: Run) -> Iterator[dict[str, Any]]:
    """Each record's path, predicted ``label``, confidence and, if known, true label."""
    for method in run.methods:
        for row in run.predictions(method).fillna({"label": ""}).itertuples():
            yield {
                "path": row.path,
                "label": row.prediction,
                "confidence": round(row.confidence, 6),
                "true_label": row.label,
                "method": method,
                "dataset": run.manifest["dataset"]["name"],
                "model": run.manifest["model"]["label"],
                "seed": run.manifest["seed"],
                "split": run.split,
            }
