"""Files of class names. A layout that could be read in two ways is refused, with its line."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from uctpt_core.data.textfiles import DELIMITERS, Row, find_column, read_json, read_text, rows_of
from uctpt_core.errors import InputError

NAME_HEADERS: tuple[str, ...] = ("classname", "labelname", "label", "class", "category", "name")
NAME_HEADERS += ("classnames", "classes", "labels", "categories", "names")
ID_HEADERS = ("id", "index", "idx", "classid", "labelid", "label", "class", "category", "target")
# "0 cat", "1. cat", "- cat", "n01440764 tench" and "'cat'"; but not a year, as in "2012 Acura".
MARKER = r"(\d{1,3}[.:)]?|[-*•]|n\d{8})\s|'.+'$"
ADVICE = "Write one name to a line, under a line that says 'class'."


class NumberedNames(list[str]):
    """Names in the order of their ids. Numeric labels mean those ids, which may start at 1."""

    def __init__(self, path: Path, pairs: Iterable[tuple[str, str]]) -> None:
        ordered = sorted(((int(number), name) for number, name in pairs), key=lambda pair: pair[0])
        super().__init__(name for _, name in ordered)
        self.ids = [number for number, _ in ordered]
        if len(set(self.ids)) < len(self.ids):
            raise InputError(f"{path} gives two classes the same number. {ADVICE}")

    @property
    def are_counted(self) -> bool:
        """Whether the ids count up from 0 or 1."""
        return self.ids[0] < 2 and self.ids[-1] - self.ids[0] == len(self) - 1


def read_class_list(path: Path, encoding: str | None = None) -> Any:
    """Names one to a line, or all on one line, or in a CSV's column; or JSON's list or object."""
    text = "" if path.suffix.lower() == ".json" else read_text(path, encoding).rstrip() + "\n"
    if not text or text.strip()[:1] + text.strip()[-1:] in ("[]", "{}"):
        classes = read_json(path, encoding)
        is_list = isinstance(classes, list) and all(isinstance(name, str) for name in classes)
        if not is_list and not isinstance(classes, dict):
            raise InputError(f"{path} must hold a JSON list of class names, or an object.")
        return classes
    # The delimiter is the one that splits the most lines.
    tables = [rows_of(text, delimiter, path) for delimiter in DELIMITERS]
    rows = max(tables, key=lambda rows: sum(len(cells) > 1 for _, cells in rows))
    for line, cells in rows:
        if any("\n" in cell for cell in cells):
            raise InputError(f"{path}, line {line}: a quote is not closed.")
    if _has_no_names(rows):
        raise InputError(f"{path}, line {rows[0][0]}: a header, but no names under it. {ADVICE}")
    if len(rows) < 2:
        names = [cell for _, cells in rows for cell in cells if cell]
        if names and all(name[0] == name[-1] == "'" for name in names):
            raise InputError(
                f"{path}, line {rows[0][0]}: are the quotes part of the names? {ADVICE}"
            )
        return names
    start = _header_place(path, rows)
    if start is None:
        return _without_header(path, rows)
    if start:
        warnings.warn(f"{path}: taking {rows[0][1][0]!r} for a title.", stacklevel=1)
    header = rows[start][1]
    return _under_header(path, header, [row for row in rows[start + 1 :] if row[1] != header])


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _has_no_names(rows: list[Row]) -> bool:
    """Whether the file is a header alone, or a column of ids alone."""
    if not rows:
        return False
    header, body = _filled(rows[0][1]), [cell for _, cells in rows[1:] for cell in _filled(cells)]
    if any(find_column([cell], NAME_HEADERS + ID_HEADERS) is None for cell in header):
        return False
    # Under "class", numbers may be the names themselves, as for handwritten digits.
    are_ids = find_column(header, NAME_HEADERS) is None and all(map(str.isdecimal, body))
    return are_ids or not body


def _header_place(path: Path, rows: list[Row]) -> int | None:
    """The header is the first row, or one set off from a title by a gap or by its columns."""
    for place, (line, cells) in enumerate(rows[:5]):
        if find_column(cells, NAME_HEADERS) is None:
            continue
        if place == 0 or len(_filled(cells)) > 1 or line > rows[place - 1][0] + 1:
            return place
        if place == 1 and " " in rows[0][1][0]:
            raise InputError(f"{path}, line {line}: is {cells[0]!r} a header or a class? {ADVICE}")
    return None


def _under_header(path: Path, header: list[str], body: list[Row]) -> list[str]:
    """The names in the named column, in the order of their ids if they have any."""
    if len(header) == 1:  # A name may hold a comma: "tench, Tinca tinca".
        return [", ".join(_filled(cells)) for _, cells in body]
    table = [cells + [""] * len(header) for _, cells in body]
    is_number = [all(cells[at].isdecimal() for cells in table) for at in range(len(header))]
    of_words = ["" if number else title for title, number in zip(header, is_number, strict=True)]
    of_numbers = [title if number else "" for title, number in zip(header, is_number, strict=True)]
    names, ids = find_column(of_words, NAME_HEADERS), find_column(of_numbers, ID_HEADERS)
    if names is None:
        return _without_header(path, body)
    if ids is not None:
        return NumberedNames(path, ((cells[ids], cells[names]) for cells in table))
    return [cells[names] for cells in table]


def _without_header(path: Path, rows: list[Row]) -> list[str]:
    (line, first), lines = rows[0], [line for line, _ in rows]
    only_the_first_stands_apart = (
        len(rows) > 2 and lines[1] > line + 1 and lines[-1] - lines[1] == len(rows) - 2
    )
    if first[0].endswith(":") or only_the_first_stands_apart:
        raise InputError(f"{path}, line {line}: is {first[0]!r} a title or a class? {ADVICE}")
    table = [_filled(cells) for _, cells in rows]
    for body in (table, table[1:]):  # Numbered names, perhaps under a header that we do not know.
        if body and all(len(cells) == 2 and cells[0].isdecimal() for cells in body):
            return NumberedNames(path, ((number, name) for number, name in body))
        if body and all(len(cells) == 2 and cells[1].isdecimal() for cells in body):
            numbered = NumberedNames(path, ((number, name) for name, number in body))
            if numbered.are_counted:  # Otherwise the number after a name could be a count.
                return numbered
    if all(re.match(MARKER, cells[0]) for cells in table):
        raise InputError(
            f"{path}, line {line}: is the start of {first[0]!r} part of the name? {ADVICE}"
        )
    for line, cells in rows:
        runs_on = len(_filled(cells)) > 1 and not cells[-1] and len(cells) != len(rows[-1][1])
        if runs_on or all(len(cells) > 1 for cells in table):
            raise InputError(f"{path}, line {line}: is this one class or several? {ADVICE}")
    if joined := [", ".join(cells) for cells in table if len(cells) > 1]:
        warnings.warn(f"{path}: taking {joined[0]!r} for one class.", stacklevel=1)
    return [", ".join(cells) for cells in table]
