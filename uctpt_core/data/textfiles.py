"""Class lists and CSV files, as people and spreadsheets save them."""

import codecs
import csv
import io
import json
import re
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

from uctpt_core.data.dataset import clean_name, match_key
from uctpt_core.data.images import SUFFIXES
from uctpt_core.errors import InputError

DELIMITERS = ",;\t|"
# Best first, where a file has several.
PATH_HEADERS = ("path", "filepath", "imagepath", "filename", "file", "imagefile", "image", "img")
LABEL_HEADERS = ("classname", "labelname", "label", "class", "category", "target")
NAME_HEADERS = (
    *LABEL_HEADERS[:-1],
    "name",
    "classnames",
    "classes",
    "labels",
    "categories",
    "names",
)
ID_HEADERS = ("id", "index", "idx", "classid", "labelid", *LABEL_HEADERS)
Row = tuple[int, list[str]]  # line number and cells


def read_text(path: Path) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a mark, or else Windows-1252."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive; save it as CSV or plain text.")
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data:
        encodings = ["utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding).rstrip("\x1a")
        except UnicodeDecodeError:
            continue
        if not re.search("[\x00-\x08\x0e-\x1f]", text):
            return re.sub("\r*\n|\r", "\n", text)
    raise InputError(f"{path} has control characters, or is not UTF-8, UTF-16 or Windows-1252.")


def read_json(path: Path) -> Any:
    """A JSON file in any of :func:`read_text`'s encodings."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from error


def read_labels(path: Path) -> list[tuple[int, str, str]]:
    """(line, image path, label) for each row of a CSV. The label is "" if there is no column."""
    text = read_text(path)
    for wanted in (2, 1):  # A path column alone is accepted only if no delimiter gives both.
        for delimiter in DELIMITERS:
            rows = _rows(text, delimiter, path)
            start, columns = _find_columns(rows)
            if len(columns) == wanted:
                return _labels(path, rows, start, columns)
    raise InputError(f"{path} has no header row with the columns 'path' and 'label'.")


def read_class_list(path: Path) -> list[str]:
    """Names one to a line, or all on one line, or in a CSV's named column, or a JSON list."""
    if path.suffix.lower() == ".json":
        names = read_json(path)
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{path} must hold a JSON list of class names.")
        return names
    text = read_text(path)
    tables = [_rows(text, delimiter, path) for delimiter in DELIMITERS]
    tables.sort(key=lambda rows: -sum(len(cells) > 1 for _, cells in rows))
    for rows in tables:
        if (names := _named_column(path, rows)) is not None:
            return names
    rows = tables[0]
    if len(rows) == 1:
        return [cell for cell in rows[0][1] if cell]
    gaps = [b - a > 1 for (a, _), (b, _) in pairwise(rows)]
    if rows and (rows[0][1][0].endswith(":") or (gaps[0] and len(gaps) > 1 and not any(gaps[1:]))):
        raise InputError(
            f"{path}, line {rows[0][0]}: is {rows[0][1][0]!r} a title or a class? "
            "Delete it, or put a line that says 'class' above the first class."
        )
    filled = [[cell for cell in cells if cell] for _, cells in rows]
    for body in (filled, filled[1:]):  # Numbered names, perhaps under a header we do not know.
        if body and all(len(cells) == 2 and cells[0].isdecimal() for cells in body):
            return [name for _, name in sorted(body, key=lambda cells: int(cells[0]))]
    return [", ".join(cells) for cells in filled]  # A name may hold one: "tench, Tinca tinca".


def _rows(text: str, delimiter: str, path: Path) -> list[Row]:
    """The rows that say something, without comments or Excel's ``sep=`` line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    said = [(line, cells) for line, cells in rows if "".join(cells).strip(DELIMITERS + " ")]
    return [row for row in said if not re.match(r"# |sep=|```", row[1][0], re.IGNORECASE)]


def _column(cells: list[str], headers: tuple[str, ...]) -> int | None:
    keys = [re.sub(r"[\W_]", "", match_key(cell)) for cell in cells]
    return next((keys.index(header) for header in headers if header in keys), None)


def _find_columns(rows: list[Row]) -> tuple[int, list[int]]:
    """The first data row, and the columns of the path and, if there is one, the label."""
    for index, (_, cells) in enumerate(rows[:20]):
        files = [at for at, cell in enumerate(cells) if Path(cell).suffix.lower() in SUFFIXES]
        if files:  # The data has begun with no header: only two columns leave no doubt.
            others = [at for at, cell in enumerate(cells) if cell and at != files[0]]
            return index, [files[0], *others] if len(others) < 2 else []
        found = [_column(cells, PATH_HEADERS), _column(cells, LABEL_HEADERS)]
        if found[0] is not None and (found[1] is not None or sum(map(bool, cells)) == 1):
            return index + 1, [column for column in found if column is not None]
    return 0, []


def _labels(
    path: Path, rows: list[Row], start: int, columns: list[int]
) -> list[tuple[int, str, str]]:
    header = rows[start - 1][1] if start else []
    width = max(len(header), max(columns) + 1)
    found = []
    for line, cells in rows[start:]:
        if cells == header:
            continue
        if any(cells[width:]) or any("\n" in cells[at] for at in columns if at < len(cells)):
            raise InputError(f"{path}, line {line}: too many cells or an unclosed quote.")
        file, label = [*((cells + [""] * width)[at] for at in columns), ""][:2]
        if not file or (len(columns) == 2 and not label):
            raise InputError(f"{path}, line {line}: no {'label' if file else 'path'} in {cells}.")
        found.append((line, file.replace("\\", "/"), clean_name(label)))
    return found


def _named_column(path: Path, rows: list[Row]) -> list[str] | None:
    """The names under a header, in the order of their ids if they have any."""
    for index, (_, header) in enumerate(rows[:5]):
        if _column(header, NAME_HEADERS) is None:
            continue
        above = [" ".join(cells).strip() for _, cells in rows[:index]]
        gap = index and rows[index][0] > rows[index - 1][0] + 1
        if sum(map(bool, header)) == 1 and not gap and not all(" " in text for text in above):
            return None  # One word below other single words is a class, such as "label".
        if above:
            warnings.warn(f"{path}: taking {above[0]!r} for a title.", stacklevel=1)
        body = [cells for _, cells in rows[index + 1 :] if cells != header]
        if len(header) == 1:
            return [", ".join(filter(None, cells)) for cells in body]
        body = [cells + [""] * len(header) for cells in body]
        numbers = [at for at in range(len(header)) if all(row[at].isdecimal() for row in body)]
        words = ["" if at in numbers else cell for at, cell in enumerate(header)]
        if (column := _column(words, NAME_HEADERS)) is None:
            return None
        ids = _column([c if at in numbers else "" for at, c in enumerate(header)], ID_HEADERS)
        return [
            row[column]
            for row in (body if ids is None else sorted(body, key=lambda row: int(row[ids])))
        ]
    return None
