"""From an open_clip network to a :class:`Model`.

A tower that a fast path matches exactly takes it. Any other runs its own forward pass.
"""

from functools import partial
from typing import Any

import open_clip
from open_clip.hf_model import HFTextEncoder
from open_clip.modified_resnet import ModifiedResNet
from open_clip.timm_model import TimmModel
from open_clip.tokenizer import HFTokenizer
from open_clip.transformer import ResidualAttentionBlock, TextTransformer, VisionTransformer
from torch import Tensor

from uctpt_core.errors import InputError
from uctpt_core.models.general import GeneralText
from uctpt_core.models.hardware import Hardware
from uctpt_core.models.image import ClipViT, Staged, resnet_stages
from uctpt_core.models.model import Model, fingerprint, prepare
from uctpt_core.models.prompts import manual_features
from uctpt_core.models.text import BertText, ClipText, TextEncoder

BERT_POOLERS = ("MeanPooler", "ClsPooler", "ClsLastHiddenStatePooler")


def wrap_clip(name: str, network: Any, tokenizer: Any, hardware: Hardware) -> Model:
    """A model over an open_clip network, which is changed in place."""
    if type(network) not in (open_clip.CLIP, open_clip.CustomTextCLIP):
        raise unsupported(name, _kind(network))
    image = _image_tower(name, network.visual)
    text = _text_tower(name, network, tokenizer, hardware)
    config = {"size": network.visual.image_size, **open_clip.get_model_preprocess_cfg(network)}
    return assemble(
        name,
        network,
        image,
        text,
        size=square_side(name, config["size"]),
        mean=tuple(config.get("mean", open_clip.OPENAI_DATASET_MEAN)),
        std=tuple(config.get("std", open_clip.OPENAI_DATASET_STD)),
        resize_mode=config.get("resize_mode", "shortest"),
        # open_clip also knows "random", which means bicubic outside training.
        interpolation="bilinear" if config.get("interpolation") == "bilinear" else "bicubic",
        fill=config.get("fill_color", 0),
    )


def assemble(
    name: str, network: Any, image: ClipViT | Staged, text: TextEncoder, **preprocessing: Any
) -> Model:
    """Freeze a float32 ``network``, move it to the device, and join its towers as a model."""
    identity, scale = fingerprint(network), float(network.logit_scale.detach().exp())
    prepare(network, text.hardware)
    return Model(
        name=name,
        label=f"{name} (random weights)" if name.endswith(":random") else name,
        fingerprint=identity,
        image=image,
        text=text,
        scale=scale,
        channels=manual_features(text, ["probe"]).shape[1],
        stages=len(image.stages),
        hardware=text.hardware,
        **preprocessing,
    )


def square_side(name: str, size: int | tuple[int, int]) -> int:
    """The side of a model's input, which must be square."""
    height, width = (size, size) if isinstance(size, int) else size
    if height != width:
        raise unsupported(name, "an input that is not square")
    return height


def unsupported(name: str, cause: str) -> InputError:
    """The error for a network that neither path can run."""
    return InputError(
        f"{name} is not supported, because it uses {cause}. "
        "Supported: open_clip's two-tower models, and transformers' CLIP and SigLIP."
    )


def _image_tower(name: str, visual: Any) -> ClipViT | Staged:
    if isinstance(visual, ModifiedResNet):
        return Staged(visual, resnet_stages(visual))
    if type(visual) is VisionTransformer:
        reads_class_token = visual.attn_pool is None and visual.pool_type == "tok"
        if reads_class_token and _has_plain_blocks(visual.transformer):
            return ClipViT(visual)
        return Staged(visual, list(visual.transformer.resblocks)[:-1])
    trunk = visual.trunk if isinstance(visual, TimmModel) else visual
    if hasattr(trunk, "blocks"):
        return Staged(visual, list(trunk.blocks)[:-1])
    if _kind(trunk) == "ConvNeXt":
        return Staged(visual, list(trunk.stages))
    raise unsupported(name, f"the image tower {_kind(trunk)}")


def _text_tower(name: str, network: Any, tokenizer: Any, hardware: Hardware) -> TextEncoder:
    text = getattr(network, "text", network)
    if isinstance(text, HFTextEncoder) and hasattr(text.transformer.encoder, "layer"):
        if _is_plain_bert(text, tokenizer):
            return _bert_tower(text, tokenizer, hardware)
        table, blocks = text.transformer.get_input_embeddings(), text.transformer.encoder.layer
        ignores_scalars = False
    elif type(text) in (open_clip.CLIP, TextTransformer) and getattr(text, "cls_emb", None) is None:
        if _is_plain_clip(text, tokenizer):
            return ClipText(text, tokenizer, hardware)
        table, blocks = text.token_embedding, text.transformer.resblocks
        ignores_scalars = "LayerNorm" in _kind(text.ln_final)
    else:
        raise unsupported(name, f"the text tower {_kind(getattr(text, 'transformer', text))}")
    return GeneralText(
        forward=network.encode_text,
        padded_ids=lambda sentence: tokenizer([sentence])[0].tolist(),
        tokenize=partial(tokenizer.encode, add_special_tokens=False),
        table=table,
        blocks=blocks,
        ignores_scalars=ignores_scalars,
        hardware=hardware,
    )


def _is_plain_clip(text: Any, tokenizer: Any) -> bool:
    """Whether the tower is causal and read at its end token, so that padding has no effect."""
    pooling = getattr(text, "text_pool_type", None) or text.pool_type
    is_openai_tokenizer = _kind(tokenizer).startswith(("SimpleTokenizer", "CLIPTokenizer"))
    is_causal = text.attn_mask is not None
    plain = _has_plain_blocks(text.transformer)
    return pooling == "argmax" and is_causal and is_openai_tokenizer and plain


def _is_plain_bert(text: Any, tokenizer: Any) -> bool:
    is_bert = _kind(text.transformer) == "BertModel" and _kind(text.pooler) in BERT_POOLERS
    return is_bert and isinstance(tokenizer, HFTokenizer) and not tokenizer.strip_sep_token


def _bert_tower(text: Any, tokenizer: Any, hardware: Hardware) -> TextEncoder:
    bert, pooler = text.transformer, _kind(text.pooler)
    dense = bert.pooler if pooler == "ClsPooler" else None

    def head(x: Tensor) -> Tensor:
        return text.proj(x if dense is None else dense(x[:, None]))

    tower = BertText(bert, tokenizer.tokenizer, hardware, head, pooler == "MeanPooler")
    tokenize = tower.tokenize
    tower.tokenize = lambda words: tokenize(tokenizer.clean_fn(words))
    tower.context_length = tokenizer.context_length
    return tower


def _has_plain_blocks(transformer: Any) -> bool:
    return all(type(block) is ResidualAttentionBlock for block in transformer.resblocks)


def _kind(thing: object) -> str:
    return type(thing).__name__
