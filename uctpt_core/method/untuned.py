"""Three rivals that tune no prompt. Each is a prediction, written as a user's own would be."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from uctpt_core.method.objectives import entropy, marginal_entropy
from uctpt_core.method.state import State


def mta_prediction(state: State) -> Tensor:
    """MTA (Zanella and Ben Ayed, 2024): predict from the mode of the views' features.

    It alternates between how far to trust each view, y [N], and the mode itself, μ [d].
    """
    z, p, views = state.image, state.logits.softmax(-1), len(state.image)
    # Each view's bandwidth: its mean squared distance to the nearest 30% of the others.
    squared = (z[:, None] - z).square().sum(-1).sort().values[:, 1:]
    nearest = max(1, int(0.3 * (views - 1) + 1e-9))
    bandwidth = (squared[:, :nearest].sum(-1) / nearest).clamp_min(1e-12)

    def closeness(mode: Tensor) -> Tensor:
        return torch.exp(-(z - mode).square().sum(-1) / bandwidth)

    mode, trust, agreement = z[0], z.new_full((views,), 1 / views), p @ p.T
    for _ in range(5):
        density = closeness(mode)
        for _ in range(5):
            trust = ((density + 4 * agreement @ trust) / 0.2).softmax(0)
        for _ in range(5):
            mode = normalize((trust * closeness(mode)) @ z, dim=0)
    return state.scale * state.text @ mode


@torch.enable_grad()
def tps_prediction(state: State) -> Tensor:
    """TPS (Sui et al., 2025): TPT's step, taken on a shift [C, d] of the class features."""
    shift = torch.zeros_like(state.text, requires_grad=True)

    def logits() -> Tensor:
        return state.scale * state.image @ normalize(state.text + shift, dim=-1).T

    settings = state.settings
    optimiser = torch.optim.AdamW([shift], settings.lr, weight_decay=settings.weight_decay)
    for _ in range(settings.steps):
        optimiser.zero_grad()
        marginal_entropy(logits()[state.chosen], state.gate[state.chosen]).backward()
        optimiser.step()
    return logits()[0].detach()


class Tda:
    """TDA (Karmanov et al., 2024): two caches of earlier images add to the plain view's logits.

    Each class keeps the surest images that it was predicted for. Those in the positive cache
    vote for that class. Those in the negative one, which were in some doubt, vote against every
    class that they considered.
    """

    def __init__(self, alpha: float = 2.0, beta: float = 5.0) -> None:
        self.alpha, self.beta = alpha, beta
        self.caches: dict[str, Any] = {}

    def __call__(self, state: State) -> Tensor:
        z, logits = state.image[0], state.logits[0]
        classes, doubt = len(logits), entropy(logits)
        if not self.caches:  # An empty slot has an endless entropy.
            for name, slots, width in (("positive", 3, len(z)), ("negative", 2, len(z) + classes)):
                self.caches[name] = {
                    "entries": z.new_zeros(classes, slots, width),
                    "entropy": z.new_full((classes, slots), torch.inf),
                }
        positive, negative = self.caches["positive"], self.caches["negative"]
        share = doubt / math.log2(classes)  # Nats over bits, as its authors have it.
        is_doubtful = (share > 0.2) & (share < 0.5)
        considered = (logits.softmax(-1) > 0.03).to(z)
        _offer(positive, logits, z, doubt)
        _offer(negative, logits, torch.cat([z, considered]), doubt.where(is_doubtful, torch.inf))

        def likeness(cache: dict[str, Tensor], sharpness: float) -> Tensor:
            """exp(-β (1 - z · z_j)) for each slot, [C, slots]."""
            cosines = cache["entries"][..., : len(z)] @ z
            return torch.exp(-sharpness * (1 - cosines)) * cache["entropy"].isfinite()

        against = likeness(negative, 1).flatten() @ negative["entries"][..., len(z) :].flatten(0, 1)
        return logits + self.alpha * likeness(positive, self.beta).sum(1) - 0.117 * against

    def state_dict(self) -> dict[str, Any]:
        """The two caches."""
        return self.caches

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Go back to what :meth:`state_dict` gave."""
        self.caches = saved


def _offer(cache: dict[str, Tensor], logits: Tensor, entry: Tensor, doubt: Tensor) -> None:
    """Put ``entry`` in place of the predicted class's least sure one, if it is surer."""
    # Indexed by tensors, and without a branch, so that the host need not wait for a GPU.
    label = logits.argmax(0, keepdim=True)
    slot = label, cache["entropy"][label].argmax(1)
    is_surer = doubt < cache["entropy"][slot]
    cache["entries"][slot] = entry.where(is_surer, cache["entries"][slot])
    cache["entropy"][slot] = doubt.where(is_surer, cache["entropy"][slot])
