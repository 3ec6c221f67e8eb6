"""Penalties on the unit text features V [C, d]. A step lowers each of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from uctpt_core.functions import call, function_name, wants_labels
from uctpt_core.method.settings import Settings

COSINE_LIMIT = 0.99999  # arccos has no derivative at ±1, which duplicate names reach.
SEARCH_ROWS = 1024  # Classes that look for their nearest neighbour at once, to bound the memory.
KNEE_PERCENTILE = 0.2


def dispersion(text: Tensor) -> Tensor:
    """-mean_c ‖v_c - mean(V)‖. C-TPT, :eq:`eq-dispersion`."""
    return -(text - text.mean(0)).norm(dim=-1).mean()


def orthogonality(text: Tensor) -> Tensor:
    """mean_c (‖G_c‖ - 1) over the rows of G = V Vᵀ. O-TPT, :eq:`eq-orthogonality`."""
    # ‖G_c‖² = v_c (Vᵀ V) v_c needs no C x C matrix.
    return ((text @ (text.T @ text)) * text).sum(-1).sqrt().mean() - 1


def nearest_angle(text: Tensor) -> Tensor:
    """mean_c arccos(max_{j≠c} G_cj), in radians. What A-TPT widens, :eq:`eq-angular`."""
    nearest = []
    for start in range(0, len(text), SEARCH_ROWS):
        cosines = text[start : start + SEARCH_ROWS].detach() @ text.detach().T
        cosines.diagonal(start).fill_(-torch.inf)
        nearest.append(cosines.argmax(-1))
    cosine = (text * text.index_select(0, torch.cat(nearest))).sum(-1)
    return cosine.clamp(-COSINE_LIMIT, COSINE_LIMIT).arccos().mean()


def angular(text: Tensor) -> Tensor:
    """Minus the mean nearest angle: A-TPT as its slides define it."""
    return -nearest_angle(text)


def huber_similarity(text: Tensor) -> Tensor:
    """SoC's R: the mean Huber loss of the classes' pairwise cosines, scaled to run from 0 to 1.

    The loss is s² / 2 up to a knee δ at their 20th percentile, and δ (s - δ / 2) beyond.
    """
    first, second = torch.triu_indices(len(text), len(text), offset=1, device=text.device)
    cosines = (text @ text.T)[first, second]
    scaled = (cosines - cosines.min()) / (cosines.max() - cosines.min() + 1e-12)
    # torch.quantile refuses the number of pairs that 6,000 classes make.
    ordered, place = scaled.detach().sort().values, KNEE_PERCENTILE * (len(scaled) - 1)
    knee = ordered[math.floor(place)].lerp(ordered[math.ceil(place)], place % 1).clamp_min(1e-12)
    return torch.where(scaled <= knee, scaled.square() / 2, knee * (scaled - knee / 2)).mean()


def topology(
    text: Tensor, manual: Tensor, labels: Tensor, pairs: str = "views", reduction: str = "mean"
) -> Tensor:
    """(1 - cos(v⁰_a, v⁰_b)) cos(v_a, v_b) over pairs. Eq. 19 and 20, :eq:`eq-topology`.

    ``manual`` [C, d] holds the frozen features v⁰ and ``labels`` [N] the views'
    pseudo-labels. Classes a and b with n_a and n_b views make n_a n_b pairs of views.
    """
    counts = text.new_ones(len(text))
    if pairs != "all":
        votes = torch.zeros_like(counts).index_add(0, labels, text.new_ones(len(labels)))
        # A fixed number of classes, some with no votes, spares the host a wait for the count.
        counts, active = votes.topk(min(len(labels), len(text)))
        counts = counts if pairs == "views" else counts.clamp_max(1)
        text, manual = text.index_select(0, active), manual.index_select(0, active)
    weights = (counts[:, None] * counts * (1 - manual @ manual.T)).triu(1)
    total, members = (weights * (text @ text.T)).sum(), counts.sum()
    return total if reduction == "sum" else total / (members * (members - 1) / 2).clamp_min(1)


# name: (function, λ, λ under natural shift)
REGULARISERS: dict[str, tuple[Callable[..., Tensor], float, float]] = {
    "dispersion": (dispersion, 50, 50),
    "orthogonality": (orthogonality, 18, 2),
    "angular": (angular, 80, 10),
    "angular-released": (nearest_angle, 80, 80),
    "topology": (topology, 80, 10),
}


@dataclass(frozen=True)
class Penalty:
    """A regulariser with its λ."""

    name: str
    function: Callable[..., Tensor]
    weight: float
    reads_labels: bool  # whether it is f(text, manual, labels), and not f(text)
    fixed: bool  # whether it is known to give the same value for every image

    def __call__(self, *arguments: Tensor) -> Tensor:
        return call("regulariser", self.function, *arguments, shape=())


def penalties(settings: Settings) -> list[Penalty]:
    """The regularisers of ``settings``: each is ``f(text)`` or ``f(text, manual, labels)``."""
    found: list[Penalty] = []
    for index, choice in enumerate(settings.regularisers):
        is_built_in = isinstance(choice, str)
        function, usual, shifted = (
            REGULARISERS[choice] if isinstance(choice, str) else (choice, 1, 1)
        )
        if function is topology and is_built_in:
            function = partial(topology, pairs=settings.pairs, reduction=settings.pair_reduction)
        if settings.reg_weight:  # One weight serves all.
            weight = settings.reg_weight[index % len(settings.reg_weight)]
        else:
            weight = shifted if settings.natural_shift else usual
        name = function_name(choice)
        if name == "objective" or name in [penalty.name for penalty in found]:
            name = f"{name} {index + 1}"
        reads_labels = wants_labels(function)
        fixed = is_built_in and (choice != "topology" or settings.pairs == "all")
        found.append(Penalty(name, function, weight, reads_labels, fixed))
    return found
