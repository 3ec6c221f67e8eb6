"""Recognising an open_clip network's towers, and refusing those our fast paths do not match."""

from typing import Any

import open_clip
from open_clip.hf_model import HFTextEncoder
from open_clip.modified_resnet import ModifiedResNet
from open_clip.timm_model import TimmModel
from open_clip.transformer import ResidualAttentionBlock, TextTransformer, VisionTransformer
from timm.models import VisionTransformer as TimmViT
from torch import Tensor

from uctpt_core.errors import InputError
from uctpt_core.models.hardware import Hardware
from uctpt_core.models.image import ClipViT, Staged, resnet_stages
from uctpt_core.models.model import Model, fingerprint, prepare
from uctpt_core.models.prompts import manual_features
from uctpt_core.models.text import BertText, ClipText, TextTower


def wrap_clip(name: str, network: Any, tokenizer: Any, hardware: Hardware) -> Model:
    """Put an open_clip network on the fast paths. The network is changed in place."""
    identity, scale = fingerprint(network), float(network.logit_scale.exp())
    try:
        _require(type(network) in (open_clip.CLIP, open_clip.CustomTextCLIP), _kind(network))
        config = network.visual.preprocess_cfg
        sides = {config["size"]} if isinstance(config["size"], int) else set(config["size"])
        _require(len(sides) == 1, "an input that is not square")
        image = _image_tower(network.visual)
        text = _text_tower(getattr(network, "text", network), tokenizer, hardware)
    except NotImplementedError as error:
        raise InputError(
            f"{name} is not supported, because it uses {error}. "
            "Supported: ViT or ResNet image towers with CLIP or BERT text towers."
        ) from None
    prepare(network, hardware)
    label = f"{name} (random weights)" if name.endswith(":random") else name
    return Model(
        name=name,
        label=label,
        fingerprint=identity,
        image=image,
        text=text,
        scale=scale,
        channels=manual_features(text, ["probe"]).shape[1],
        stages=len(image.stages),
        size=sides.pop(),
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
        hardware=hardware,
    )


def _image_tower(visual: Any) -> ClipViT | Staged:
    if isinstance(visual, ModifiedResNet):
        return Staged(visual, resnet_stages(visual))
    if isinstance(visual, TimmModel):
        _require(type(visual.trunk) is TimmViT, f"the image tower {_kind(visual.trunk)}")
        return Staged(visual, list(visual.trunk.blocks)[:-1])
    _require(type(visual) is VisionTransformer, f"the image tower {_kind(visual)}")
    _require(visual.attn_pool is None, "attention pooling of the image")
    _require(visual.pool_type == "tok", f"{visual.pool_type!r} pooling of the image")
    _require_plain_blocks(visual.transformer)
    return ClipViT(visual)


def _text_tower(text: Any, tokenizer: Any, hardware: Hardware) -> TextTower:
    if isinstance(text, HFTextEncoder):
        return _bert_tower(text, tokenizer, hardware)
    _require(type(text) in (open_clip.CLIP, TextTransformer), f"the text tower {_kind(text)}")
    pooling = getattr(text, "text_pool_type", None) or text.pool_type
    _require(pooling == "argmax", f"{pooling!r} pooling of the text")
    _require(text.attn_mask is not None, "a CLIP text tower that is not causal")
    _require(getattr(text, "cls_emb", None) is None, "a class token in the text tower")
    _require(type(tokenizer) is open_clip.SimpleTokenizer, f"the tokeniser {_kind(tokenizer)}")
    _require_plain_blocks(text.transformer)
    return ClipText(text, tokenizer, hardware)


def _bert_tower(text: Any, tokenizer: Any, hardware: Hardware) -> TextTower:
    bert, pooler = text.transformer, _kind(text.pooler)
    _require(_kind(bert) == "BertModel", f"the text tower {_kind(bert)}")
    _require(pooler in ("MeanPooler", "ClsPooler", "ClsLastHiddenStatePooler"), pooler)
    _require(not tokenizer.strip_sep_token, "sentences with no end token")
    dense = bert.pooler if pooler == "ClsPooler" else None

    def head(x: Tensor) -> Tensor:
        return text.proj(x if dense is None else dense(x[:, None]))

    tower = BertText(bert, tokenizer.tokenizer, hardware, head, pooler == "MeanPooler")
    tokenize = tower.tokenize
    tower.tokenize = lambda words: tokenize(tokenizer.clean_fn(words))
    tower.context_length = tokenizer.context_length
    return tower


def _require_plain_blocks(transformer: Any) -> None:
    for block in transformer.resblocks:
        _require(type(block) is ResidualAttentionBlock, _kind(block))


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise NotImplementedError(otherwise)


def _kind(thing: object) -> str:
    return type(thing).__name__
