"""A tower's output at one prompt, with its derivatives, in bounded memory."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

from uctpt_core.engine.tangents import TangentRules

Part = Callable[..., Tensor]
LOSS_SCALES = (2.0**10, 2.0**5, 1.0, 2.0**-5)
TANGENT_SCALE = 2.0**-5  # A ±1 probe is some fifty times a word vector.


class Linearised:
    """``cat([part(*inputs) for part in parts])``, which can be differentiated again and again.

    The first ``graphs`` parts keep their activations; the others run again when needed.
    ``half`` says that they compute in float16, whose small gradients would round to zero.
    """

    def __init__(
        self, parts: Sequence[Part], inputs: Sequence[Tensor], graphs: int = 0, half: bool = False
    ) -> None:
        self.parts, self.half = parts, half
        self.inputs = [x.detach().clone().requires_grad_() for x in inputs]
        self.outputs, self.rules = [], [TangentRules() for _ in parts]
        for index, (part, rules) in enumerate(zip(parts, self.rules, strict=True)):
            keeps_graph = index < graphs
            with torch.set_grad_enabled(keeps_graph), rules if keeps_graph else nullcontext():
                self.outputs.append(part(*self.inputs))
        self.value = torch.cat([output.detach() for output in self.outputs])

    def pull(self, cotangent: Tensor) -> list[Tensor]:
        """The vector-Jacobian product: a loss's gradient at the value, carried to each input."""
        if not self.half:
            return self._pull(cotangent)
        # A lost gradient changes a sign step, so use the largest scale that does not overflow.
        peak = cotangent.abs().max().clamp_min(torch.finfo(cotangent.dtype).tiny)
        for scale in LOSS_SCALES:
            gradients = self._pull(cotangent / peak * scale)
            if all(gradient.isfinite().all() for gradient in gradients):
                return [gradient / scale * peak for gradient in gradients]
        raise FloatingPointError("The gradient overflows float16; use float32 or bfloat16.")

    @torch.no_grad()
    def push(self, tangent: Tensor) -> Tensor:
        """The Jacobian-vector product: how the value moves with the first input."""
        first, *rest = (x.detach() for x in self.inputs)
        # The fused attention kernels have no forward-mode derivative.
        with forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH), warnings.catch_warnings():
            # PyTorch's own forward-mode rules call this deprecated function as they load.
            warnings.filterwarnings("ignore", message=".*torch.jit.script")
            moving = forward_ad.make_dual(first, tangent * TANGENT_SCALE)
            moved = []
            for part, rules in zip(self.parts, self.rules, strict=True):
                with TangentRules(replay=rules.outputs):
                    moved.append(forward_ad.unpack_dual(part(moving, *rest)).tangent)
        return torch.cat(moved) / TANGENT_SCALE

    def _pull(self, cotangent: Tensor) -> list[Tensor]:
        totals = [torch.zeros_like(x) for x in self.inputs]
        pieces = cotangent.split([len(output) for output in self.outputs])
        for part, output, piece in zip(self.parts, self.outputs, pieces, strict=True):
            kept = output.requires_grad
            gradients = torch.autograd.grad(
                output if kept else part(*self.inputs), self.inputs, piece, retain_graph=kept
            )
            for total, gradient in zip(totals, gradients, strict=True):
                total += gradient
        return totals
