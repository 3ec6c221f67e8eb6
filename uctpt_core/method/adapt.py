"""The one adaptation loop: tune the prompt on an image's views, then predict."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uctpt_core.method.conditioning import inject, mapper_weights
from uctpt_core.method.loss import differentiate
from uctpt_core.method.objectives import by_confidence
from uctpt_core.method.point import Sample, Towers, point_at, shared_start
from uctpt_core.method.predictions import predict
from uctpt_core.method.settings import Settings
from uctpt_core.method.uncertainty import RunningRange
from uctpt_core.method.weighing import Weights, weigh_views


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


def conditioning_acts(settings: Settings, ignores_scalars: bool) -> bool:
    """Whether the injection can change the text features. If not, it is skipped."""
    return settings.injection == "vector" or (
        settings.injection == "scalar" and not ignores_scalars
    )


def adapt(
    towers: Towers, sample: Sample, settings: Settings, seed: int, running: RunningRange
) -> Outcome:
    """Start from the towers' prompt with a new optimiser, take the steps and predict."""
    prompt, layer = towers.prompt.clone(), settings.text_layer
    if towers.shift and sample.features is not None:
        prompt += towers.shift(sample.features[0])
    mapper = _mapper(towers, sample, settings, seed)
    tuned = [x.requires_grad_() for x in [prompt, *(mapper if settings.tune_mapper else ())]]
    optimiser = torch.optim.AdamW(tuned, settings.lr, weight_decay=settings.weight_decay)

    def inputs() -> list[Tensor]:
        if not mapper:
            return [prompt]
        feature = sample.stages[settings.image_layer - 1]
        return [prompt, inject(feature, mapper[0], mapper[1], prompt.shape)]

    if mapper or towers.shift:
        point = point_at(towers, sample, inputs(), layer, backward=settings.tunes)
    else:
        point = shared_start(towers, sample)
    before = point.logits
    order, count = by_confidence(before, settings.select)

    steps = []
    for index in range(settings.steps if settings.tunes else 0):
        weights = weigh_views(point, settings, f"{seed}/{sample.name}/{index}", running)
        losses, gradients = differentiate(point, weights.gate, order[:count], settings, seed)
        steps.append(Step(weights, order[:count], losses, gradients[0]))
        optimiser.zero_grad()
        for x, gradient in zip(inputs(), gradients, strict=True):
            if x.requires_grad:
                x.backward(gradient.clone())
        optimiser.step()
        del point  # Free its graphs before the next are built.
        point = point_at(towers, sample, inputs(), layer, backward=index + 1 < settings.steps)
    logits = predict(point.logits, before, point.image, settings)
    return Outcome(logits, prompt.detach(), point.text, before, steps)


def _mapper(towers: Towers, sample: Sample, settings: Settings, seed: int) -> list[Tensor]:
    if not conditioning_acts(settings, towers.ignores_scalars):
        return []
    feature, (tokens, width) = sample.stages[settings.image_layer - 1], towers.prompt.shape
    outputs = tokens * width if settings.injection == "vector" else tokens
    return [w.clone() for w in mapper_weights(len(feature), width, outputs, seed, feature.device)]
