"""The small model: ConSE (Norouzi et al., 2014) from an ImageNet ResNet and a sentence encoder.

It needs no training and shows the mechanics on a CPU. It is not a CLIP.
"""

from functools import cache

import timm
import torch
from open_clip import IMAGENET_CLASSNAMES
from torch import Tensor, nn

from uctpt_core.models.hardware import Hardware
from uctpt_core.models.image import Staged, resnet_stages
from uctpt_core.models.layers import every_token
from uctpt_core.models.model import Model, fingerprint, prepare
from uctpt_core.models.prompts import manual_features
from uctpt_core.models.text import BertText

IMAGE_WEIGHTS = "resnet18.a1_in1k"
TEXT_WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"
NEIGHBOURS = 10
SCALE = 20.0  # The sentence encoder's own training scale; not fitted to any dataset.


def convex_combination(logits: Tensor, anchors: Tensor) -> Tensor:
    """Σ p_k a_k over the ten likeliest k; logits [B, K] and anchors [K, d] to [B, d]."""
    probabilities, likeliest = logits.float().softmax(-1).topk(NEIGHBOURS)
    return (probabilities[..., None] * anchors[likeliest]).sum(1)


def load_small(hardware: Hardware) -> Model:
    """Download both halves (140 MB, once) and join them."""
    from transformers import AutoTokenizer, BertModel  # Slow to import, and CLIP does without.
    from transformers.utils import logging

    resnet = timm.create_model(IMAGE_WEIGHTS, pretrained=True)
    logging.disable_progress_bar()
    bert = BertModel.from_pretrained(TEXT_WEIGHTS, dtype=torch.float32)
    both = nn.ModuleList([resnet, bert])
    identity = fingerprint(both)
    prepare(both, hardware)
    tokenizer = AutoTokenizer.from_pretrained(TEXT_WEIGHTS)
    text = BertText(bert, tokenizer, hardware, head=every_token, mean_pooled=True)
    # On first use, because a run from cached features never needs them.
    anchors = cache(lambda: manual_features(text, IMAGENET_CLASSNAMES))
    image = Staged(lambda x: convex_combination(resnet(x), anchors()), resnet_stages(resnet))
    config = timm.data.resolve_model_data_config(resnet)
    return Model(
        name="small",
        label="small (ConSE, not CLIP)",
        fingerprint=identity,
        image=image,
        text=text,
        scale=SCALE,
        channels=bert.config.hidden_size,
        stages=len(image.stages),
        size=config["input_size"][-1],
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
        hardware=hardware,
        # Eq. 7 does nothing on CLIP, so the stand-in for CLIP leaves it out.
        options={"injection": "none"},
    )
