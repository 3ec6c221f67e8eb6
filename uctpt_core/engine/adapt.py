"""The one adaptation loop: tune the prompt on an image's views, then predict."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from uctpt_core.engine.loss import Before, differentiate, state_at
from uctpt_core.engine.point import Point, Sample, Towers, point_at, shared_start
from uctpt_core.engine.sharing import remember, steps_key
from uctpt_core.engine.weighing import Carried, Weights, weigh_views
from uctpt_core.method.conditioning import inject, mapper_weights
from uctpt_core.method.forms import call
from uctpt_core.method.objectives import by_confidence
from uctpt_core.method.predictions import prediction_of
from uctpt_core.method.settings import Settings


@dataclass(frozen=True)
class Step:
    """What happened inside one step."""

    weights: Weights
    chosen: Tensor  # the views in the objective
    losses: dict[str, Tensor]  # the objective, and each regulariser times its λ
    gradient: Tensor  # [m, w], of their sum


@dataclass(frozen=True)
class Outcome:
    """What the loop gives for one image."""

    logits: Tensor  # [C]
    prompt: Tensor  # [m, w], tuned
    text: Tensor  # [C, d], tuned
    view_logits: Tensor  # [N, C], before the step
    steps: list[Step]
    image: Tensor | None = None  # [N, d], after the step; only MaPLe's step changes them
    view_logits_after: Tensor | None = None  # [N, C]


class Tuned(NamedTuple):
    """Where the steps end, and what they saw on the way."""

    point: Point
    before: Before
    chosen: Tensor
    steps: list[Step]


def conditioning_acts(settings: Settings, ignores_scalars: bool) -> bool:
    """Whether the injection can change the text features. If not, it is skipped."""
    return settings.injection == "vector" or (
        settings.injection == "scalar" and not ignores_scalars
    )


def adapt(
    towers: Towers, sample: Sample, settings: Settings, seed: int, running: Carried
) -> Outcome:
    """Start from the towers' prompt with a new optimiser, take the steps and predict.

    ``running`` is what the method carries over from earlier images, and is brought up to date.
    """
    key = steps_key(settings, seed)
    tune = partial(_tune, towers, sample, settings, seed, running)
    point, before, chosen, steps = remember(sample.shared, (towers, key) if key else None, tune)
    gate = steps[-1].weights.gate if steps else point.logits.new_ones(len(point.logits))
    state = state_at(point, point.image, point.text, before, gate, chosen, settings)
    logits = call("prediction", prediction_of(settings), state, shape=(len(point.text),))
    return Outcome(
        logits=logits.detach().float().clone(),
        prompt=point.prompt.clone(),
        text=point.text,
        view_logits=before.logits,
        steps=steps,
        image=point.image,
        view_logits_after=point.logits,
    )


def _tune(towers: Towers, sample: Sample, settings: Settings, seed: int, running: Carried) -> Tuned:
    prompt, layer = towers.prompt.clone(), settings.text_layer
    if towers.shift and sample.features is not None:
        prompt += towers.shift(sample.features[0])
    mapper = _mapper(towers, sample, settings, seed)
    parameters = [prompt, *mapper] if settings.tune_mapper else [prompt]
    for parameter in parameters:
        parameter.requires_grad_()
    optimiser = torch.optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay)

    def tower_inputs() -> list[Tensor]:
        """The prompt and, with conditioning, the offset of Eq. 7."""
        if not mapper:
            return [prompt]
        feature = sample.stages[settings.image_layer - 1]  # Eq. 5
        return [prompt, inject(feature, mapper[0], mapper[1], prompt.shape)]

    if mapper or towers.shift:
        point = point_at(towers, sample, tower_inputs(), layer, backward=settings.tunes)
    else:
        point = shared_start(towers, sample)
    before = Before(point.logits, point.text)
    order, count = by_confidence(before.logits, settings.select)
    chosen = order[:count]

    steps = []
    for index in range(settings.steps if settings.tunes else 0):
        weights = weigh_views(point, settings, f"{seed}/{sample.name}/{index}", running)
        losses, gradients = differentiate(point, weights.gate, chosen, settings, seed, before)
        steps.append(Step(weights, chosen, losses, gradients[0]))
        optimiser.zero_grad()
        for tower_input, gradient in zip(tower_inputs(), gradients, strict=True):
            if tower_input.requires_grad:  # The offset passes its gradient on to a tuned mapper.
                tower_input.backward(gradient.clone())
        optimiser.step()
        del point  # Free its graphs before the next are built.
        is_last = index + 1 == settings.steps
        point = point_at(towers, sample, tower_inputs(), layer, backward=not is_last)
    return Tuned(point, before, chosen, steps)


def _mapper(towers: Towers, sample: Sample, settings: Settings, seed: int) -> list[Tensor]:
    """A fresh copy of the two matrices of Eq. 22; none if conditioning would change nothing."""
    if not conditioning_acts(settings, towers.ignores_scalars):
        return []
    feature = sample.stages[settings.image_layer - 1]
    tokens, width = towers.prompt.shape
    outputs = tokens * width if settings.injection == "vector" else tokens
    draw = partial(mapper_weights, len(feature), width, outputs, seed, feature.device)
    weights = remember(towers.shared, ("mapper", len(feature), outputs, seed), draw)
    return [matrix.clone() for matrix in weights]
