"""Linear layers whose float32 products on a CPU go through oneDNN.

PyTorch ships two libraries for them, and uses MKL. On an AMD EPYC with AVX-512, oneDNN is twice as
fast; on an Intel Xeon they are about equal. They differ only in the order of their sums.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear
from torch.overrides import handle_torch_function, has_torch_function


def use_onednn(network: nn.Module) -> None:
    """Change the linear layers of a frozen network, in place."""
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = OneDnnLinear


class OneDnnLinear(nn.Linear):
    """A frozen ``nn.Linear`` that calls :func:`onednn_linear`."""

    def forward(self, x: Tensor) -> Tensor:
        return onednn_linear(x, self.weight, self.bias)


class LinearThenGelu(nn.Linear):
    """A linear layer and GELU's tanh form in one kernel, which spares an MLP's widest tensor."""

    def forward(self, x: Tensor) -> Tensor:
        is_watched = x.requires_grad or has_torch_function((x,))  # as by mixed precision
        if _suits_onednn(x, self.weight) and not is_watched:
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "gelu", [], "tanh")
        return gelu(linear(x, self.weight, self.bias), approximate="tanh")


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x weightᵀ + bias, for x [..., in] and a frozen weight [out, in]."""
    if has_torch_function((x,)):  # So that a function mode sees this, as it sees ``linear``.
        return handle_torch_function(onednn_linear, (x,), x, weight, bias)
    return _Product.apply(x, weight, bias) if _suits_onednn(x, weight) else linear(x, weight, bias)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    is_cpu_float32 = weight.is_cpu and x.dtype == weight.dtype == torch.float32
    is_usable = bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)
    return is_cpu_float32 and is_usable and torch.backends.cpu.get_cpu_capability() == "AVX512"


class _Product(torch.autograd.Function):
    """oneDNN's product, with the derivatives by x that PyTorch does not give it."""

    @staticmethod
    def forward(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, Tensor, Any], output: Tensor) -> None:
        context.weight = inputs[1]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Product.apply(gradient, context.weight.T, None), None, None

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *frozen: Any) -> Tensor:
        return _Product.apply(tangent, context.weight, None)
