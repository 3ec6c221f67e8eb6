"""The three uncertainties of each view, and their fusion into one number in [0, 1].

Shapes: N views, C classes, d feature channels, K noise samples.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

import torch
from torch import Tensor
from torch.nn.functional import normalize

from uctpt_core.method.options import Uncertainty
from uctpt_core.method.settings import Settings

EPSILON = 1e-8


def alignment_uncertainty(cosines: Tensor) -> Tensor:
    """1 - max_c cos(z, v_c): [N, C] to [N]. Eq. 9, :eq:`eq-align`."""
    return 1 - cosines.amax(-1)


def variance_uncertainty(image: Tensor, text: Tensor, noise: Tensor, scale: float) -> Tensor:
    """mean_k ‖p_k - mean(p)‖² as ``noise`` [N, K, d] is added to ``image`` [N, d]: [N].

    Eq. 10 to 12, :eq:`eq-variance`; a ``scale`` of 1 is Eq. 11 as printed.
    """
    p = (scale * normalize(image[:, None] + noise, dim=-1) @ text.T).softmax(-1)
    return (p - p.mean(1, keepdim=True)).square().sum(-1).mean(1)


def jacobian_uncertainty(cosines: Tensor, sensitivity: Tensor) -> Tensor:
    """Σ_c (1 - cos(z, v_c)) · sensitivity_c: [N, C] each, to [N]. :eq:`eq-jacobian`.

    The sensitivity is ‖∂p_c/∂P‖ in Eq. 13 and (J_c r)² in Eq. 36.
    """
    return ((1 - cosines) * sensitivity).sum(-1)


def softmax_tangent(p: Tensor, logit_tangent: Tensor) -> Tensor:
    """dp_c = p_c (dl_c - Σ_j p_j dl_j), with the classes last."""
    return p * (logit_tangent - (p * logit_tangent).sum(-1, keepdim=True))


def likely_classes(p: Tensor, mass: float, count: int | None = None) -> Tensor:
    """A mask [N, C] of each view's fewest classes holding ``mass``, or of its top ``count``."""
    ordered, order = p.sort(dim=-1, descending=True, stable=True)
    if count is None:
        kept = (ordered.cumsum(-1) - ordered < mass) | (mass >= 1)
    else:
        kept = (torch.arange(p.shape[-1], device=p.device) < count).expand_as(p)
    return torch.zeros_like(kept).scatter(-1, order, kept)


def min_max(u: Tensor) -> Tensor:
    """(U - min U) / (max U - min U + ε) over the views. Eq. 30, :eq:`eq-min-max`."""
    return (u - u.min()) / (u.max() - u.min() + EPSILON)


def z_score(u: Tensor) -> Tensor:
    """(U - mean U) / (std U + ε) over the views."""
    return (u - u.mean()) / (u.std(correction=0) + EPSILON)


def rank(u: Tensor) -> Tensor:
    """How many views have a smaller value."""
    return (u[:, None] > u).sum(-1).to(u.dtype)


def fuse(terms: Mapping[str, Tensor], settings: Settings) -> Tensor:
    """One uncertainty [N] from the named terms. Eq. 14, :eq:`eq-fusion`, and Appendix F."""
    if settings.fusion == "weighted":
        weights = dict(zip(get_args(Uncertainty), settings.fusion_weights, strict=True))
        return torch.stack([weights[name] * u for name, u in terms.items()]).sum(0)
    if settings.fusion == "rank":
        return torch.stack([rank(u) for u in terms.values()]).sum(0)
    if settings.fusion == "per-component":
        return torch.stack([min_max(u) for u in terms.values()]).sum(0)
    return torch.stack(list(terms.values())).sum(0)


@dataclass
class RunningRange:
    """Min-max against moving averages over the images so far (Appendix S)."""

    bounds: Tensor | None = None  # [2]: the minimum and the maximum

    def state_dict(self) -> dict[str, Tensor | None]:
        """Its memory."""
        return {"bounds": self.bounds}

    def load_state_dict(self, saved: dict[str, Tensor | None]) -> None:
        """Go back to what :meth:`state_dict` gave."""
        self.bounds = saved["bounds"]

    def __call__(self, u: Tensor, momentum: float) -> Tensor:
        """Take in one image's uncertainties [N], and return them normalised."""
        seen = torch.stack(u.aminmax())
        if self.bounds is None:
            self.bounds = seen
        else:
            # With one view both averages would be the same number, so a new extreme
            # takes effect at once and only the way back is slow.
            low, high = momentum * self.bounds + (1 - momentum) * seen
            self.bounds = torch.stack([low.minimum(seen[0]), high.maximum(seen[1])])
        low, high = self.bounds
        return (u - low) / (high - low + EPSILON)
