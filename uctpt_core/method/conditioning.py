"""Shallow conditioning: an early image feature, mapped to an offset on the prompt's tokens."""

import torch
from torch import Tensor
from torch.nn.functional import gelu

from uctpt_core.seeds import stream


def inject(feature: Tensor, first: Tensor, second: Tensor, shape: torch.Size) -> Tensor:
    """q = W₂ GELU(W₁ z), laid out like the prompt, [m, w]. Eq. 22, :eq:`eq-mapper`.

    With m rows in W₂, each token's one number goes to all its channels (Eq. 7).
    With m·w rows, each token gets a vector.
    """
    return (second @ gelu(first @ feature)).view(shape[0], -1).expand(shape)


def mapper_weights(
    inputs: int, width: int, outputs: int, seed: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """W₁ [width, inputs] and W₂ [outputs, width], uniform in ±1/√fan-in like a new layer's."""
    random = stream(seed, "mapper")

    def layer(rows: int, fan_in: int) -> Tensor:
        weights = random.uniform(-1, 1, (rows, fan_in)) / fan_in**0.5
        return torch.as_tensor(weights, dtype=torch.float32).to(device)

    return layer(width, inputs), layer(outputs, width)
