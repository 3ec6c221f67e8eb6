"""Transformer layers run from a frozen module's weights, and exact rewrites of those weights."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from open_clip.transformer import QuickGELU
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.functional import scaled_dot_product_attention, silu
from torch.nn.utils.fusion import fuse_conv_bn_eval

from uctpt_core.models.onednn import onednn_linear

Select = Callable[[Tensor], Tensor]
QUICK_GELU_SLOPE = 1.702


def every_token(x: Tensor) -> Tensor:
    """The selection that drops nothing."""
    return x


def attention(q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None) -> Tensor:
    """softmax(q kᵀ / √d + mask) v for each head; [B, T, w] each, mask [B, 1, T, T]."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    mixed = scaled_dot_product_attention(q, k, v, mask)
    return mixed.transpose(1, 2).flatten(2)


def pre_norm_layer(block: Any, x: Tensor, mask: Tensor | None, keep: Select) -> Tensor:
    """One CLIP block on [B, T, w]. Only the tokens that ``keep`` selects pass attention."""
    attn = block.attn
    q, k, v = onednn_linear(block.ln_1(x), attn.in_proj_weight, attn.in_proj_bias).chunk(3, dim=-1)
    x = keep(x) + block.ls_1(attn.out_proj(keep(attention(q, k, v, attn.num_heads, mask))))
    hidden, activation = block.mlp.c_fc(block.ln_2(x)), block.mlp.gelu
    # The widest tensor is overwritten when no derivative will need it.
    in_place = isinstance(activation, nn.SiLU) and not (
        hidden.requires_grad or _has_tangent(hidden)
    )
    hidden = silu(hidden, inplace=True) if in_place else activation(hidden)
    return x + block.ls_2(block.mlp.c_proj(hidden))


def post_norm_layer(block: Any, x: Tensor, mask: Tensor | None, keep: Select) -> Tensor:
    """One BERT block on [B, T, w]; otherwise as :func:`pre_norm_layer`."""
    attn = block.attention.self
    mixed = attention(attn.query(x), attn.key(x), attn.value(x), attn.num_attention_heads, mask)
    x = block.attention.output(keep(mixed), keep(x))
    return block.output(block.intermediate(x), x)


@torch.no_grad()
def fold_constants(network: nn.Module) -> None:
    """Move each batch norm into its convolution, and QuickGELU's slope into its MLP.

    x sigmoid(a x) = SiLU(a x) / a, which is one kernel and one saved tensor instead of three.
    """
    for parent in list(network.modules()):
        children = list(parent.named_children())
        # Only in these does one child certainly feed the next.
        is_chain = isinstance(parent, nn.Sequential)
        for (name, first), (next_name, second) in pairwise(children):
            feeds_next = is_chain or next_name == name.replace("conv", "bn")
            if feeds_next and isinstance(first, nn.Conv2d) and type(second) is nn.BatchNorm2d:
                setattr(parent, name, fuse_conv_bn_eval(first, second))
                setattr(parent, next_name, nn.Identity())
        if is_chain and [type(child) for _, child in children] == [nn.Linear, QuickGELU, nn.Linear]:
            (_, widen), (activation, _), (_, narrow) = children
            for parameter in widen.parameters():
                parameter.mul_(QUICK_GELU_SLOPE)
            narrow.get_parameter("weight").div_(QUICK_GELU_SLOPE)
            setattr(parent, activation, nn.SiLU())


def cast_matrices(network: nn.Module, dtype: torch.dtype) -> None:
    """Store what autocast would cast on every call, and keep a copy of in every graph."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv2d) or hasattr(module, "in_proj_weight"):
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.to(dtype)


def _has_tangent(x: Tensor) -> bool:
    return forward_ad.unpack_dual(x).tangent is not None
