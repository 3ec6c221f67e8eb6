"""The one table and one figure of the README, the front page and the findings."""

import pandas as pd
from matplotlib.figure import Figure

from uctpt_book import plots
from uctpt_book.names import joined, written
from uctpt_book.published import published
from uctpt_book.results import Results
from uctpt_book.shelf import Shelf
from uctpt_core.method.presets import PAPER_METHODS

ALT = "For each method, its published change in ECE from zero-shot, and ours in overconfidence."


def published_table_1(shelf: Shelf, results: Results) -> pd.DataFrame:
    """Table 1's accuracy and ECE for each method, as means over the sets of ``results``."""
    cells = published("uc-tpt-table-01", shelf.published_folder)
    cells = cells[cells.dataset.isin(list(results.each()))]
    return cells.pivot_table("value", "method", "metric").loc[list(PAPER_METHODS)]


def table_1(shelf: Shelf) -> str:
    """Markdown: our Table 1 beside the paper's, under its caption. A subset's ECE is left out."""
    results = shelf.clip("main")
    theirs = published_table_1(shelf, results)

    def ours(metric: str) -> list[str]:
        return [f"{results.interval(method, metric).value:.1f}" for method in PAPER_METHODS]

    columns = {
        "Method": list(map(written, PAPER_METHODS)),
        "Accuracy, paper": [f"{value:.1f}" for value in theirs.accuracy],
        "Accuracy, ours": ours("accuracy"),
        "ECE, paper": [f"{value:.1f}" for value in theirs.ece],
        **({"ECE, ours": ours("ece")} if results.is_complete else {}),
        "Overconfidence, ours": ours("gap"),
    }
    rows = [list(columns), ["---"] * len(columns), *zip(*columns.values(), strict=True)]
    sets = joined([written(name) for name in results.each()])
    caption = f"*In percent, as means over {sets}. {results.source}*"
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", caption])


def effects_figure(study: Shelf) -> Figure:
    """Each tuned method beside zero-shot: its ECE as published, and our overconfidence."""
    results, methods = study.clip("main"), PAPER_METHODS[1:]
    theirs = published_table_1(study, results).ece
    figure, (ece, gap) = plots.panels(2, height=3, sharex=True, sharey=True)
    for place, method in enumerate(methods):
        ece.plot(theirs[method] - theirs["zero-shot"], -place, "D", color="black", fillstyle="none")
        if results.is_complete:
            ours = results.interval(method, "ece", "zero-shot").value
            ece.plot(ours, -place, "o", color=plots.colour(method))
    ece.axvline(0, color="black", linewidth=0.6)
    title = "Published (diamonds) and ours" if results.is_complete else "Published"
    ece.set(title=title, xlabel="ECE above\nzero-shot's (points)")
    added = {method: results.estimate(method, "gap", "zero-shot") for method in methods}
    plots.forest(gap, added, "Overconfidence above\nzero-shot's (points)")
    gap.set_title(f"Ours, on {results.images:,} images")
    return figure
