"""The total loss of a step and its gradient. Eq. 21, :eq:`eq-total`.

The gradient of a sum is the sum of the gradients. So the loss is taken in terms, each of which
is computed once for all the images or all the methods that have it in common.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from uctpt_core.engine.point import Point
from uctpt_core.engine.sharing import objective_key
from uctpt_core.method.forms import call
from uctpt_core.method.objectives import objective_of
from uctpt_core.method.regularisers import Penalty, penalties
from uctpt_core.method.settings import Settings
from uctpt_core.method.state import State


class Term(NamedTuple):
    """Losses by name, and the gradient of their sum for the prompt and any offset."""

    losses: dict[str, Tensor]
    gradients: list[Tensor]


class Before(NamedTuple):
    """The logits [N, C] and the text features [C, d] before any step."""

    logits: Tensor
    text: Tensor


def state_at(
    point: Point,
    image: Tensor,
    text: Tensor,
    before: Before,
    gate: Tensor,
    chosen: Tensor,
    settings: Settings,
) -> State:
    """What an objective or a prediction sees. It gets copies, so it cannot harm shared work."""
    return State(
        logits=point.towers.scale * (image @ text.T),
        text=text.clone(),
        before=before.logits.clone(),
        text_before=before.text.clone(),
        image=image.clone(),
        gate=gate.clone(),
        chosen=chosen.clone(),
        scale=point.towers.scale,
        settings=settings,
        _find_manual=point.towers.manual,
    )


def differentiate(
    point: Point,
    gate: Tensor,
    chosen: Tensor,
    settings: Settings,
    seed: int,
    before: Before | None = None,
) -> Term:
    """The objective plus each regulariser times its λ, and the gradient of that sum.

    ``before`` is needed only from the second step on.
    """
    before = before or Before(point.logits, point.text)
    every = penalties(settings)
    on_image = [penalty for penalty in every if not penalty.fixed]
    weighted: list[tuple[float, Term]] = []
    if on_image or settings.objective != "none":
        key = None if on_image else objective_key(settings, seed)
        compute = partial(_image_term, point, before, gate, chosen, settings, on_image)
        weighted.append((1, point.once_for_all_methods(key, compute)))
    for penalty in every:
        if penalty.fixed:
            compute = partial(_text_term, point, penalty)
            term = point.once_for_all_images((penalty.name, penalty.function), compute)
            weighted.append((penalty.weight, term))

    losses, gradients = {}, [torch.zeros_like(x) for x in point.text_tower.inputs]
    for weight, term in weighted:
        for name, loss in term.losses.items():
            losses[name] = weight * loss
        for total, gradient in zip(gradients, term.gradients, strict=True):
            total += weight * gradient
    return Term(losses, gradients)


def _image_term(
    point: Point,
    before: Before,
    gate: Tensor,
    chosen: Tensor,
    settings: Settings,
    regularisers: list[Penalty],
) -> Term:
    """The objective, and the regularisers that may depend on the image."""
    image, text = point.leaves()
    losses = {}
    if settings.objective != "none":
        state = state_at(point, image, text, before, gate, chosen, settings)
        losses["objective"] = call("objective", objective_of(settings), state, shape=())
    for penalty in regularisers:
        arguments = [text.clone()]
        if penalty.reads_labels:
            arguments += [point.towers.manual().clone(), point.logits.argmax(-1)]
        losses[penalty.name] = penalty.weight * penalty(*arguments)
    gradients = point.gradient(torch.stack(list(losses.values())).sum(), image, text)
    return Term({name: loss.detach() for name, loss in losses.items()}, gradients)


def _text_term(point: Point, penalty: Penalty) -> Term:
    """A regulariser of the text features alone, before its λ."""
    image, text = point.leaves()
    loss = penalty(text)
    return Term({penalty.name: loss.detach()}, point.gradient(loss, image, text))
