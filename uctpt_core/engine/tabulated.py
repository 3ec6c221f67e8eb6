"""The text tower's whole Jacobian at the starting prompt, stored for a long run.

Every image's first gradient is taken at that one prompt. With the Jacobian at hand, a backward
pass is a single product of a vector and a matrix.
"""

import torch
from torch import Tensor
from tqdm import tqdm

from uctpt_core.engine.adapt import has_own_start, needs_crops
from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.point import text_by_class
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.method.settings import Settings


def text_jacobian(towers: PromptedModel, progress: bool) -> Tensor:
    """∂(text features)/∂(prompt), [C·d, m·w], from one backward pass for each of d channels."""
    text = text_by_class(towers, [towers.prompt], layer=1)
    classes, channels = text.value.shape
    jacobian = text.value.new_empty(classes, channels, towers.prompt.numel())
    units = torch.eye(channels, device=jacobian.device)
    for channel, unit in enumerate(tqdm(units, "Jacobian", disable=not progress)):
        jacobian[:, channel] = text.pull(unit.expand(classes, -1))[0].flatten(1)
    return jacobian.flatten(0, 1)


class Tabulated(Linearised):
    """The text tower at the starting prompt, whose derivatives come from its stored Jacobian."""

    def __init__(self, towers: PromptedModel, progress: bool = False) -> None:
        super().__init__(towers.text_parts(layer=1)[0], [towers.prompt])
        self.jacobian = text_jacobian(towers, progress)

    def pull(self, cotangent: Tensor) -> list[Tensor]:
        return [(cotangent.flatten() @ self.jacobian).view_as(self.inputs[0])]

    def push(self, tangent: Tensor) -> Tensor:
        return (self.jacobian @ tangent.flatten()).view_as(self.value)


@torch.inference_mode(False)
@torch.enable_grad()
def tabulate_start(towers: PromptedModel, settings: Settings, progress: bool = False) -> None:
    """Store the Jacobian, once, if this method takes each image's gradient at the shared start."""
    steps_for_each_image = settings.tunes and needs_crops(towers, settings)
    is_stored = isinstance(towers.kept.text_tower, Tabulated)
    if steps_for_each_image and not has_own_start(towers, settings) and not is_stored:
        towers.kept.text_tower = Tabulated(towers, progress)
