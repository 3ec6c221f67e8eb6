"""Views and AugMix against Pillow and torchvision."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from scipy.stats import ks_2samp
from torchvision import transforms
from torchvision.transforms.functional import pil_to_tensor

from tiny import picture
from uctpt_core.data import augmix
from uctpt_core.data.views import (
    ViewSettings,
    draw_crop,
    make_views,
    plain_view,
    resize_in_floats,
    view_batches,
)

BILINEAR = Image.Resampling.BILINEAR


def affine(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix, BILINEAR)


PILLOW = {
    "autocontrast": lambda image, level: ImageOps.autocontrast(image),
    "equalize": lambda image, level: ImageOps.equalize(image),
    "posterize": lambda image, level: ImageOps.posterize(image, 4 - int(0.4 * abs(level))),
    "rotate": lambda image, level: image.rotate(int(3 * level), BILINEAR),
    "solarize": lambda image, level: ImageOps.solarize(image, 256 - int(25.6 * abs(level))),
    "shear_x": lambda image, level: affine(image, 1, 0.03 * level, 0, 0, 1, 0),
    "shear_y": lambda image, level: affine(image, 1, 0, 0, 0.03 * level, 1, 0),
    "translate_x": lambda image, level: affine(image, 1, 0, int(level * 224 / 30), 0, 1, 0),
    "translate_y": lambda image, level: affine(image, 1, 0, 0, 0, 1, int(level * 224 / 30)),
}


@pytest.mark.parametrize("operation", augmix.OPERATIONS, ids=lambda operation: operation.__name__)
def test_operation_equals_pillows(operation):
    levels, name = [0.11, -0.43, 0.71, -0.99, 0.93], operation.__name__
    images = [picture(seed, (224, 224)) for seed in range(3)]
    images += [images[0].point(lambda v: 60 + v // 3), Image.new("RGB", (224, 224), (9, 250, 90))]
    ours = operation(torch.stack([pil_to_tensor(image) for image in images]), torch.tensor(levels))
    theirs = torch.stack(
        [pil_to_tensor(PILLOW[name](*pair)) for pair in zip(images, levels, strict=True)]
    )
    gaps = (ours.int() - theirs).abs()
    rounds = name in ("rotate", "shear_x", "shear_y", "autocontrast")
    assert gaps.max() <= rounds
    assert gaps.float().mean() < 0.05


def test_mixture_equals_pillows_chains():
    images = [picture(seed, (224, 224)) for seed in range(4)]
    recipes = [augmix.draw_recipe(np.random.default_rng(seed)) for seed in range(4)]
    ours = augmix.augmix(torch.stack([pil_to_tensor(image) for image in images]), recipes)
    for image, recipe, mixed in zip(images, recipes, ours, strict=True):
        expected = recipe.weights[0] * pil_to_tensor(image)
        for chain in range(3):
            changed = image
            for index, level in zip(recipe.operations[chain], recipe.levels[chain], strict=True):
                if index >= 0:
                    changed = PILLOW[augmix.OPERATIONS[index].__name__](changed, level)
            expected += recipe.weights[1 + chain] * pil_to_tensor(changed)
        assert (mixed - expected).abs().mean() < 0.1


def test_recipes_follow_the_protocol():
    random = np.random.default_rng(0)
    recipes = [augmix.draw_recipe(random) for _ in range(2000)]
    depths = np.array([(recipe.operations >= 0).sum(1) for recipe in recipes])
    levels, weights = (
        np.array([getattr(r, key) for r in recipes]) for key in ("levels", "weights")
    )
    assert np.bincount(depths.ravel()) / depths.size == pytest.approx([0, *[1 / 3] * 3], abs=0.02)
    assert (abs(levels).min(), abs(levels).max(), levels.mean()) == pytest.approx(
        (0.1, 1, 0), abs=0.02
    )
    assert weights.mean(0) == pytest.approx([1 / 2, *[1 / 6] * 3], abs=0.02)
    assert weights.sum(1) == pytest.approx(1)


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (224, 224), (32, 32), (1, 1), (900, 7)])
def test_plain_view_equals_torchvisions(size):
    resize = transforms.Resize(224, transforms.InterpolationMode.BICUBIC)
    theirs = transforms.CenterCrop(224)(resize(picture(0, size)))
    assert np.array_equal(plain_view(picture(0, size), 224), theirs)


def test_plain_view_of_a_strip_is_its_centre():
    strip = Image.new("RGB", (4000, 4))
    strip.paste((200, 100, 50), (1994, 0, 2006, 4))
    assert plain_view(strip, 224).getcolors() == [(224 * 224, (200, 100, 50))]


@pytest.mark.parametrize("shape", [(375, 500), (40, 900)])
def test_crops_are_distributed_like_torchvisions(shape):
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    ours = np.array([draw_crop(random, *shape) for _ in range(1500)])
    draw = transforms.RandomResizedCrop.get_params
    theirs = np.array(
        [draw(torch.empty(3, *shape), (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    )
    assert ks_2samp(ours, theirs).pvalue.min() > 0.001


def test_views_depend_on_the_seed_and_not_on_count_or_batch():
    image, settings = picture(0), ViewSettings(count=12, size=32)
    views = make_views(image, settings)
    assert torch.equal(views[:5], make_views(image, ViewSettings(count=5, size=32)))
    assert torch.equal(views, torch.cat(list(view_batches(image, settings, views.device, batch=3))))
    for change in ({"seed": 1}, {"augmix": False}):
        other = make_views(image, ViewSettings(count=12, size=32, **change))
        assert (views != other).flatten(1).any(1).tolist() == [False] + [True] * 11


def test_half_the_crops_are_flipped_and_all_are_normalised():
    ramp = Image.linear_gradient("L").rotate(90).convert("RGB")
    views = make_views(ramp, ViewSettings(201, False, size=8, mean=(0.5,) * 3, std=(0.25,) * 3))
    assert (views[1:, 0, 0, 0] > views[1:, 0, 0, -1]).float().mean() == pytest.approx(0.5, abs=0.1)
    plain = pil_to_tensor(plain_view(ramp, 8)) / 255
    torch.testing.assert_close(views[0], (plain - 0.5) / 0.25)
    assert float(views[1:].mean()) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (60_000, 1), (1, 60_000)])
def test_tiny_and_very_long_images(size):
    views = make_views(Image.new("RGB", size, (51, 51, 51)), ViewSettings(3, augmix=False))
    torch.testing.assert_close(views, torch.full((3, 3, 224, 224), 0.2))


@pytest.mark.parametrize("size", [(500, 375), (90, 70), (224, 224)])
def test_the_gpus_resize_is_the_cpus_up_to_rounding(size):
    pixels = pil_to_tensor(picture(0, size))
    gaps = (
        resize_in_floats(pixels, 224).int()
        - pil_to_tensor(picture(0, size).resize((224, 224), BILINEAR))
    ).abs()
    assert gaps.max() <= 1 and gaps.float().mean() < 0.02
