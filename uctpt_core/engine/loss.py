"""The total loss of a step and its gradient. Eq. 21, :eq:`eq-total`.

The gradient of a sum is the sum of the gradients. So the loss is taken in terms, each of which
is computed once for all the images or all the methods that have it in common.
"""

from functools import partial

import torch
from torch import Tensor

from uctpt_core.engine.outcome import Before, Term
from uctpt_core.engine.point import Point
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.engine.sharing import objective_key, remember
from uctpt_core.functions import call
from uctpt_core.method.objectives import objective_of
from uctpt_core.method.regularisers import Penalty, penalties
from uctpt_core.method.settings import Settings
from uctpt_core.method.state import State


def make_state(
    towers: PromptedModel,
    image: Tensor,
    text: Tensor,
    before: Before,
    gate: Tensor,
    chosen: Tensor,
    settings: Settings,
) -> State:
    """What an objective or a prediction sees. It gets copies, so it cannot harm shared work."""
    return State(
        logits=towers.scale * (image @ text.T),
        text=text.clone(),
        before=before.logits.clone(),
        text_before=before.text.clone(),
        image=image.clone(),
        gate=gate.clone(),
        chosen=chosen.clone(),
        scale=towers.scale,
        settings=settings,
        _find_manual=towers.manual,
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
        weighted.append((1, remember(point.between_methods.objectives, key, compute)))
    for penalty in every:
        if penalty.fixed:
            # Eq. 20 is the one regulariser with an option, and only this one can still matter.
            key = penalty.name, settings.pair_reduction
            compute = partial(_text_term, point, penalty)
            term = remember(point.between_images.regularisers, key, compute)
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
        state = make_state(point.towers, image, text, before, gate, chosen, settings)
        losses["objective"] = call("objective", objective_of(settings), state, shape=())
    for penalty in regularisers:
        losses[penalty.name] = penalty.weight * _penalise(point, penalty, text)
    gradients = point.gradient(torch.stack(list(losses.values())).sum(), image, text)
    return Term({name: loss.detach() for name, loss in losses.items()}, gradients)


def _text_term(point: Point, penalty: Penalty) -> Term:
    """A regulariser of the text features alone, before its λ."""
    image, text = point.leaves()
    loss = _penalise(point, penalty, text)
    return Term({penalty.name: loss.detach()}, point.gradient(loss, image, text))


def _penalise(point: Point, penalty: Penalty, text: Tensor) -> Tensor:
    if not penalty.reads_labels:
        return penalty(text.clone())
    return penalty(text.clone(), point.towers.manual().clone(), point.logits.argmax(-1))
