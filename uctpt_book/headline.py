"""The one table and one figure of the README, the front page and the findings."""

import pandas as pd
from matplotlib.figure import Figure

from uctpt_book import plots
from uctpt_book.agreement import TABLES, PublishedFigures, on_printed_sets
from uctpt_book.experiments import ALL_PAIRS
from uctpt_book.names import joined, written
from uctpt_book.published import published
from uctpt_book.results import Results
from uctpt_book.shelf import Shelf
from uctpt_core.method.presets import PAPER_METHODS

ALT = "For each method, a diamond for the published figure and a dot for ours."
# Either regulariser, with our two repairs or as printed.
READINGS = ["uc-tpt", "uc-tpt-literal", *ALL_PAIRS]
# Each of our rows, and the published row that it is held against.
ROWS = {method: method for method in PAPER_METHODS[:-1]}
ROWS |= {"a-tpt-released": "a-tpt"} | dict.fromkeys(READINGS, "uc-tpt")


def side_by_side(shelf: Shelf, results: Results, rows: dict[str, str] = ROWS) -> pd.DataFrame:
    """Accuracy and ECE for each of our ``rows``, as the paper has them and as we do."""
    theirs, columns = PublishedFigures(results.model_name, shelf.published_folder), {}
    for metric, heading in {"accuracy": "Accuracy", "ece": "ECE"}.items():
        columns[f"{heading}, paper"] = [theirs.mean(row, results, metric) for row in rows.values()]
        columns[f"{heading}, ours"] = [results.interval(row, metric).value for row in rows]
    return pd.DataFrame(columns, list(rows))


def table_1(shelf: Shelf) -> str:
    """Markdown: our Table 1 beside the paper's, under its caption. A subset's ECE is left out."""
    results = _best_evidence(shelf)
    if results.is_complete:
        table, note = _by_set(shelf, results), ": ours, with the paper's in brackets"
    else:
        table, note = _means_of_subsets(shelf, results), f", for {_sets(results)}"
    rows = [["Method", *table], ["---"] * (1 + table.shape[1])]
    rows += [[written(row), *table.loc[row]] for row in ROWS]
    caption = f"*In percent{note}. {results.source}*"
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", caption])


def effects_figure(study: Shelf) -> Figure:
    """The figures of :func:`table_1`, drawn as means over its sets."""
    results = _best_evidence(study)
    return (_draw_complete_sets if results.is_complete else _draw_subsets)(study, results)


def _best_evidence(shelf: Shelf) -> Results:
    """The complete sets if there are any, since only there can our ECE be the paper's."""
    cells = published(TABLES["ViT-B-16"], shelf.published_folder)
    results = on_printed_sets(shelf.clip("main"), cells)
    return results.on_complete_sets() or results


def _sets(results: Results) -> str:
    """Such as "EuroSAT", or "the mean of Flowers102 and EuroSAT"."""
    names = [written(name) for name in results.each()]
    return f"the mean of {joined(names)}" if len(names) > 1 else names[0]


def _by_set(shelf: Shelf, results: Results) -> pd.DataFrame:
    """Each set's accuracy and ECE, as "ours (the paper's)"."""
    columns = {}
    for name, one in results.each().items():
        text = side_by_side(shelf, one).map("{:.1f}".format)
        for heading, label in {"Accuracy": "accuracy", "ECE": "ECE"}.items():
            ours, theirs = text[f"{heading}, ours"], text[f"{heading}, paper"]
            columns[f"{written(name)} {label}"] = ours + " (" + theirs + ")"
    return pd.DataFrame(columns)


def _means_of_subsets(shelf: Shelf, results: Results) -> pd.DataFrame:
    table = side_by_side(shelf, results).drop(columns="ECE, ours")
    table["Overconfidence, ours"] = [results.interval(row, "gap").value for row in ROWS]
    return table.map("{:.1f}".format)


def _draw_complete_sets(study: Shelf, results: Results) -> Figure:
    table, places = side_by_side(study, results), range(0, -len(ROWS), -1)
    colours = [plots.colour(method) for method in ROWS.values()]
    figure, axes = plots.panels(2, height=3.8, sharey=True)
    for axis, heading in zip(axes, ("Accuracy", "ECE"), strict=True):
        theirs, ours = table[f"{heading}, paper"], table[f"{heading}, ours"]
        axis.hlines(places, theirs, ours, colours, linewidth=1)
        axis.plot(theirs, places, "D", color="black", fillstyle="none")
        axis.scatter(ours, places, color=colours)
        axis.set(xlabel=f"{heading} (%)", yticks=places, yticklabels=list(map(written, ROWS)))
    title = f"Published (diamonds) and ours (dots),\nfor {_sets(results)}"
    figure.suptitle(title, fontsize="medium")
    return figure


def _draw_subsets(study: Shelf, results: Results) -> Figure:
    """Each tuned method beside zero-shot: its ECE as published, and our overconfidence."""
    theirs, methods = side_by_side(study, results)["ECE, paper"], PAPER_METHODS[1:]
    figure, (ece, gap) = plots.panels(2, height=3, sharex=True, sharey=True)
    for place, method in enumerate(methods):
        ece.plot(theirs[method] - theirs["zero-shot"], -place, "D", color="black", fillstyle="none")
    ece.axvline(0, color="black", linewidth=0.6)
    ece.set(title="Published", xlabel="ECE above\nzero-shot's (points)")
    added = {method: results.estimate(method, "gap", "zero-shot") for method in methods}
    plots.forest(gap, added, "Overconfidence above\nzero-shot's (points)")
    gap.set_title(f"Ours, on {results.images:,} images")
    return figure
