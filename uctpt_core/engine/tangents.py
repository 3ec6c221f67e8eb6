"""Cheaper forward-mode derivatives of a transformer's three costly functions.

A *tangent* is how a tensor moves as the prompt moves in one direction. PyTorch carries it beside
the tensor, as a *dual*. Its own rules are right, but take many more operations than these.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import make_dual, unpack_dual
from torch.nn.functional import layer_norm, linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from uctpt_core.method.uncertainty import softmax_tangent
from uctpt_core.models.onednn import onednn_linear


class TangentRules(TorchFunctionMode):
    """Applies the rules below, and keeps the outputs of a pass's linear layers.

    Given those to ``replay``, a linear layer needs one product for its tangent. Left alone,
    forward mode makes three: the output again, the tangent, and a product with the frozen
    weight's tangent, which is zero.
    """

    def __init__(self, replay: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self.outputs: list[Tensor] = []
        self.replay = iter(replay)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        rules: dict[Any, Any] = {
            linear: partial(self._linear, linear),
            onednn_linear: partial(self._linear, onednn_linear),
            layer_norm: _layer_norm,
            scaled_dot_product_attention: _attention,
        }
        return rules.get(function, function)(*args, **kwargs or {})

    def _linear(
        self,
        product: Callable[..., Tensor],
        dual: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
    ) -> Tensor:
        x, tangent = unpack_dual(dual)
        output = next(self.replay, None)
        if output is None:
            output = product(dual if tangent is None else x, weight, bias)
        if tangent is not None:
            return make_dual(output, product(tangent, weight))
        if torch.is_grad_enabled():
            self.outputs.append(output.detach())
        return output


def _layer_norm(
    dual: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """The Jacobian of normalising is symmetric, so the fused backward kernel gives the tangent."""
    x, tangent = unpack_dual(dual)
    if tangent is None or weight is None or not x.dtype == tangent.dtype == weight.dtype:
        return layer_norm(dual, shape, weight, bias, eps)
    output, mean, scale = torch.native_layer_norm(x, shape, weight, bias, eps)
    only_the_input = [True, False, False]
    moved = torch.ops.aten.native_layer_norm_backward(
        tangent, x, shape, mean, scale, None, None, only_the_input
    )[0]
    return make_dual(output, weight * moved)


def _attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, **options: Any
) -> Tensor:
    """softmax(q kᵀ / √d + mask) v, with its tangent by the product rule."""
    (q, dq), (k, dk), (v, dv) = map(unpack_dual, (query, key, value))
    is_plain = not any(setting for name, setting in options.items() if name != "scale")
    is_added = attn_mask is None or attn_mask.is_floating_point()
    if dq is None or dk is None or dv is None or not (is_plain and is_added):
        return scaled_dot_product_attention(query, key, value, attn_mask, **options)
    scale = options.get("scale") or q.shape[-1] ** -0.5
    q, dq = scale * q, scale * dq
    scores = q @ k.mT
    p = (scores if attn_mask is None else scores + attn_mask).softmax(-1)
    dp = softmax_tangent(p, dq @ k.mT + q @ dk.mT)
    return make_dual(p @ v, dp @ v + p @ dv)
