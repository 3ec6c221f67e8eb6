"""Both towers at one prompt, and the work that images and methods share there."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from uctpt_core.method.linearised import Linearised, Part

T = TypeVar("T")


class Towers(Protocol):
    """What the loop needs of a model bound to a class list and a starting prompt."""

    scale: float
    half: bool
    ignores_scalars: bool
    prompt: Tensor  # [m, w]
    shift: Callable[[Tensor], Tensor] | None  # CoCoOp: view 0's feature to a change of prompt
    shared: dict[Hashable, Any]  # what every image can reuse

    def manual(self) -> Tensor:
        """The frozen features [C, d] of the manual prompt."""

    def text_parts(self, layer: int, separate: bool = False) -> tuple[list[Part], int]:
        """Chunks of the classes as functions of (prompt, offset), and how many graphs fit."""

    def image_parts(self, views: Tensor | None, chunk: int | None = None) -> list[Part]:
        """Chunks of the views as functions of the prompt; none unless it reaches them (MaPLe)."""


@dataclass
class Sample:
    """One image, encoded."""

    name: str  # seeds this image's random draws
    features: Tensor | None  # [N, d]; None when they depend on the prompt
    stages: Sequence[Tensor]  # each image stage's mean [w]
    views: Tensor | None = None  # [N, 3, S, S], when the features depend on the prompt
    shared: dict[Hashable, Any] = field(default_factory=dict)  # what every method can reuse


def remember(memo: dict[Any, Any], key: Any, compute: Callable[[], T]) -> T:
    """``compute()``, once for each key."""
    if key not in memo:
        memo[key] = compute()
    return memo[key]


class Point:
    """Image features [N, d], text features [C, d] and logits [N, C] at one prompt."""

    def __init__(self, towers: Towers, sample: Sample, text: Linearised, layer: int) -> None:
        self.towers, self.sample, self.layer = towers, sample, layer
        self.text_tower, self.prompt = text, text.inputs[0].detach()
        parts = towers.image_parts(sample.views)
        self.image_tower = Linearised(parts, [self.prompt], half=towers.half) if parts else None
        image = self.image_tower.value if self.image_tower else sample.features
        assert image is not None
        self.image, self.text = image, text.value
        self.cosines = self.image @ self.text.T
        self.logits = towers.scale * self.cosines
        self.memo: dict[Hashable, Any] = {}

    def leaves(self) -> tuple[Tensor, Tensor]:
        """The image and text features, ready for a loss to be built on them."""
        return self.image.detach().requires_grad_(), self.text.detach().requires_grad_()

    def gradient(self, loss: Tensor, image: Tensor, text: Tensor) -> list[Tensor]:
        """The gradient of a loss on :meth:`leaves`, for the prompt and any offset."""
        at_image, at_text = torch.autograd.grad(loss, [image, text], allow_unused=True)
        gradients = self.text_tower.pull(at_text)
        if self.image_tower and at_image is not None:
            gradients[0] += self.image_tower.pull(at_image)[0]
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
    return Point(towers, sample, Linearised(parts, inputs, graphs * backward, towers.half), layer)


def shared_start(towers: Towers, sample: Sample) -> Point:
    """The point before any step, when nothing makes the prompt depend on the image."""

    def text() -> Linearised:
        parts, graphs = towers.text_parts(layer=1)
        return Linearised(parts, [towers.prompt], graphs, towers.half)

    def point() -> Point:
        return Point(towers, sample, remember(towers.shared, "start", text), layer=1)

    return remember(sample.shared, towers, point)
