"""From the views' logits [N, C] to the image's logits [C]."""

from collections.abc import Callable

import torch
from torch import Tensor

from uctpt_core.method.objectives import by_confidence
from uctpt_core.method.settings import Settings
from uctpt_core.method.state import State, partial_state
from uctpt_core.method.untuned import Tda, mta_prediction, tps_prediction

NEIGHBOURS = 20
ENSEMBLE_TEMPERATURE = 0.01
COTS_SHARE, COTS_STEPS, COTS_LR = 0.1, 50, 0.1


def ensemble(logits: Tensor, image: Tensor) -> Tensor:
    """R-TPT: Σ_i softmax(r / 0.01)_i logits_i, r_i the mean cosine to the 20 nearest views."""
    if len(image) == 1:
        return logits[0]
    cosines = image @ image.T
    cosines.diagonal().fill_(-torch.inf)
    reliability = cosines.topk(min(NEIGHBOURS, len(image) - 1)).values.mean(-1)
    return (reliability / ENSEMBLE_TEMPERATURE).softmax(0) @ logits


def vote(logits: Tensor, share: float) -> Tensor:
    """ZERO: log of the confident views' votes plus 1/C each, normalised.

    In a tie, the next view by entropy that names a tied class adds its vote;
    after the last view the search starts again at the first.
    """
    order, voters = by_confidence(logits, share)
    labels, classes = logits.argmax(-1)[order], logits.shape[-1]
    votes = logits.new_zeros(classes).index_add(0, labels[:voters], logits.new_ones(voters))
    # Written without a branch, which would make the host wait for a GPU.
    leaders = votes == votes.max()
    further = labels.roll(-voters)  # The labels from the first view that did not vote.
    decider = further[leaders[further].int().argmax(keepdim=True)]
    is_tie = (leaders.sum() > 1).to(votes)
    votes = votes.index_add(0, decider, is_tie[None])
    return (votes + 1 / classes).log().log_softmax(0)


def rescale(logits: Tensor, reference: Tensor) -> Tensor:
    """SaLS: ``logits`` [C] mapped linearly onto the minimum and maximum of ``reference`` [C]."""
    span = (logits.max() - logits.min()).clamp_min(torch.finfo(logits.dtype).tiny)
    return (logits - logits.min()) / span * (reference.max() - reference.min()) + reference.min()


def confident_crops(logits: Tensor) -> Tensor:
    """CoTS's Ω: the indices of the tenth of the views, view 0 aside, with the lowest entropy."""
    if len(logits) == 1:  # With no crop, the plain view is all there is.
        return logits.new_zeros(1, dtype=torch.long)
    order, count = by_confidence(logits[1:], COTS_SHARE)
    return 1 + order[:count]


@torch.enable_grad()
def matching_temperature(logits: Tensor, before: Tensor) -> Tensor:
    """CoTS: the T that brings the confidences of ``logits`` [n, C] back to those of ``before``.

    It takes 50 Adam steps in log T on the mean of (max softmax(l / T) - max softmax(l⁰))².
    """
    wanted = before.softmax(-1).amax(-1)
    log_temperature = logits.new_zeros((), requires_grad=True)
    optimiser = torch.optim.Adam([log_temperature], lr=COTS_LR)
    for _ in range(COTS_STEPS):
        confidence = (logits / log_temperature.exp()).softmax(-1).amax(-1)
        optimiser.zero_grad()
        (confidence - wanted).square().mean().backward()
        optimiser.step()
    return log_temperature.detach().exp()


def mean_similarity(text: Tensor) -> Tensor:
    """The mean cosine between two different classes, from unit features [C, d]."""
    classes = len(text)
    return (text.sum(0).square().sum() - text.square().sum()) / (classes * (classes - 1))


# The predictions. Each has the form that a user's own has: from a state to logits [C].


def plain_prediction(state: State) -> Tensor:
    """The plain view's logits."""
    return state.logits[0]


def ensemble_prediction(state: State) -> Tensor:
    """R-TPT: every view's logits, weighted by how near the view lies to the others."""
    return ensemble(state.logits, state.image)


def vote_prediction(state: State) -> Tensor:
    """ZERO: the vote of the most confident views."""
    return vote(state.logits, state.settings.select)


def rescaled_prediction(state: State) -> Tensor:
    """SaLS: the plain view's logits, on the range that they had before the step."""
    return rescale(state.logits[0], state.before[0])


def cots_prediction(state: State) -> Tensor:
    """CoTS: the plain view's logits, over a temperature fitted on the confident crops."""
    crops = confident_crops(state.logits)
    return state.logits[0] / matching_temperature(state.logits[crops], state.before[crops])


def e_cots_prediction(state: State) -> Tensor:
    """E-CoTS: α times CoTS's probabilities, plus 1 - α times the mean of the confident crops'.

    α is the mean cosine between classes before the step.
    """
    crops = confident_crops(state.logits)
    temperature = matching_temperature(state.logits[crops], state.before[crops])
    p, alpha = (state.logits / temperature).softmax(-1), mean_similarity(state.text_before)
    mixed = alpha * p[0] + (1 - alpha) * p[crops].mean(0)
    return mixed.clamp_min(torch.finfo(mixed.dtype).tiny).log()


PREDICTIONS: dict[str, Callable[[State], Tensor]] = {
    "plain": plain_prediction,
    "ensemble": ensemble_prediction,
    "vote": vote_prediction,
    "rescaled": rescaled_prediction,
    "cots": cots_prediction,
    "e-cots": e_cots_prediction,
    "mta": mta_prediction,
    "tps": tps_prediction,
}


def prediction_of(settings: Settings) -> Callable[[State], Tensor]:
    """The prediction that ``settings`` names, or the user's own. TDA starts with empty caches."""
    choice = settings.prediction
    if choice == "tda":
        return Tda()
    return PREDICTIONS[choice] if isinstance(choice, str) else choice


def reads_one_view(settings: Settings) -> bool:
    """Whether the prediction is known to read view 0 alone."""
    return settings.prediction in ("plain", "rescaled", "tda") or type(settings.prediction) is Tda


def predict(
    logits: Tensor,
    before: Tensor,
    image: Tensor,
    settings: Settings,
    text_before: Tensor | None = None,
) -> Tensor:
    """A prediction from those fields of a state. E-CoTS also reads ``text_before`` [C, d]."""
    fields = {"logits": logits, "before": before, "image": image, "text_before": text_before}
    return prediction_of(settings)(partial_state(**fields, settings=settings)).clone()
