"""AugMix (Hendrycks et al., 2020) on batches of tensors, with Pillow's conventions.

Every operation maps square uint8 images [B, 3, S, S] and signed levels [B], whose
size lies in [0.1, 1] on a scale of 10, to uint8 images.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample
from torchvision.transforms.v2 import functional as vision

CHAINS = 3
DEPTH = 3


def autocontrast(images: Tensor, levels: Tensor) -> Tensor:
    """Stretch each channel over 0..255."""
    return vision.autocontrast(images)


def equalize(images: Tensor, levels: Tensor) -> Tensor:
    """Flatten each channel's histogram."""
    return vision.equalize(images)


def posterize(images: Tensor, levels: Tensor) -> Tensor:
    """Keep 4 - int(0.4 level) bits, which is 4 at every level in use."""
    return vision.posterize(images, 4)


def solarize(images: Tensor, levels: Tensor) -> Tensor:
    """Invert the values from 256 - int(25.6 level) up."""
    highest_kept = (255 - (25.6 * levels.abs()).trunc()).to(torch.uint8)
    return torch.where(images > highest_kept.view(-1, 1, 1, 1), 255 - images, images)


def rotate(images: Tensor, levels: Tensor) -> Tensor:
    """Turn by int(3 level) degrees about the centre."""
    angle = (3 * levels).trunc().deg2rad().view(-1, 1, 1)
    centre = images.shape[-1] / 2
    x, y = (axis - centre for axis in _centres(images))
    cos, sin = angle.cos(), angle.sin()
    return _sample(images, (cos * x + centre) - sin * y, (sin * x + centre) + cos * y)


def shear_x(images: Tensor, levels: Tensor) -> Tensor:
    """Shear by 0.03 level, holding the top edge."""
    x, y = _centres(images)
    return _sample(images, x + 0.03 * levels.view(-1, 1, 1) * y, y)


def translate_x(images: Tensor, levels: Tensor) -> Tensor:
    """Shift by level / 30 of the side, in whole pixels."""
    side = images.shape[-1]
    shift = (levels * side / 30).long().view(-1, 1, 1, 1)
    source = torch.arange(side, device=images.device) + shift
    inside = (source >= 0) & (source < side)
    return images.gather(-1, source.clamp(0, side - 1).expand_as(images)) * inside


def shear_y(images: Tensor, levels: Tensor) -> Tensor:
    """Shear by 0.03 level, holding the left edge."""
    return shear_x(images.mT, levels).mT


def translate_y(images: Tensor, levels: Tensor) -> Tensor:
    """Shift vertically by level / 30 of the side."""
    return translate_x(images.mT, levels).mT


OPERATIONS: tuple[Callable[[Tensor, Tensor], Tensor], ...] = (
    autocontrast,
    equalize,
    posterize,
    rotate,
    solarize,
    shear_x,
    shear_y,
    translate_x,
    translate_y,
)


@dataclass(frozen=True)
class Recipe:
    """The random choices of one view."""

    operations: np.ndarray  # [CHAINS, DEPTH] indices into OPERATIONS; -1 once a chain has ended
    levels: np.ndarray  # [CHAINS, DEPTH]
    weights: np.ndarray  # [1 + CHAINS]: the crop's share, then each chain's


def draw_recipe(random: np.random.Generator) -> Recipe:
    """Three chains of one to three operations, Dirichlet weights and a uniform blend."""
    shape = (CHAINS, DEPTH)
    operations = random.integers(len(OPERATIONS), size=shape)
    operations[np.arange(DEPTH) >= random.integers(1, DEPTH + 1, size=(CHAINS, 1))] = -1
    levels = random.uniform(0.1, 1, shape) * random.choice((-1, 1), shape)
    blend = random.beta(1, 1)
    return Recipe(operations, levels, np.r_[blend, (1 - blend) * random.dirichlet([1] * CHAINS)])


def augmix(crops: Tensor, recipes: Sequence[Recipe]) -> Tensor:
    """Mix uint8 crops [B, 3, S, S] with their chains; returns floats in 0..255."""

    def on_device(values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.as_tensor(values, dtype=dtype).to(crops.device, non_blocking=True)

    operations = np.concatenate([recipe.operations for recipe in recipes])
    levels = np.concatenate([recipe.levels for recipe in recipes])
    chains = crops.repeat_interleave(CHAINS, dim=0)
    for depth in range(DEPTH):
        for index, operation in enumerate(OPERATIONS):
            # Chosen on the host, so that the device is never asked which rows to use.
            chosen = np.flatnonzero(operations[:, depth] == index)
            if chosen.size:
                rows = on_device(chosen, torch.long)
                changed = operation(chains.index_select(0, rows), on_device(levels[chosen, depth]))
                chains.index_copy_(0, rows, changed)
    weights = on_device(np.stack([recipe.weights for recipe in recipes]))[..., None, None, None]
    mixed = weights[:, 0] * crops
    for chain in range(CHAINS):
        mixed.addcmul_(weights[:, 1 + chain], chains[chain::CHAINS])
    return mixed


def _centres(images: Tensor) -> tuple[Tensor, Tensor]:
    """Pixel centres: x [1, 1, S] and y [1, S, 1]."""
    axis = torch.arange(images.shape[-1], device=images.device) + 0.5
    return axis.view(1, 1, -1), axis.view(1, -1, 1)


def _sample(images: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Read bilinearly at (x, y), each broadcastable to [B, S, S]; black outside the image."""
    side = images.shape[-1]
    inside = (x >= 0) & (x < side) & (y >= 0) & (y < side)
    grid = torch.stack(torch.broadcast_tensors(x * (2 / side) - 1, y * (2 / side) - 1), dim=-1)
    values = grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
    # Pillow truncates; the margin keeps a whole number from falling to the one below.
    return values.add_(0.02).to(torch.uint8).mul_(inside[:, None])
