"""Drawing the three kinds of figure. Each function takes data, and some an axis."""

import math
import textwrap
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uctpt_core.evaluation.binomial import proportion_interval
from uctpt_core.evaluation.metrics import Scores, bin_index, measure, risk_by_coverage
from uctpt_core.figure import PaperFigure
from uctpt_core.report.colours import MARKERS, palette
from uctpt_core.report.typesetting import as_text

STYLE: Any = {
    "text.parse_math": False,  # A $ in a user's name stays a $.
    "text.usetex": False,
    "font.size": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
COLUMNS = 3


def draw_reliability(axis: Axes, confidence: Any, correct: Any, bins: int, colour: str) -> None:
    """Each bin's accuracy as a bar with its 95% interval and size, and its confidence as a dash."""
    index = bin_index(np.asarray(confidence), bins)
    filled, sizes = np.unique(index, return_counts=True)
    hits, sureness = (np.bincount(index, values)[filled] for values in (correct, confidence))
    centres, width = (filled + 0.5) / bins, 1 / bins
    axis.bar(centres, hits / sizes, width, color=colour, alpha=0.5, edgecolor="white")
    for centre, right, size in zip(centres, hits, sizes, strict=True):
        axis.vlines(centre, *proportion_interval(int(right), int(size)), colour, linewidth=0.7)
        axis.text(centre, 1.02, size, fontsize=5, rotation=90, ha="center", va="bottom")
    axis.hlines(sureness / sizes, centres - width / 2, centres + width / 2, "black", linewidth=0.8)
    axis.plot([0, 1], [0, 1], ":", color="grey", linewidth=0.8)
    axis.set(xlim=(0, 1), ylim=(0, 1.15), xlabel="Confidence", ylabel="Accuracy")


def draw_accuracy_ece(axis: Axes, points: pd.DataFrame, colours: Mapping[str, str]) -> list[Any]:
    """A marker for each row of ``points``, at its ``ece`` and ``accuracy``. Returns the markers."""
    markers = []
    for place, (name, row) in enumerate(points.iterrows()):
        # Hollow, and of several sizes, so that methods with one result all show.
        style: Any = {
            "color": colours[name],
            "fillstyle": "none",
            "markersize": 6 + 3 * (place % 3),
        }
        markers += axis.plot(row.ece, row.accuracy, MARKERS[place % len(MARKERS)], **style)
    axis.set(xlabel="ECE (%)", ylabel="Accuracy (%)")
    return markers


def reliability_figure(scores: Mapping[str, Scores], colours: Mapping[str, str]) -> Figure:
    """A reliability diagram for each method, in the ECE's own bins."""
    columns = min(COLUMNS, len(scores))
    rows = math.ceil(len(scores) / columns)
    figure = PaperFigure(figsize=(max(3.4, 2.5 * columns), 2.6 * rows + 0.4), layout="constrained")
    for place, (method, own) in enumerate(scores.items(), start=1):
        axis = figure.add_subplot(rows, columns, place)
        draw_reliability(axis, own.confidence, own.correct, own.bins, colours[method])
        axis.set_title(f"{method}\nECE {measure(own, 'ece'):.1f}%, {own.bins} bins", fontsize=9)
    return figure


def accuracy_figure(scores: Mapping[str, Scores], colours: Mapping[str, str]) -> Figure:
    """Each method as a point."""
    figure = PaperFigure(layout="constrained")
    points = {m: [measure(own, m) for own in scores.values()] for m in ("accuracy", "ece")}
    markers = draw_accuracy_ece(figure.subplots(), pd.DataFrame(points, list(scores)), colours)
    _add_legend(figure, markers, list(scores))
    return figure


def risk_figure(scores: Mapping[str, Scores], colours: Mapping[str, str]) -> Figure:
    """The error rate among the most confident images, as more of them are kept."""
    figure = PaperFigure(layout="constrained")
    axis, lines = figure.subplots(), []
    for dashes, (method, own) in zip(cycle(("-", "--", "-.", ":")), scores.items()):
        kept = 100 * np.arange(1, len(own) + 1) / len(own)
        lines += axis.plot(kept, 100 * risk_by_coverage(own), dashes, color=colours[method])
    axis.set(xlabel="Coverage (%)", ylabel="Risk: error rate (%)", xlim=(0, 100))
    names = [f"{method} (AURC {measure(own, 'aurc'):.1f})" for method, own in scores.items()]
    _add_legend(figure, lines, names)
    return figure


def average_figure(points: pd.DataFrame, names: Mapping[str, str], footer: str) -> Figure:
    """Each row of ``points``, with bars of its ``ece_sd`` and ``accuracy_sd`` where it has them."""
    with rc_context(STYLE):
        figure = PaperFigure(layout="constrained")
        axis, colours = figure.subplots(), palette(list(points.index))
        for name, row in points.dropna().iterrows():
            spread = {"xerr": row.ece_sd, "yerr": row.accuracy_sd}
            axis.errorbar(row.ece, row.accuracy, **spread, color=colours[name], linewidth=0.7)
        markers = draw_accuracy_ece(axis, points, colours)
        _add_legend(figure, markers, [as_text(row, names.get(row, row)) for row in points.index])
        if footer:
            add_footer(figure, footer)
    return figure


def add_footer(figure: Figure, text: str) -> None:
    """Small print under a figure, which grows to hold it."""
    lines = textwrap.wrap(text, int(20 * figure.get_figwidth()))
    figure.set_figheight(figure.get_figheight() + 0.11 * len(lines))
    figure.supxlabel("\n".join(lines), fontsize=6)


def _add_legend(figure: Figure, handles: list[Any], names: list[str]) -> None:
    """A legend beside the plot, in a figure that is made large enough for all of it."""
    legend = figure.legend(handles, names, loc="outside right upper", fontsize=8)
    box = legend.get_window_extent()
    figure.set_size_inches(4.2 + box.width / figure.dpi, max(3.4, 0.3 + box.height / figure.dpi))


FIGURES = {
    "reliability": reliability_figure,
    "accuracy-ece": accuracy_figure,
    "risk-coverage": risk_figure,
}
