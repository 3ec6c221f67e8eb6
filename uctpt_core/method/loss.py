"""The total loss of a step and its gradient. Eq. 21, :eq:`eq-total`."""

from functools import partial

import torch
from torch import Tensor

from uctpt_core.method.objectives import objective
from uctpt_core.method.point import Point, remember
from uctpt_core.method.regularisers import Penalty, penalties
from uctpt_core.method.settings import Settings

Term = tuple[dict[str, Tensor], list[Tensor]]  # named losses, and the gradient of their sum


def differentiate(
    point: Point, gate: Tensor, chosen: Tensor, settings: Settings, seed: int
) -> Term:
    """The loss and its gradient, in two kinds of term that are each computed only once.

    A built-in regulariser that ignores the image is the same for every image at the shared start.
    The rest is the same for methods that differ only in such regularisers.
    """
    every = penalties(settings)
    own = [penalty for penalty in every if not penalty.fixed]
    terms: list[tuple[float, Term]] = []
    if own or settings.objective != "none":
        compute = partial(_image_term, point, gate, chosen, settings, own)
        key = settings.model_copy(update={"regularisers": (), "prediction": "plain", "steps": 1})
        is_shared = not own and settings.normalisation != "running"
        terms.append((1, remember(point.memo, (key, seed), compute) if is_shared else compute()))
    for penalty in every:
        if penalty.fixed:
            compute = partial(_text_term, point, penalty)
            key_of_text = (penalty.name, penalty.function)
            terms.append((penalty.weight, remember(point.text_tower.memo, key_of_text, compute)))
    losses = {name: weight * loss for weight, (named, _) in terms for name, loss in named.items()}
    scaled = [[weight * gradient for gradient in gradients] for weight, (_, gradients) in terms]
    return losses, [torch.stack(parts).sum(0) for parts in zip(*scaled, strict=True)]


def _image_term(
    point: Point, gate: Tensor, chosen: Tensor, settings: Settings, own: list[Penalty]
) -> Term:
    image, text = point.leaves()
    losses = {}
    if settings.objective != "none":
        logits = point.towers.scale * image.index_select(0, chosen) @ text.T
        losses["objective"] = objective(logits, gate[chosen], settings)
    for penalty in own:
        more = (point.towers.manual(), point.logits.argmax(-1)) if penalty.reads_labels else ()
        value = penalty(text, *more)
        losses[penalty.name] = penalty.weight * value
    gradients = point.gradient(torch.stack(list(losses.values())).sum(), image, text)
    return {name: loss.detach() for name, loss in losses.items()}, gradients


def _text_term(point: Point, penalty: Penalty) -> Term:
    image, text = point.leaves()
    loss = penalty(text)
    return {penalty.name: loss.detach()}, point.gradient(loss, image, text)
