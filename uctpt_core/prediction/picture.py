"""The figure behind ``Prediction.plot``: which views a step trusted, and what it changed."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uctpt_core.figure import PaperFigure
from uctpt_core.method.objectives import entropy

VIEWS_IN_A_ROW, CLASSES_SHOWN = 4, 5


def step_figure(prediction: Any) -> Figure:
    """Two rows of views with their gates, over the probabilities before and after the step."""
    figure = PaperFigure(figsize=(6.6, 6.2), layout="constrained")
    trusted, distrusted, bars = figure.subfigures(3, 1, squeeze=False)[:, 0]
    before = prediction.view_logits_before
    weights = np.ones(len(before))
    if prediction.steps:  # A view that was not chosen has no weight, whatever its gate.
        step = prediction.steps[0]
        is_chosen = np.isin(np.arange(len(before)), step.chosen.cpu())
        weights = step.weights.gate.cpu().numpy() * is_chosen
    # Of views with equal weights, the more confident comes first.
    order, views = np.lexsort((entropy(before).numpy(), -weights)), prediction.views().numpy()
    rows = [
        (trusted, "Most trusted views", order[:VIEWS_IN_A_ROW]),
        (distrusted, "Least trusted views", order[::-1][:VIEWS_IN_A_ROW]),
    ]
    for row, title, indices in rows:
        row.suptitle(title, fontsize="medium")
        for axis, index in zip(
            row.subplots(1, len(indices), squeeze=False)[0], indices, strict=True
        ):
            label = prediction.classes[before[index].argmax()]
            axis.imshow(views[index])
            axis.set_title(f"{label}\ngate {weights[index]:.2g}", size="small", parse_math=False)
            axis.set_axis_off()
    _draw_probabilities(bars.subplots(), prediction)
    return figure


def _draw_probabilities(axis: Any, prediction: Any) -> None:
    before, after = prediction.logits_before.softmax(-1).numpy(), prediction.probabilities.numpy()
    shown = np.argsort(-np.maximum(before, after), kind="stable")[:CLASSES_SHOWN]
    places = np.arange(len(shown))
    axis.barh(places - 0.2, before[shown], 0.4, color="#999999", label="before")
    axis.barh(places + 0.2, after[shown], 0.4, color="#0072B2", label="after")
    axis.set_yticks(places, [prediction.classes[index] for index in shown], parse_math=False)
    axis.set(xlabel="Probability", xlim=(0, 1))
    axis.invert_yaxis()
    axis.legend(frameon=False, loc="lower right")
