"""From the views' logits [N, C] to the image's logits [C]."""

import torch
from torch import Tensor

from uctpt_core.method.objectives import by_confidence
from uctpt_core.method.settings import Settings

NEIGHBOURS = 20
ENSEMBLE_TEMPERATURE = 0.01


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
    tied, further = votes == votes.max(), labels.roll(-voters)
    decider = further[tied[further].int().argmax(keepdim=True)]
    votes = votes.index_add(0, decider, (tied.sum() > 1).to(votes)[None])
    return (votes + 1 / classes).log().log_softmax(0)


def rescale(logits: Tensor, reference: Tensor) -> Tensor:
    """SaLS: ``logits`` [C] mapped linearly onto the minimum and maximum of ``reference`` [C]."""
    span = (logits.max() - logits.min()).clamp_min(torch.finfo(logits.dtype).tiny)
    return (logits - logits.min()) / span * (reference.max() - reference.min()) + reference.min()


def predict(logits: Tensor, before: Tensor, image: Tensor, settings: Settings) -> Tensor:
    """The prediction that ``settings`` names; ``before`` holds the logits before the step."""
    if settings.prediction == "ensemble":
        return ensemble(logits, image)
    if settings.prediction == "vote":
        return vote(logits, settings.select)
    if settings.prediction == "rescaled":
        return rescale(logits[0], before[0])
    return logits[0].clone()
