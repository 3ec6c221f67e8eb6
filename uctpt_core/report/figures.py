"""A run's figures for a paper: reliability, accuracy against ECE, and risk against coverage."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uctpt_core.evaluation.binomial import proportion_interval
from uctpt_core.evaluation.metrics import BINS, Scores, bin_index, measure, risk_by_coverage
from uctpt_core.evaluation.records import Run, runs_in
from uctpt_core.files import atomic_write, check_output
from uctpt_core.report.colours import MARKERS, palette
from uctpt_core.report.tables import each_scores, inputs_of, options_text, provenance

STYLE: Any = {
    "pdf.fonttype": 42,  # TrueType; many publishers refuse matplotlib's usual Type 3.
    "text.parse_math": False,  # A $ in a user's name stays a $.
    "text.usetex": False,
    "font.size": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
COLUMNS = 3


def save_plots(runs: Any, folder: str | os.PathLike[str], bins: int = BINS) -> list[Path]:
    """Write each run's three figures into ``folder`` as PDF and PNG, and return the files.

    Args:
        runs: A run, a list of them, or a folder that holds them.
        folder: Files there are named after the run's folder and the figure.
        bins: How many bins the ECE and the reliability diagrams use.
    """
    runs, written = runs_in(runs), []
    colours = palette([method for run in runs for method in run.methods])
    for run, name in zip(runs, _file_names(runs), strict=True):
        scores = {method: own for method, own in each_scores(run, bins) if len(own)}
        if not scores:
            continue
        labelled = {run.label(method): own for method, own in scores.items()}
        own_colours = {run.label(method): colours[method] for method in scores}
        source = ". ".join([provenance(run, max(map(len, scores.values()))), *options_text(run)])
        with rc_context(STYLE):
            for kind, draw in FIGURES.items():
                figure = draw(labelled, own_colours)
                figure.supxlabel(source, fontsize=6, wrap=True)
                for suffix in ("pdf", "png"):
                    file = Path(folder, f"{name}-{kind}.{suffix}")
                    check_output(file, inputs_of([run]))
                    with atomic_write(file) as out:
                        figure.savefig(out, format=suffix, dpi=200)
                    written.append(file)
    return written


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
    figure = Figure(figsize=(max(3.4, 2.5 * columns), 2.6 * rows + 0.4), layout="constrained")
    for place, (method, own) in enumerate(scores.items(), start=1):
        axis = figure.add_subplot(rows, columns, place)
        draw_reliability(axis, own.confidence, own.correct, own.bins, colours[method])
        axis.set_title(f"{method}\nECE {measure(own, 'ece'):.1f}%, {own.bins} bins", fontsize=9)
    return figure


def accuracy_figure(scores: Mapping[str, Scores], colours: Mapping[str, str]) -> Figure:
    """Each method as a point."""
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    points = {m: [measure(own, m) for own in scores.values()] for m in ("accuracy", "ece")}
    markers = draw_accuracy_ece(figure.subplots(), pd.DataFrame(points, list(scores)), colours)
    figure.legend(markers, list(scores), loc="outside right upper", fontsize=8)
    return figure


def risk_figure(scores: Mapping[str, Scores], colours: Mapping[str, str]) -> Figure:
    """The error rate among the most confident images, as more of them are kept."""
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axis, lines = figure.subplots(), []
    for dashes, (method, own) in zip(cycle(("-", "--", "-.", ":")), scores.items()):
        kept = 100 * np.arange(1, len(own) + 1) / len(own)
        lines += axis.plot(kept, 100 * risk_by_coverage(own), dashes, color=colours[method])
    axis.set(xlabel="Coverage (%)", ylabel="Risk: error rate (%)", xlim=(0, 100))
    names = [f"{method} (AURC {measure(own, 'aurc'):.1f})" for method, own in scores.items()]
    figure.legend(lines, names, loc="outside right upper", fontsize=8)
    return figure


FIGURES = {
    "reliability": reliability_figure,
    "accuracy-ece": accuracy_figure,
    "risk-coverage": risk_figure,
}


def _file_names(runs: Iterable[Run]) -> list[str]:
    """Each run's folder, from the one that holds them all, as a single safe name."""
    folders = [run.folder.resolve() for run in runs]
    common = Path(os.path.commonpath([folder.parent for folder in folders]))
    names = [re.sub(r"[^\w.-]+", "-", "_".join(f.relative_to(common).parts)) for f in folders]
    return [name if names.count(name) == 1 else f"{name}-{at}" for at, name in enumerate(names, 1)]
