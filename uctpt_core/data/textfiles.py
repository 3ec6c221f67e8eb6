"""Text, JSON and CSV files, as people and spreadsheets save them. A doubt is an error."""

import csv
import io
import json
import re
import warnings
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from uctpt_core.data.dataset import SPLITS, clean_name, match_key, split_name
from uctpt_core.data.images import SUFFIXES
from uctpt_core.errors import InputError

# Given every encoding that it knows, charset-normalizer garbles short lists.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
DELIMITERS = ",;\t|"
# Best first, where a file has several.
PATH_HEADERS = ("path", "filepath", "imagepath", "filename", "file", "imagefile", "image", "img")
LABEL_HEADERS = ("classname", "labelname", "label", "class", "category", "target")
Row = tuple[int, list[str]]  # line number and cells


def read_text(path: Path, encoding: str | None = None) -> str:
    """A text file in the ``encoding`` given; or else in UTF-8, UTF-16 or Windows-1252."""
    data = _read_bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive; save it as CSV or plain text.")
    if encoding:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"Cannot read {path} as {encoding}: {error}.") from error
    else:
        match = from_bytes(
            data, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False
        ).best()
        if match is None:
            raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252; name its --encoding.")
        if match.encoding not in ("ascii", "utf_8") and not match.bom:
            message = f"{path}: assuming the encoding {match.encoding}. If wrong, give --encoding."
            warnings.warn(message, stacklevel=1)
        text = str(match)
    text = text.removeprefix("\ufeff").rstrip("\x1a")  # DOS ends a file with the second.
    if re.search("[\x00-\x08\x0e-\x1f]", text):
        raise InputError(f"{path} has control characters. If it is text, name its --encoding.")
    return re.sub("\r*\n|\r", "\n", text)


def read_json(path: Path, encoding: str | None = None) -> Any:
    """A user's JSON file. A repeated key would lose an entry, so its lists are joined."""

    def joined(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and isinstance(value, list) and isinstance(found[key], list):
                warnings.warn(f"{path} has {key!r} twice; joining its two lists.", stacklevel=1)
                value = found[key] + value
            elif found.get(key, value) != value:
                raise InputError(f"{path} has {key!r} twice, with different values.")
            found[key] = value
        return found

    try:
        return json.loads(read_text(path, encoding), object_pairs_hook=joined)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from error


def read_labels(
    path: Path, encoding: str | None = None, split: str | None = None
) -> list[tuple[int, str, str]]:
    """(line, image path, label) for each row of a CSV. The label is "" if there is no column.

    With a ``split``, only the rows that have it in the column named "split".
    """
    text = read_text(path, encoding)
    tables = [rows_of(text, delimiter, path) for delimiter in DELIMITERS]
    for wanted in (2, 1):  # A path column alone is accepted only if no delimiter gives both.
        for rows in tables:
            start, columns = _find_columns(rows)
            if len(columns) == wanted:
                has_header = start and find_column(rows[start - 1][1], PATH_HEADERS) is not None
                header = rows[start - 1][1] if has_header else []
                left_out(path, start - bool(header), "above the table, taken for a title")
                left_out(path, len(re.findall(r'(?m)^[ "]*# ', text)), "begun with #, as comments")
                body = [row for row in rows[start:] if row[1] != header]
                return _labels(path, header, _of_split(path, header, body, split), columns)
    raise InputError(f"{path} has no header row with the columns 'path' and 'label'.")


def left_out(path: Path, rows: int, reason: str) -> None:
    """Say how many rows of a label file are not used, and why."""
    if rows:
        warnings.warn(f"{path}: leaving out {rows} row{'s' * (rows > 1)} {reason}.", stacklevel=1)


def rows_of(text: str, delimiter: str, path: Path) -> list[Row]:
    """The rows that say something, without comments or Excel's ``sep=`` line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            is_blank = not "".join(cells).strip(DELIMITERS + " ")
            if not is_blank and not re.match(r"\s*(# |sep=|```)", cells[0], re.IGNORECASE):
                rows.append((line, [cell.strip(" \t\xa0") for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}.") from error
    return rows


def find_column(cells: list[str], headers: tuple[str, ...]) -> int | None:
    """The place of the best of ``headers`` among ``cells``, whatever its case and spacing."""
    keys = [re.sub(r"[\W_]", "", match_key(cell)) for cell in cells]
    return next((keys.index(header) for header in headers if header in keys), None)


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _find_columns(rows: list[Row]) -> tuple[int, list[int]]:
    """The first data row, and the columns of the path and, if there is one, the label."""
    for index, (_, cells) in enumerate(rows[:20]):
        files = [at for at, cell in enumerate(cells) if Path(cell).suffix.lower() in SUFFIXES]
        if files:  # The data has begun with no header: only two columns leave no doubt.
            others = [at for at, cell in enumerate(cells) if cell and at != files[0]]
            return index, [files[0], *others] if len(others) < 2 else []
        found = [find_column(cells, PATH_HEADERS), find_column(cells, LABEL_HEADERS)]
        titles = [cell for cell in cells if cell and find_column([cell], ("split",)) is None]
        if found[0] is not None and (found[1] is not None or len(titles) == 1):
            return index + 1, [column for column in found if column is not None]
    return 0, []


def _of_split(path: Path, header: list[str], body: list[Row], split: str | None) -> list[Row]:
    column = find_column(header, ("split",))
    splits = (
        [split_name("".join(cells[column : column + 1])) for _, cells in body]
        if column is not None
        else []
    )
    if split is None:
        if len(set(splits)) > 1:
            warnings.warn(f"{path} has several splits; taking all. See --split.", stacklevel=1)
        return body
    if split not in splits:
        raise InputError(f"{path} has no rows with {split!r} in a column named 'split'.")
    strange = [name for name in splits if name not in SPLITS]
    left_out(path, len(strange), f"in no known split, such as {next(iter(strange), '')!r}")
    return [row for row, name in zip(body, splits, strict=True) if name == split]


def _labels(
    path: Path, header: list[str], body: list[Row], columns: list[int]
) -> list[tuple[int, str, str]]:
    width = max(len(header), max(columns) + 1)
    found = []
    for line, cells in body:
        padded = cells + [""] * width
        file, label = padded[columns[0]], padded[columns[1]] if len(columns) == 2 else ""
        if any(cells[width:]) or "\n" in file + label:
            raise InputError(f"{path}, line {line}: too many cells or an unclosed quote.")
        if not file or (len(columns) == 2 and not label):
            raise InputError(f"{path}, line {line}: no {'label' if file else 'path'} in {cells}.")
        found.append((line, file.strip().replace("\\", "/"), clean_name(label)))
    return found
