"""What a step minimises over the views. Logits are [N, C]: N views, C classes."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from uctpt_core.method.regularisers import huber_similarity
from uctpt_core.method.settings import Settings
from uctpt_core.method.state import State, partial_state

SOC_WEIGHT, SOC_WEIGHT_UNDER_SHIFT = 30, 14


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


# The objectives. Each has the form that a user's own has: from a state to one number.


def target_objective(state: State) -> Tensor:
    """UC-TPT: Eq. 18 over the chosen views."""
    logits, gate = state.logits[state.chosen], state.gate[state.chosen]
    return target_loss(logits, gate, state.settings.nu, state.settings.detach_target)


def entropy_objective(state: State) -> Tensor:
    """R-TPT: the mean of the chosen views' own entropies, each times its gate."""
    logits, gate = state.logits[state.chosen], state.gate[state.chosen]
    return (gate * entropy(logits, state.settings.nu)).mean()


def marginal_objective(state: State) -> Tensor:
    """TPT: the entropy of the chosen views' mean prediction."""
    return marginal_entropy(state.logits[state.chosen], state.gate[state.chosen])


def soc_objective(state: State) -> Tensor:
    """SoC: L + λ · detach(L / R) · R, with TPT's loss L and the Huber penalty R.

    Unlike a regulariser's, this weight follows the loss, so the two make one objective.
    """
    loss, penalty = marginal_objective(state), huber_similarity(state.text)
    return loss + soc_weight(state.settings) * (loss / (penalty + 1e-12)).detach() * penalty


def soc_weight(settings: Settings) -> float:
    """SoC's λ."""
    if settings.soc_weight is not None:
        return settings.soc_weight
    if settings.reg_weight and not settings.regularisers:
        return settings.reg_weight[0]
    return SOC_WEIGHT_UNDER_SHIFT if settings.natural_shift else SOC_WEIGHT


OBJECTIVES: dict[str, Callable[[State], Tensor]] = {
    "target": target_objective,
    "entropy": entropy_objective,
    "marginal": marginal_objective,
    "soc": soc_objective,
}


def objective_of(settings: Settings) -> Callable[[State], Tensor]:
    """The objective that ``settings`` names, or the user's own."""
    choice = settings.objective
    return OBJECTIVES[choice] if isinstance(choice, str) else choice


def objective(
    logits: Tensor, gate: Tensor, settings: Settings, text: Tensor | None = None
) -> Tensor:
    """An objective on ``logits`` [N, C] and ``gate`` [N]. SoC's also reads ``text`` [C, d].

    Every view counts, whatever ``settings.select`` says, so pass the chosen views alone.
    """
    state = partial_state(
        logits=logits, gate=gate, chosen=slice(None), settings=settings, text=text
    )
    return objective_of(settings)(state)
