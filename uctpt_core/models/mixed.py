"""Mixed precision: an image tower's costly layers in bfloat16, for the random crops alone.

A crop's rounding error is one of many, and averages out over the views. The text tower's would
flip signs of the gradient that all images share, and the plain view's would go straight into the
answer. So those two stay in float32.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from uctpt_core.models.onednn import onednn_linear

NARROW = torch.bfloat16


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor has instructions that multiply in bfloat16."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    has = torch.cpu.get_capabilities().get
    return device.type == "cpu" and bool(has("amx_bf16") or has("avx512_bf16"))


class InBfloat16(TorchFunctionMode):
    """While this is entered, linear layers, convolutions and attention take and give bfloat16.

    Those instructions multiply rounded numbers and add in float32. Where they are missing, the
    same is done with float32's: no faster, but good for checking and continuing a run.
    """

    def __init__(self) -> None:
        super().__init__()
        self.rounded = WeakTensorKeyDictionary()  # each weight or bias, as its product takes it

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        rules: dict[Any, Any] = {
            linear: self._linear,
            onednn_linear: self._linear,
            conv2d: partial(self._layer, conv2d),
            # A tower's last projection may be written with @, which wants one type on both sides.
            Tensor.matmul: lambda x, y: x.float() @ y.float(),
        }
        if function is scaled_dot_product_attention:
            args = [*(x.to(NARROW) for x in args[:3]), *args[3:]]
        return rules.get(function, function)(*args, **kwargs or {})

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not (x.is_cpu and has_bfloat16(x.device)):
            return self._layer(onednn_linear, x, weight, bias)
        if weight not in self.rounded:  # oneDNN would otherwise reorder it on every call.
            rows = x.shape[:-1].numel()
            self.rounded[weight] = torch.ops.mkldnn._reorder_linear_weight(weight.to(NARROW), rows)
        return self._layer(_reordered_linear, x, weight, bias)

    def _layer(
        self,
        product: Callable[..., Tensor],
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *options: Any,
    ) -> Tensor:
        held_as = NARROW if has_bfloat16(x.device) else torch.float32

        def rounded(parameter: Tensor) -> Tensor:
            if parameter not in self.rounded:
                self.rounded[parameter] = parameter.to(NARROW).to(held_as)
            return self.rounded[parameter]

        x, bias = x.to(NARROW).to(held_as), None if bias is None else rounded(bias)
        return product(x, rounded(weight), bias, *options).to(NARROW)


def _reordered_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
