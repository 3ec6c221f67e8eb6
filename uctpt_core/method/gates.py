"""Gates: from each view's normalised uncertainty u [N] to its weight α [N]."""

from collections.abc import Callable

import torch
from torch import Tensor

from uctpt_core.functions import call
from uctpt_core.method.settings import Settings


def sigmoid_gate(u: Tensor, k0: float, u0: float) -> Tensor:
    """1 / (1 + exp(k₀ (u - u₀))). Eq. 17, :eq:`eq-gate`."""
    return torch.sigmoid(-k0 * (u - u0))


def tanh_gate(u: Tensor, k0: float, u0: float) -> Tensor:
    """(1 - tanh(k₀ (u - u₀))) / 2, which is the sigmoid gate at 2 k₀. Eq. 53."""
    return (1 - torch.tanh(k0 * (u - u0))) / 2


def inverse_square_gate(u: Tensor, k0: float, u0: float) -> Tensor:
    """1 / (1 + (k₀ (u - u₀))²). Eq. 54."""
    return 1 / (1 + (k0 * (u - u0)).square())


def exponential_gate(u: Tensor, k0: float, u0: float) -> Tensor:
    """exp(-k₀ (u - u₀)), which exceeds 1 below u₀. Eq. 55."""
    return torch.exp(-k0 * (u - u0))


GATES: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "sigmoid": sigmoid_gate,
    "tanh": tanh_gate,
    "inverse-square": inverse_square_gate,
    "exponential": exponential_gate,
}


def gate(u: Tensor, settings: Settings) -> Tensor:
    """The gate that ``settings`` names, or the reader's own ``f(u)``. With none, it is 1."""
    if settings.gate == "none":
        return torch.ones_like(u)
    if isinstance(settings.gate, str):
        return GATES[settings.gate](u, settings.k0, settings.u0)
    return call("gate", settings.gate, u.clone(), shape=u.shape).to(u)
