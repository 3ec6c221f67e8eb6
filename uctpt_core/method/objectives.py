"""What a step minimises over the views. Logits are [N, C]: N views, C classes."""

import math

import torch
from torch import Tensor

from uctpt_core.method.settings import Settings


def entropy(logits: Tensor, nu: float = 0.0) -> Tensor:
    """H = -Σ_c p_c log(p_c + ν) for each view: [N]. Eq. 15, :eq:`eq-entropy`."""
    p = logits.softmax(-1)
    return -(p * ((p + nu).log() if nu else logits.log_softmax(-1))).sum(-1)


def entropy_target(logits: Tensor) -> Tensor:
    """φ = log C · (1 - max_c p_c) for each view: [N]. Eq. 16, :eq:`eq-target`."""
    return math.log(logits.shape[-1]) * (1 - logits.softmax(-1).amax(-1))


def target_loss(logits: Tensor, gate: Tensor, nu: float, detach: bool = False) -> Tensor:
    """The mean over views of α (H - φ)², with gates α [N]. Eq. 18, :eq:`eq-ent-loss`."""
    target = entropy_target(logits.detach() if detach else logits)
    return (gate * (entropy(logits, nu) - target).square()).mean()


def marginal_entropy(logits: Tensor, gate: Tensor) -> Tensor:
    """The entropy of the views' mean prediction, weighted by ``gate`` [N]. TPT, :eq:`eq-tpt`."""
    log_gate = gate.clamp_min(torch.finfo(gate.dtype).tiny).log()
    return entropy((logits.log_softmax(-1) + log_gate[:, None]).logsumexp(0))


def by_confidence(logits: Tensor, share: float) -> tuple[Tensor, int]:
    """The views from lowest entropy up, and how many of them make ``share`` (at least one)."""
    # The margin keeps 0.29 * 100 from flooring to 28.
    return entropy(logits).argsort(stable=True), max(1, int(share * len(logits) + 1e-9))


def objective(logits: Tensor, gate: Tensor, settings: Settings) -> Tensor:
    """The objective that ``settings`` names."""
    if settings.objective == "marginal":
        return marginal_entropy(logits, gate)
    if settings.objective == "entropy":
        return (gate * entropy(logits, settings.nu)).mean()
    return target_loss(logits, gate, settings.nu, settings.detach_target)
