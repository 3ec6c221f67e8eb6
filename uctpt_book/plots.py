"""The book's plots. Each takes data and an axis; one colour means one method throughout."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uctpt_book.names import written
from uctpt_core.report.colours import COLOURS
from uctpt_core.report.drawing import draw_accuracy_ece, draw_reliability

# A variant keeps its parent's colour.
PARENTS = {
    "uc-tpt-literal": "uc-tpt",
    "a-tpt-released": "a-tpt",
    "tpt-sals": "tpt",
    "uc-tpt-cots": "uc-tpt",
    "uc-tpt, appendix": "uc-tpt",
    "uc-tpt-literal, appendix": "uc-tpt",
}
GREY = "#777777"
LINES = ("-", "--", "-.", ":")


def colour(method: str) -> str:
    """A method's colour; grey for the controls and for anything else."""
    return COLOURS.get(PARENTS.get(method, method), GREY)


def panels(
    columns: int = 1, rows: int = 1, height: float = 3.4, **options: Any
) -> tuple[Figure, Any]:
    """A figure in the book's style, narrow enough to read on a phone, and its axes."""
    sns.set_theme(context="paper", style="ticks", palette="colorblind", font_scale=1.15)
    plt.rcParams.update(
        {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
    )
    size = (5.2 if columns == 1 else 6.6, height * rows)
    return plt.subplots(rows, columns, figsize=size, layout="constrained", **options)


def curves(axis: Axes, x: Any, series: Mapping[str, Any], marker: str = "", **labels: Any) -> None:
    """Named curves over one x: told apart by dashes, and by colour if they are methods."""
    for index, (name, y) in enumerate(series.items()):
        line = LINES[index % len(LINES)]  # Curves that coincide show through each other's gaps.
        axis.plot(
            x, y, line, marker=marker, color=COLOURS.get(name, "#332288"), label=written(name)
        )
    axis.set(**labels)
    axis.tick_params(which="minor", labelbottom=False, labelleft=False)
    if len(series) > 1:
        axis.legend()


def reliability(axis: Axes, confidence: Any, correct: Any, method: str, bins: int = 10) -> None:
    """The library's reliability diagram, in a method's colour and under its name."""
    draw_reliability(axis, confidence, correct, bins, colour(method))
    axis.set_title(written(method))


def distributions(axis: Axes, samples: Mapping[str, Any], xlabel: str, **options: Any) -> None:
    """Each method's cumulative distribution, which needs no choice of bins."""
    for index, (method, values) in enumerate(samples.items()):
        # Each curve is thinner than the last, so that one which lies on another leaves it seen.
        width = 3.2 - 2.4 * index / max(1, len(samples) - 1)
        style = {"color": colour(method), "linewidth": width, "label": written(method)}
        style["linestyle"] = "-" if index % 2 == 0 else "--"
        sns.ecdfplot(x=np.asarray(values, float), ax=axis, **style, **options)
    axis.set(xlabel=xlabel, ylabel="Share at or below")
    if axis.lines:
        axis.legend()


def forest(axis: Axes, estimates: Mapping[str, Mapping[str, float]], xlabel: str) -> None:
    """Paired differences with their intervals, one row each, against a line at zero."""
    for place, (name, estimate) in enumerate(estimates.items()):
        value, low, high = estimate.values()
        axis.hlines(-place, low, high, color=colour(name))
        axis.plot(value, -place, "o", color=colour(name))
    axis.axvline(0, color="black", linewidth=0.6)
    axis.set_yticks(-np.arange(len(estimates)), list(map(written, estimates)))
    axis.set(xlabel=xlabel)
    axis.locator_params(axis="x", nbins=4)


def pareto_front(points: pd.DataFrame) -> list[str]:
    """The rows that no other beats on both ``accuracy`` (higher) and ``ece`` (lower)."""

    def beaten(row: Any) -> bool:
        no_worse = (points.accuracy >= row.accuracy) & (points.ece <= row.ece)
        return bool((no_worse & ((points.accuracy > row.accuracy) | (points.ece < row.ece))).any())

    return [name for name, row in points.sort_values("ece").iterrows() if not beaten(row)]


def pareto(axis: Axes, points: pd.DataFrame) -> None:
    """Each method's accuracy and ECE, and the front through the unbeaten ones."""
    front = points.loc[pareto_front(points)]
    axis.plot(front.ece, front.accuracy, ":", color=GREY, drawstyle="steps-post")
    markers = draw_accuracy_ece(axis, points, {name: colour(name) for name in points.index})
    plt.setp(markers, markersize=10)  # No two coincide here, and a small one is easily missed.
    names = list(map(written, points.index))
    axis.legend(markers, names, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)


def sphere(axis: Any, points: np.ndarray, method: str) -> None:
    """Unit vectors [C, 3] on a 3-D axis, each joined to its nearest neighbours."""
    around, down = np.meshgrid(np.linspace(0, 2 * np.pi, 25), np.linspace(0, np.pi, 13))
    surface = np.cos(around) * np.sin(down), np.sin(around) * np.sin(down), np.cos(down)
    axis.plot_wireframe(*surface, color=GREY, linewidth=0.2, alpha=0.5)
    cosines = points @ points.T - 3 * np.eye(len(points))
    for pair in np.argwhere(cosines > cosines.max(1, keepdims=True) - 0.005):  # with any ties
        axis.plot(*points[pair].T, color=colour(method), linewidth=0.8)
    axis.scatter(*points.T, color=colour(method), s=25)
    axis.set_box_aspect((1, 1, 1), zoom=1.5)
    axis.set_title(written(method))
    axis.set_axis_off()


def pictures(axes: Any, images: Sequence[Any], titles: Sequence[str]) -> None:
    """Images [H, W, 3] in a grid, each under its title."""
    for axis, image, title in zip(np.ravel(axes), images, titles, strict=True):
        axis.imshow(image)
        axis.set_title(title, fontsize="small")
        axis.set_axis_off()
