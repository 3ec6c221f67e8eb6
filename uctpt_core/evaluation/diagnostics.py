"""From a prediction to the values of its record."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uctpt_core.prediction import Prediction

EXTRAS = ("signs", "geometry", "prompt", "views")


def geometry(text: Tensor, manual: Tensor) -> dict[str, Tensor]:
    """The mean and spread of the pairwise cosines, and the drift ‖V Vᵀ - V⁰ V⁰ᵀ‖_F.

    That is for one image, where the paper's Eq. 49 to 51 first average each class's features.
    All three come from d x d products, so no C x C matrix is formed.
    """
    text, manual, classes = text.double(), manual.double(), len(text)
    pairs = classes * (classes - 1)

    def overlap(a: Tensor, b: Tensor) -> Tensor:  # ⟨A Aᵀ, B Bᵀ⟩ = ‖Aᵀ B‖²
        return (a.T @ b).square().sum()

    own = overlap(text, text)
    mean = (text.sum(0).square().sum() - classes) / pairs
    drift = own + overlap(manual, manual) - 2 * overlap(text, manual)
    return {
        "similarity_mean": mean,
        "similarity_std": ((own - classes) / pairs - mean**2).clamp_min(0).sqrt(),
        "drift": drift.clamp_min(0).sqrt(),
    }


def record_values(
    prediction: Prediction, keep: Collection[str], manual: Callable[[], Tensor]
) -> dict[str, Any]:
    """The columns that come from one prediction. Step values are the first step's."""
    outcome = prediction.outcome
    confidence, label = outcome.view_logits_before[0].softmax(-1).max(-1)
    numbers = {"confidence_before": confidence, "prediction_before": label}
    values: dict[str, Any] = {"logits": prediction.logits.numpy()}
    if outcome.steps:
        gradient, weights = outcome.steps[0].gradient, outcome.steps[0].weights
        numbers |= {"mean_gate": weights.gate.mean(), "gradient_norm": gradient.norm()}
        for name, u in {"u": weights.fused, "u_norm": weights.normalised}.items():
            if u is not None:
                numbers |= {f"{name}_mean": u.mean(), f"{name}_std": u.std(correction=0)}
        numbers |= {f"{name}_std": u.std(correction=0) for name, u in weights.terms.items()}
        if "signs" in keep:
            values["signs"] = np.packbits((gradient > 0).cpu().numpy()).tobytes()
        if "views" in keep:
            per_view = {**weights.terms, "gate": weights.gate}
            values |= {name: tensor.cpu().numpy() for name, tensor in per_view.items()}
    if "prompt" in keep:
        values["prompt"] = prediction.prompt.flatten().numpy()
    if "geometry" in keep:
        numbers |= geometry(outcome.text, manual())
    # One transfer from the device, not one for each number.
    together = torch.stack([number.float() for number in numbers.values()]).tolist()
    values |= dict(zip(numbers, together, strict=True))
    values["prediction_before"] = int(values["prediction_before"])
    return values
