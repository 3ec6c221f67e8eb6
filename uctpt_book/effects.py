"""The book's first figure: Table 1's effects as published, beside ours."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uctpt_book import plots
from uctpt_book.blocks import MODELS, published_on_our_sets
from uctpt_book.claims import CLAIMS
from uctpt_book.study import Study
from uctpt_core.evaluation.intervals import Estimate

STYLES = (("o", "#0072B2"), ("s", "#E69F00"), ("^", "#009E73"), ("v", "#CC79A7"))
REACH = 16  # points either side of zero; a wider interval would squeeze every effect flat
ALT = "Five differences between methods, in ECE as published and as measured, and in confidence."


def effects_figure(study: Study) -> Figure:
    """A row for each claim of Table 1. Published figures are diamonds, and ours have intervals."""
    claims = [claim for claim in CLAIMS if claim.item == "Table 1"]
    figure, (ece, confidence) = plots.panels(2, height=4.8, sharey=True, width_ratios=(3, 2))
    legend = {}
    for row, claim in enumerate(claims):
        assert claim.printed
        printed, model = claim.printed.difference(study.published_folder, claim.metric)
        (legend[f"Published: {MODELS[model]}, ten sets"],) = ece.plot(printed, row - 0.25, "kD")
        evidence = study.evidence(claim)
        for place, (results, style) in enumerate(zip(evidence, STYLES, strict=False), 1):
            height, sets = row - 0.25 + 0.5 * place / len(evidence), ", ".join(results.each())
            theirs = published_on_our_sets(claim, results, study.published_folder)
            if list(theirs) == list(results.each()):
                mean = sum(theirs.values()) / len(theirs)
                (legend["Published for the line's model and sets"],) = ece.plot(
                    mean, height, "kD", fillstyle="none", zorder=3
                )
            label = f"Measured: {results.model_label}, {claim.images(results):,} images of {sets}"
            legend[label] = _mark(ece, claim.difference(results), height, *style)
            added = results.interval(claim.row, "confidence", claim.against)
            _mark(confidence, added, height, *style)
    for axis in (ece, confidence):
        axis.axvline(0, color="black", linewidth=0.6)
    ece.set_yticks(range(len(claims)), [f"{c.row}\nminus {c.against}" for c in claims])
    ece.set(xlabel="Difference in ECE (points).\nBelow zero favours the first.")
    ece.set(xlim=(-REACH - 0.5, REACH + 0.5))
    confidence.set(xlabel="Difference in\nconfidence (points)")
    ece.invert_yaxis()
    figure.legend(legend.values(), legend, loc="outside upper center", fontsize="small")
    return figure


def _mark(axis: Axes, found: Estimate, height: float, marker: str, colour: str) -> Any:
    """An estimate on its interval, which ends in an arrow where it runs out of reach."""
    axis.hlines(height, max(found.low, -REACH), min(found.high, REACH), color=colour)
    if found.low < -REACH:
        axis.plot(-REACH, height, "<", color=colour, markersize=4)
    if found.high > REACH:
        axis.plot(REACH, height, ">", color=colour, markersize=4)
    return axis.plot(found.value, height, marker, color=colour)[0]
