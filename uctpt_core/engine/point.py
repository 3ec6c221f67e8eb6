"""Both towers at one prompt: their features, and derivatives with respect to that prompt."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from uctpt_core.engine.linearised import Linearised, Part
from uctpt_core.engine.sharing import remember
from uctpt_core.errors import InputError

T = TypeVar("T")


class Towers(Protocol):
    """What the loop needs of a model bound to a class list and a starting prompt."""

    scale: float  # from cosines to logits
    half: bool  # whether the towers compute in float16
    ignores_scalars: bool  # whether the scalar of Eq. 7 has no effect
    prompt: Tensor  # [m, w], at the start
    shift: Callable[[Tensor], Tensor] | None  # CoCoOp: view 0's feature to a change of prompt
    shared: dict[Hashable, Any]  # work shared between images

    def manual(self) -> Tensor:
        """The frozen features [C, d] of the manual prompt."""

    def text_parts(self, layer: int, separate: bool = False) -> tuple[list[Part], int]:
        """The text tower, as one function of (prompt, offset) for each chunk of the classes.

        The number says how many of the chunks have room to keep their activations.
        """

    def image_parts(self, views: Tensor | None, chunk: int | None = None) -> list[Part]:
        """Chunks of the views as functions of the prompt; none unless it reaches them (MaPLe)."""


@dataclass
class Sample:
    """One image, encoded."""

    name: str  # seeds this image's random draws
    features: Tensor | None  # [N, d]; None when they depend on the prompt
    stages: Sequence[Tensor]  # each image stage's mean [w]
    views: Tensor | None = None  # [N, 3, S, S], when the features depend on the prompt
    shared: dict[Hashable, Any] = field(default_factory=dict)  # work shared between methods


class Point:
    """Image features [N, d], text features [C, d] and logits [N, C] at one prompt.

    Only at the start that all images and methods have in common, ``is_start``, is work shared.
    """

    def __init__(
        self, towers: Towers, sample: Sample, text: Linearised, layer: int, is_start: bool = False
    ) -> None:
        self.towers, self.sample, self.layer, self.is_start = towers, sample, layer, is_start
        self.text_tower, self.prompt = text, text.inputs[0].detach()
        parts = towers.image_parts(sample.views)
        self.image_tower = Linearised(parts, [self.prompt], half=towers.half) if parts else None
        image = self.image_tower.value if self.image_tower else sample.features
        assert image is not None
        self.image, self.text = image, text.value
        self.cosines = self.image @ self.text.T
        self.logits = towers.scale * self.cosines

    def once_for_all_images(self, key: Hashable, compute: Callable[[], T]) -> T:
        """``compute()``, which depends on the text features alone."""
        return remember(self.towers.shared, key if self.is_start else None, compute)

    def once_for_all_methods(self, key: Hashable | None, compute: Callable[[], T]) -> T:
        """``compute()``, which depends on this image and on what ``key`` names."""
        is_shared = self.is_start and key is not None
        return remember(self.sample.shared, (self.towers, key) if is_shared else None, compute)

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
    towers: Towers, sample: Sample, inputs: Sequence[Tensor], layer: int, backward: bool = True
) -> Point:
    """Run the towers on (prompt,) or (prompt, offset); keep graphs if a ``backward`` follows."""
    parts, graphs = towers.text_parts(layer)
    text = Linearised(parts, inputs, graphs if backward else 0, towers.half)
    return Point(towers, sample, text, layer)


def shared_start(towers: Towers, sample: Sample) -> Point:
    """The point before any step, when nothing makes the prompt depend on the image."""

    def text() -> Linearised:
        parts, graphs = towers.text_parts(layer=1)
        return Linearised(parts, [towers.prompt], graphs, towers.half)

    def point() -> Point:
        start = remember(towers.shared, "start", text)
        return Point(towers, sample, start, layer=1, is_start=True)

    return remember(sample.shared, (towers, "start"), point)
