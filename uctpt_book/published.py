"""The figures that the UC-TPT paper and the A-TPT slides print, and arithmetic on them."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from uctpt_core.errors import InputError, unknown

ROW = ["model", "method", "setting"]
CELL = [*ROW, "dataset", "metric"]
AVERAGE = "average"
_FLOAT_SLACK = 1e-9


def results_folder() -> Path:
    """The ``results`` folder of the clone that a notebook runs in."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "results" / "published").is_dir():
            return folder / "results"
    raise InputError(
        "This needs the records in a clone of the project. Clone it, run "
        '`pip install ".[notebooks]"` there, and open the notebook from its notebooks folder.'
    )


def published_names(folder: Path) -> list[str]:
    """The names of the tables in ``folder``, sorted."""
    return sorted(path.stem for path in folder.glob("*.csv"))


def published(name: str, folder: Path) -> pd.DataFrame:
    """One table, such as ``"uc-tpt-table-01"``, with a row per printed figure.

    The columns are model, method, setting, dataset, metric and value. No setting is ``""``.
    """
    names = published_names(folder)
    if name not in names:
        raise unknown("published table", name, names)
    cells = pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
    return cells.astype({"value": float})


def printed_name(dataset: str) -> str:
    """A dataset's name in the tables. Their Food101 is the one with two class names swapped."""
    return "food101" if dataset == "food101-published" else dataset


def published_table(
    name: str, folder: Path, metrics: Sequence[str] | None = None, model: str | None = None
) -> pd.DataFrame:
    """One table laid out for display by :func:`wide`, cut to ``metrics`` and ``model``."""
    cells = published(name, folder)
    if model is not None:
        cells = _only(cells, "model", [model])
    if metrics is not None:
        cells = _only(cells, "metric", metrics)
    return wide(cells)


def wide(cells: pd.DataFrame) -> pd.DataFrame:
    """Cells with a column per dataset, or per metric if there is only one dataset.

    Rows and columns keep their order. A label that is the same in every row is dropped, but a
    single row keeps its method.
    """
    across = "dataset" if cells["dataset"].nunique() > 1 else "metric"
    labels = [key for key in CELL if key != across and cells[key].nunique() > 1] or ["method"]
    order = cells[labels].drop_duplicates().set_index(labels).index
    table = cells.pivot(index=labels, columns=across, values="value")
    return table.reindex(index=order, columns=cells[across].unique()).rename_axis(columns=None)


def rounding(value: float) -> float:
    """The most that rounding can have moved a printed figure: half a unit of its last digit.

    Both papers pad with zeros (12.45 in one table is 12.50 in another), so trailing zeros after
    the first decimal do not count as digits.
    """
    decimals = len(f"{value:.8f}".rstrip("0").partition(".")[2])
    return 0.5 / 10.0 ** max(decimals, 1)


def row_means(cells: pd.DataFrame, datasets: Sequence[str] | None = None) -> pd.DataFrame:
    """Each row's unweighted mean over ``datasets`` (default: all), as ``average`` cells.

    The ``rounding`` column holds the most that the rounding of the cells can have moved the mean.
    """
    cells = cells[cells["dataset"] != AVERAGE]
    if datasets is not None:
        cells = _only(cells, "dataset", datasets)
    rows = _with_rounding(cells).groupby([*ROW, "metric"], sort=False)
    return rows[["value", "rounding"]].mean().reset_index().assign(dataset=AVERAGE)


def shared_cells(
    first: pd.DataFrame, second: pd.DataFrame, ignore: Sequence[str] = ()
) -> pd.DataFrame:
    """The cells that both tables report, matched on every label not in ``ignore``.

    Beside the labels stand ``first``, ``second``, ``gap`` (first minus second), ``allowed`` (the
    rounding of both) and ``agrees`` (whether the gap is within that).
    """
    keys = [key for key in CELL if key not in ignore]
    both = _with_rounding(first).merge(_with_rounding(second), on=keys, validate="one_to_one")
    gap = both["value_x"] - both["value_y"]
    allowed = both["rounding_x"] + both["rounding_y"]
    return both[keys].assign(
        first=both["value_x"],
        second=both["value_y"],
        gap=gap,
        allowed=allowed,
        agrees=gap.abs() <= allowed + _FLOAT_SLACK,
    )


def checked_averages(folder: Path) -> pd.DataFrame:
    """Every printed average (``first``) against the mean of its own row (``second``).

    The columns are ``table`` and those of :func:`shared_cells`. An average printed without its
    row cannot be checked and is left out.
    """
    tables = {name: published(name, folder) for name in published_names(folder)}
    checks = [
        shared_cells(cells, row_means(cells)).assign(table=name) for name, cells in tables.items()
    ]
    return pd.concat(checks, ignore_index=True)


def side_by_side(pairs: pd.DataFrame, first: str, second: str) -> pd.DataFrame:
    """Rows of :func:`shared_cells` for display: two named figures under one short label.

    The label joins whatever tells the rows apart, so that the table fits a narrow screen.
    """
    keys = [key for key in CELL if key in pairs]
    varying = [key for key in keys if pairs[key].nunique() > 1] or keys
    labels = [", ".join(filter(None, row)) for row in pairs[varying].to_numpy()]
    table = pairs[["first", "second"]].set_axis([first, second], axis="columns")
    return table.set_axis(labels, axis="index")


def figure(cells: pd.DataFrame, **labels: str) -> float:
    """The one value with these labels, as in ``figure(cells, method="tpt", metric="ece")``."""
    for key, label in labels.items():
        cells = _only(cells, key, [label])
    if len(cells) != 1:
        raise ValueError(f"{len(cells)} cells match {labels}; give labels that leave one.")
    return float(cells["value"].iloc[0])


def _only(cells: pd.DataFrame, key: str, wanted: Sequence[str]) -> pd.DataFrame:
    known = list(cells[key].unique())
    for label in wanted:
        if label not in known:
            raise unknown(key, label, known)
    return cells[cells[key].isin(wanted)]


def _with_rounding(cells: pd.DataFrame) -> pd.DataFrame:
    return cells if "rounding" in cells else cells.assign(rounding=cells["value"].map(rounding))


def title_of(name: str) -> str:
    """Where a published table stands, such as "UC-TPT's Table 1" for ``uc-tpt-table-01``."""
    if name.startswith("a-tpt-"):
        return f"A-TPT's slides, {name.removeprefix('a-tpt-').replace('coop', 'CoOp')}"
    paper, kind, number = name.rsplit("-", 2)
    return f"{'CoTS' if paper == 'cots' else 'UC-TPT'}'s {kind.title()} {int(number)}"
