"""A CLIP small enough for any test, with seeded random weights."""

from dataclasses import replace

import numpy as np
import open_clip
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from uctpt_book.rehearsal import write_random_clip
from uctpt_core.data.images import image_digest
from uctpt_core.data.views import ViewSettings, make_views
from uctpt_core.seeds import stream

CLASSES = ["cat", "great_dane", "barn owl", "St. Bernard (dog)", "sea lion", "ant"]
NORMAL = {"mean": open_clip.OPENAI_DATASET_MEAN, "std": open_clip.OPENAI_DATASET_STD}


def picture(seed, size=(48, 40)):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def write_tiny_clip(folder, vision_cfg=None, text_cfg=None):
    name = write_random_clip(folder, vision_cfg or {}, text_cfg or {})
    file = folder / "open_clip_model.safetensors"
    state = perturb({key: value.clone() for key, value in load_file(file).items()})
    if not (vision_cfg or text_cfg):
        # Random features share one large direction, which would give every view the same label.
        network = open_clip.create_model(name)
        network.load_state_dict(state)
        network.visual.proj = None
        views = [make_views(picture(seed), ViewSettings(8, size=32, **NORMAL)) for seed in range(8)]
        state["visual.ln_post.bias"] -= network.visual(torch.cat(views)).mean(0).detach()
    save_file(state, file)
    return name


def perturb(state):
    """New networks have zero biases and unit norms, which would hide a fault in either."""
    generator = torch.Generator().manual_seed(1)
    for name, tensor in sorted(state.items()):
        if tensor.ndim == 1 and tensor.is_floating_point():
            noise = torch.rand(tensor.shape, generator=generator)
            tensor += 0.2 * noise if name.endswith(("weight", "var")) else 0.02 * (noise - 0.5)
    return state


def draws(image, views, channels=32, prompt_shape=(4, 32), step=0):
    """The noise [K, N, d] and the probe that seed 0 gives a step on ``image``."""
    name = f"0/{image_digest(image)}/{step}"
    noise = stream(name, "noise").standard_normal((5, views, channels), "f")
    probe = stream(name, "probe", 0).choice((-1.0, 1.0), prompt_shape)
    return torch.from_numpy(noise), torch.from_numpy(probe).float()


def check_mixed(model, views):
    """The plain view is untouched, and the crops move as far as eight bits of precision allow."""
    mixed = replace(model, hardware=replace(model.hardware, precision="mixed"))
    exact, found = (each.encode_views([views[:1], views[1:]])[0] for each in (model, mixed))
    assert torch.equal(found[0], exact[0])
    distances = (found - exact)[1:].norm(dim=1)
    assert distances.min() > 1e-5 and distances.max() < 0.1
