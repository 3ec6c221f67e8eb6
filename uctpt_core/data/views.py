"""The views of one image: the plain one, then random crops with AugMix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional as vision

from uctpt_core.data.augmix import augmix, draw_recipe
from uctpt_core.data.images import image_digest
from uctpt_core.seeds import stream

CROP_AREA = (0.08, 1.0)
CROP_RATIO = (3 / 4, 4 / 3)
LONG = 200  # times the short side


@dataclass(frozen=True)
class ViewSettings:
    """Everything but the image that decides the views."""

    count: int = 64
    augmix: bool = True
    seed: int = 0
    size: int = 224
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    resize_mode: str = "shortest"
    interpolation: str = "bicubic"
    fill: int = 0


def plain_view(
    image: Image.Image,
    size: int,
    resize_mode: str = "shortest",
    interpolation: str = "bicubic",
    fill: int = 0,
) -> Image.Image:
    """The image as a square, made as the model's own library makes it.

    ``squash`` resizes both sides. ``longest`` fits the long side, and pads with ``fill``.
    ``shortest`` fits the short side and crops the centre; so does ``shortest-floor``, but it
    rounds the margin down, as transformers does.
    """
    resampling = Image.Resampling[interpolation.upper()]
    if resize_mode == "squash":
        return image.resize((size, size), resampling)
    if resize_mode == "longest":
        width, height = (max(1, round(side / (max(image.size) / size))) for side in image.size)
        square = Image.new("RGB", (size, size), (fill, fill, fill))
        corner = (size - width) // 2, (size - height) // 2
        square.paste(image.resize((width, height), resampling), corner)
        return square
    width, height = (int(size * side / min(image.size)) for side in image.size)
    rounded = math.floor if resize_mode == "shortest-floor" else round
    left, top = rounded((width - size) / 2), rounded((height - size) / 2)
    if max(width, height) <= LONG * size:
        return image.resize((width, height), resampling).crop((left, top, left + size, top + size))
    # The same up to rounding, without the gigabytes that resizing all of a strip could take.
    x, y = image.width / width, image.height / height
    right, bottom = min((left + size) * x, image.width), min((top + size) * y, image.height)
    return image.resize((size, size), resampling, (left * x, top * y, right, bottom))


def draw_crop(random: np.random.Generator, height: int, width: int) -> tuple[int, int, int, int]:
    """(top, left, height, width) of a random resized crop; central if ten draws do not fit."""
    for _ in range(10):
        area = height * width * random.uniform(*CROP_AREA)
        ratio = math.exp(random.uniform(*np.log(CROP_RATIO)))
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            return int(random.integers(height - h + 1)), int(random.integers(width - w + 1)), h, w
    h, w = min(height, round(width / CROP_RATIO[0])), min(width, round(height * CROP_RATIO[1]))
    return (height - h) // 2, (width - w) // 2, h, w


def view_batches(
    image: Image.Image, settings: ViewSettings, device: torch.device, batch: int = 16
) -> Iterator[Tensor]:
    """Normalised views [B, 3, S, S]: the plain one alone, then the rest ``batch`` at a time.

    View i depends on the seed, the pixels and i only, so fewer views are a prefix of more.
    """

    def on_device(picture: Image.Image) -> Tensor:
        return torch.from_numpy(np.array(picture)).to(device, non_blocking=True).permute(2, 0, 1)

    mean, std = (
        (255 * torch.tensor([settings.mean, settings.std]))
        .to(device, non_blocking=True)
        .view(2, 3, 1, 1)
    )
    plain = plain_view(
        image, settings.size, settings.resize_mode, settings.interpolation, settings.fill
    )
    yield (on_device(plain)[None].contiguous() - mean) / std
    pixels, digest = on_device(image), image_digest(image)
    for start in range(1, settings.count, batch):
        indices = range(start, min(start + batch, settings.count))
        streams = [stream(settings.seed, digest, "view", index) for index in indices]
        views = torch.stack([_random_crop(pixels, settings.size, random) for random in streams])
        views = views.contiguous()
        if settings.augmix:
            views = augmix(views, [draw_recipe(random) for random in streams])
        yield views.float().sub_(mean).div_(std)


def make_views(image: Image.Image, settings: ViewSettings) -> Tensor:
    """All the views at once, [N, 3, S, S], on the CPU."""
    return torch.cat(list(view_batches(image, settings, torch.device("cpu"))))


def _random_crop(pixels: Tensor, size: int, random: np.random.Generator) -> Tensor:
    box = draw_crop(random, pixels.shape[1], pixels.shape[2])
    crop = vision.crop(pixels, *box)
    crop = vision.resize(crop, [size, size]) if crop.is_cpu else resize_in_floats(crop, size)
    return crop.flip(-1) if random.random() < 0.5 else crop


def resize_in_floats(pixels: Tensor, size: int) -> Tensor:
    """A GPU has no 8-bit resize. Rounding after each axis, as the CPU's does, nearly equals it."""
    resized = pixels.float()
    for shape in ([pixels.shape[1], size], [size, size]):
        resized = vision.resize(resized, shape).add_(0.5).floor_()
    return resized.to(torch.uint8)
