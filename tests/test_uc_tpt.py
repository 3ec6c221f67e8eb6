"""The fast path against ``uc_tpt.py``, the method in one plain function."""

import inspect

import pytest
import torch
from PIL import Image
from skimage import data

import uctpt_core as uctpt
from tiny import CLASSES, draws, picture
from uctpt_core import uc_tpt
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.features import encode_image, view_settings

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


def check(model, classes, image, views):
    cache = uctpt.FeatureCache()
    fast = uctpt.Classifier(model, classes, views=views, cache=cache)(image)
    features, _ = encode_image(model, image, view_settings(model, views), cache)
    towers = PromptedModel(model, classes)
    noise, probe = draws(image, views, model.channels, towers.prompt.shape)
    start = towers.prompt.clone()
    arguments = features, towers.encode_text, start, model.scale, noise.transpose(0, 1), probe
    plain, tuned = uc_tpt.uc_tpt(*arguments), uc_tpt.tune_prompt(*arguments)
    torch.testing.assert_close(fast.probabilities, plain, atol=1e-4, rtol=0)
    # A step of signs would hide a wrong weight, which the gradient shows.
    gradient = fast.steps[0].gradient
    assert (gradient - tuned.grad).norm() < 1e-3 * gradient.norm()
    assert (plain - fast.logits_before.softmax(0)).abs().max() > 1e-3
    assert torch.equal(start, towers.prompt)
    return fast.steps[0].losses["topology"]


def test_on_the_tiny_clip(tiny):
    assert check(tiny, CLASSES, picture(3), 64) != 0


def test_on_the_tiny_clip_when_the_entropy_loss_matters(tiny):
    """With two nearly equal classes, the regulariser is too small to drown the gate."""
    check(tiny, ["a b c d e f g h cat", "a b c d e f g h cats"], picture(1), 16)


def test_on_siglip(siglip):
    assert (
        check(siglip, ["tabby cat", "cat eye", "cat nose"], Image.fromarray(data.chelsea()), 8) != 0
    )


def test_it_fits_on_a_page():
    assert len(inspect.getsource(uc_tpt).splitlines()) <= 120


def test_one_view_has_no_pairs(tiny):
    assert check(tiny, CLASSES, picture(3), 1) == 0
