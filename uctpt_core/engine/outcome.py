"""The plain records that the parts of the loop hand on.

Shapes: N views, C classes, d feature channels, and a prompt of m tokens of width w.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Weights:
    """Each view's gate [N], and the uncertainties [N] behind it when there is a gate."""

    gate: Tensor
    terms: dict[str, Tensor] = field(default_factory=dict)
    fused: Tensor | None = None
    normalised: Tensor | None = None


class Term(NamedTuple):
    """Losses by name, and the gradient of their sum for the prompt and any offset."""

    losses: dict[str, Tensor]
    gradients: list[Tensor]


@dataclass(frozen=True)
class Step:
    """What happened inside one step."""

    weights: Weights
    chosen: Tensor  # the views in the objective
    losses: dict[str, Tensor]  # the objective, and each regulariser times its λ
    gradient: Tensor  # [m, w], of their sum


class Before(NamedTuple):
    """The logits [N, C] and the text features [C, d] before any step."""

    logits: Tensor
    text: Tensor


class Tuned(NamedTuple):
    """Where the steps end, and what they saw on the way."""

    prompt: Tensor  # [m, w]
    image: Tensor  # [N, d]
    text: Tensor  # [C, d]
    before: Before
    chosen: Tensor
    steps: list[Step]


@dataclass(frozen=True)
class Outcome:
    """What the loop gives for one image."""

    logits: Tensor  # [C]
    prompt: Tensor  # [m, w], tuned
    text: Tensor  # [C, d], tuned
    view_logits_before: Tensor  # [N, C]
    steps: list[Step]
    image: Tensor | None = None  # [N, d], after the step; only MaPLe's step changes them
    view_logits_after: Tensor | None = None  # [N, C]
