"""A CLIP small enough for any test, with seeded random weights."""

import json
import math

import open_clip
import torch
from safetensors.torch import save_file

CLASSES = ["cat", "great_dane", "barn owl", "St. Bernard (dog)", "sea lion", "ant"]


def write_tiny_clip(folder, **changes):
    config = {
        "embed_dim": 32,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "layers": 3, "width": 64, "patch_size": 8},
        "text_cfg": {"width": 32, "heads": 2, "layers": 3},
    }
    for key, change in changes.items():
        config[key] = {**config[key], **change}
    torch.manual_seed(0)
    network = open_clip.CLIP(**config, init_logit_scale=math.log(30))
    perturb(network)
    folder.mkdir(exist_ok=True)
    save_file(network.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return f"local-dir:{folder}"


@torch.no_grad()
def perturb(network):
    """New networks have zero biases and unit norms, which would hide a fault in either."""
    generator = torch.Generator().manual_seed(1)
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1 and tensor.is_floating_point():
            noise = torch.rand(tensor.shape, generator=generator)
            tensor += 0.2 * noise if name.endswith(("weight", "var")) else 0.02 * (noise - 0.5)
