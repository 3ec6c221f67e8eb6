"""‖∂p_c/∂P‖² for every view and class, [N, C]: estimated, and exact."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.point import Point, text_by_class
from uctpt_core.engine.sharing import remember
from uctpt_core.method.uncertainty import softmax_tangent
from uctpt_core.seeds import stream


def hutchinson_sensitivity(point: Point, probes: int, of: str, draw: str) -> Tensor:
    """The mean of (J_c r)² over Rademacher probes r. Eq. 35, :eq:`eq-hutchinson`.

    One Jacobian-vector product serves all views and classes. ``draw`` names the random stream.
    """

    def logit_tangent(index: int) -> Tensor:
        signs = stream(draw, "probe", index).choice((-1.0, 1.0), point.prompt.shape)
        return point.logit_tangent(
            torch.as_tensor(signs).float().to(point.prompt.device, non_blocking=True)
        )

    p, total = point.logits.softmax(-1), torch.zeros_like(point.logits)
    kept = point.between_methods.tangents
    for index in range(probes):
        moved = remember(kept, (draw, index), partial(logit_tangent, index))
        total += (moved if of == "logits" else softmax_tangent(p, moved)).square()
    return total / probes


def exact_sensitivity(point: Point, of: str) -> Tensor:
    """‖J_c‖² from the whole Jacobian, ``of`` "logits" or "probabilities". Eq. 33."""
    kept = point.between_methods
    kept.sensitivities = kept.sensitivities or _exact_sensitivities(point)
    return kept.sensitivities[of]


def _exact_sensitivities(point: Point) -> dict[str, Tensor]:
    """Both kinds at once: the backward passes are nearly all of the cost, and they are the same."""
    of_logits, of_probabilities = [], []
    for p, jacobian in zip(point.logits.softmax(-1), _logit_jacobians(point), strict=True):
        of_logits.append(jacobian.T.square().sum(0))
        of_probabilities.append(softmax_tangent(p, jacobian.T).square().sum(0))
    return {"logits": torch.stack(of_logits), "probabilities": torch.stack(of_probabilities)}


def _logit_jacobians(point: Point) -> Iterator[Tensor]:
    """Each view's ∂logits/∂P, [C, m·w], from one backward pass."""
    towers, classes = point.towers, len(point.text)
    text = text_by_class(towers, point.text_tower.inputs, point.layer)
    single_views = towers.image_parts(point.sample.views, chunk=1)
    for index, feature in enumerate(point.image):
        jacobian = text.pull(feature.expand(classes, -1))[0]
        if single_views:
            image = Linearised([single_views[index]], [point.prompt], 1, towers.half)
            jacobian += torch.stack([image.pull(v[None])[0] for v in point.text])
        yield towers.scale * jacobian.flatten(1)
