"""Both towers at one prompt: their features, and derivatives with respect to that prompt."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.engine.sharing import KeptBetweenImages, KeptBetweenMethods
from uctpt_core.errors import InputError


@dataclass
class Sample:
    """One image, encoded."""

    name: str  # seeds this image's random draws
    features: Tensor | None  # [N, d]; None when they depend on the prompt
    stages: Sequence[Tensor]  # each image stage's mean [w]
    views: Tensor | None = None  # [N, 3, S, S], when the features depend on the prompt
    kept: dict[PromptedModel, KeptBetweenMethods] = field(
        default_factory=lambda: defaultdict(KeptBetweenMethods)
    )


class Point:
    """Image features [N, d], text features [C, d] and logits [N, C] at one prompt.

    Work is shared only at the start that all images and methods have in common, ``is_start``.
    Any other point keeps its work to itself.
    """

    def __init__(
        self,
        towers: PromptedModel,
        sample: Sample,
        text: Linearised,
        layer: int,
        is_start: bool = False,
    ) -> None:
        self.towers, self.sample, self.layer = towers, sample, layer
        self.between_images = towers.kept if is_start else KeptBetweenImages()
        self.between_methods = kept = sample.kept[towers] if is_start else KeptBetweenMethods()
        self.text_tower, self.prompt = text, text.inputs[0].detach()
        if kept.image_tower is None and (parts := towers.image_parts(sample.views)):
            kept.image_tower = Linearised(parts, [self.prompt], half=towers.half)
        self.image_tower = kept.image_tower
        image = self.image_tower.value if self.image_tower else sample.features
        assert image is not None
        self.image, self.text = image, text.value
        self.cosines = self.image @ self.text.T
        self.logits = towers.scale * self.cosines

    def leaves(self) -> tuple[Tensor, Tensor]:
        """The image and text features, cut off from the towers, for a loss to be built on."""
        image = self.image.detach().requires_grad_(self.image_tower is not None)
        return image, self.text.detach().requires_grad_()

    def gradient(self, loss: Tensor, image: Tensor, text: Tensor) -> list[Tensor]:
        """The gradient of a loss on :meth:`leaves`, for the prompt and any offset."""
        leaves = [text, image] if self.image_tower else [text]
        at_leaves = torch.autograd.grad(loss, leaves, allow_unused=True)
        if at_leaves[0] is None:
            raise InputError("The loss must depend on the logits or the text features.")
        gradients = self.text_tower.pull(at_leaves[0])
        if self.image_tower and at_leaves[1] is not None:
            gradients[0] += self.image_tower.pull(at_leaves[1])[0]
        return gradients

    def logit_tangent(self, direction: Tensor) -> Tensor:
        """J r: how the logits [N, C] move as the prompt moves along ``direction`` [m, w]."""
        moved = self.image @ self.text_tower.push(direction).T
        if self.image_tower:
            moved += self.image_tower.push(direction) @ self.text.T
        return self.towers.scale * moved


def point_at(
    towers: PromptedModel,
    sample: Sample,
    inputs: Sequence[Tensor],
    layer: int,
    backward: bool = True,
) -> Point:
    """Run the towers on (prompt,) or (prompt, offset); keep graphs if a ``backward`` follows."""
    parts, graphs = towers.text_parts(layer)
    text = Linearised(parts, inputs, graphs if backward else 0, towers.half)
    return Point(towers, sample, text, layer)


def text_by_class(towers: PromptedModel, inputs: Sequence[Tensor], layer: int) -> Linearised:
    """The text tower with a copy of the inputs for each class, [C, m, w].

    One backward pass then gives every class's own gradient, where a shared prompt gives their sum.
    """
    parts, graphs = towers.text_parts(layer, separate=True)
    copies = [x.expand(len(towers.classes), -1, -1) for x in inputs]
    return Linearised(parts, copies, graphs, towers.half)


def shared_start(towers: PromptedModel, sample: Sample) -> Point:
    """The point before any step, when nothing makes the prompt depend on the image."""
    if towers.kept.text_tower is None:
        parts, graphs = towers.text_parts(layer=1)
        towers.kept.text_tower = Linearised(parts, [towers.prompt], graphs, towers.half)
    return Point(towers, sample, towers.kept.text_tower, layer=1, is_start=True)
