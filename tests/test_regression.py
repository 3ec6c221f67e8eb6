"""Every method against stored values, on a model that is built from a seed and so runs anywhere.

The first twelve methods' values were written by the release that ``test_reference.py`` matched to
the authors' code. They show that nothing has changed since, not that it was right.
"""

import json
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch

import uctpt_core as uctpt
from tiny import CLASSES

VALUES = Path(__file__).with_name("regression.json")


def seeded_network():
    """NumPy's legacy generator is frozen for good, which PyTorch's is not."""
    vision = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8}
    network = open_clip.CLIP(32, vision, {"width": 32, "heads": 2, "layers": 2}, quick_gelu=True)
    random = np.random.RandomState(0)
    for name, weight in sorted(network.named_parameters()):
        values = torch.tensor(random.standard_normal(tuple(weight.shape)), dtype=torch.float32)
        is_gain = "ln_" in name and name.endswith("weight")
        weight.data = 1 + 0.1 * values if is_gain else (0.1 if weight.ndim > 1 else 0.02) * values
    network.logit_scale.data.fill_(np.log(30))
    network.visual.preprocess_cfg = {"size": 32, "mean": (0, 0, 0), "std": (1, 1, 1)}
    return network


def seeded_views():
    random = np.random.RandomState(1)
    colours, noise = random.standard_normal((24, 3, 1, 1)), random.standard_normal((24, 3, 32, 32))
    return torch.tensor(2 * colours + noise, dtype=torch.float32)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def model(request):
    return uctpt.wrap_model(seeded_network(), open_clip.SimpleTokenizer(), request.param, "float32")


@pytest.mark.parametrize("method", uctpt.METHODS)
def test_method(model, method):
    result = uctpt.Classifier(model, CLASSES, method).predict_views(seeded_views())
    expected = json.loads(VALUES.read_text())[method]
    np.testing.assert_allclose(result.logits, expected["logits"], rtol=0, atol=1e-3)
    norms = [float(step.gradient.norm()) for step in result.steps]
    np.testing.assert_allclose(norms, expected["gradient_norms"], rtol=1e-3)
