"""The one adaptation loop: tune the prompt on an image's views, then predict."""

from functools import partial

import torch
from torch import Tensor

from uctpt_core.engine.loss import differentiate, make_state
from uctpt_core.engine.outcome import Before, Outcome, Step, Tuned, Weights
from uctpt_core.engine.point import Sample, point_at, shared_start
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.engine.sharing import remember, steps_key
from uctpt_core.engine.weighing import weigh_views
from uctpt_core.functions import call
from uctpt_core.method.conditioning import inject, mapper_weights
from uctpt_core.method.objectives import by_confidence
from uctpt_core.method.predictions import prediction_of, reads_one_view
from uctpt_core.method.regularisers import penalties
from uctpt_core.method.settings import Settings
from uctpt_core.method.uncertainty import RunningRange


def conditioning_acts(settings: Settings, ignores_scalars: bool) -> bool:
    """Whether the injection can change the text features. If not, it is skipped."""
    return settings.injection == "vector" or (
        settings.injection == "scalar" and not ignores_scalars
    )


def has_own_start(towers: PromptedModel, settings: Settings) -> bool:
    """Whether the text features depend on the image before any step, as CoCoOp's do."""
    return bool(towers.shift) or conditioning_acts(settings, towers.ignores_scalars)


def needs_crops(towers: PromptedModel, settings: Settings) -> bool:
    """Whether any view but the plain one can change the result."""
    if conditioning_acts(settings, towers.ignores_scalars):
        return True
    if not reads_one_view(settings):
        return True
    step_reads_views = settings.objective != "none" or not all(p.fixed for p in penalties(settings))
    return settings.tunes and step_reads_views


def adapt(
    towers: PromptedModel, sample: Sample, settings: Settings, seed: int, running: RunningRange
) -> Outcome:
    """Start from the towers' prompt with a new optimiser, take the steps and predict.

    ``running`` is the range of running normalisation so far, and is brought up to date.
    """
    # CoCoOp's prompt, and MaPLe's image features, depend on the image whatever the step reads.
    if needs_crops(towers, settings) or towers.shift or towers.prompts_images:
        tune = partial(_tune, towers, sample, settings, seed, running)
        tuned = remember(sample.kept[towers].steps, steps_key(settings, seed), tune)
    else:
        tuned = _with_fixed_prompt(towers, sample, settings, seed)
    prompt, image, text, before, chosen, steps = tuned
    gate = steps[-1].weights.gate if steps else image.new_ones(len(image))
    state = make_state(towers, image, text, before, gate, chosen, settings)
    view_logits = state.logits.clone()
    logits = call("prediction", prediction_of(settings), state, shape=(len(text),))
    return Outcome(
        logits=logits.detach().float().clone(),
        prompt=prompt.clone(),
        text=text,
        view_logits_before=before.logits,
        steps=steps,
        image=image,
        view_logits_after=view_logits,
    )


def _with_fixed_prompt(
    towers: PromptedModel, sample: Sample, settings: Settings, seed: int
) -> Tuned:
    """A step that reads no view gives every image the same prompt, so it is taken only once."""
    # With no objective, a gate has nothing to weigh.
    settings = settings.model_copy(update={"gate": "none", "normalisation": "min-max"})
    tune = partial(_tune, towers, sample, settings, seed, RunningRange())
    first = remember(towers.kept.fixed_steps, steps_key(settings, seed), tune)
    start = shared_start(towers, sample)
    order, count = by_confidence(start.logits, settings.select)
    chosen, weights = order[:count], Weights(start.logits.new_ones(len(order)))
    steps = [Step(weights, chosen, dict(s.losses), s.gradient.clone()) for s in first.steps]
    before = Before(start.logits, start.text)
    return Tuned(first.prompt, start.image, first.text.clone(), before, chosen, steps)


def _tune(
    towers: PromptedModel, sample: Sample, settings: Settings, seed: int, running: RunningRange
) -> Tuned:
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

    if has_own_start(towers, settings):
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
    return Tuned(point.prompt, point.image, point.text, before, chosen, steps)


def _mapper(towers: PromptedModel, sample: Sample, settings: Settings, seed: int) -> list[Tensor]:
    """A fresh copy of the two matrices of Eq. 22; none if conditioning would change nothing."""
    if not conditioning_acts(settings, towers.ignores_scalars):
        return []
    feature = sample.stages[settings.image_layer - 1]
    tokens, width = towers.prompt.shape
    outputs = tokens * width if settings.injection == "vector" else tokens
    draw = partial(mapper_weights, len(feature), width, outputs, seed, feature.device)
    weights = remember(towers.kept.mappers, (len(feature), outputs, seed), draw)
    return [matrix.clone() for matrix in weights]
