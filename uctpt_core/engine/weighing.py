"""How much each view counts: its uncertainties, fused, normalised and passed through the gate."""

import torch
from torch import Tensor

from uctpt_core.engine.outcome import Weights
from uctpt_core.engine.point import Point
from uctpt_core.engine.sensitivity import exact_sensitivity, hutchinson_sensitivity
from uctpt_core.method import uncertainty
from uctpt_core.method.gates import gate
from uctpt_core.method.settings import Settings
from uctpt_core.seeds import stream


def weigh_views(
    point: Point, settings: Settings, draw: str, running: uncertainty.RunningRange
) -> Weights:
    """Eq. 9 to 17. No gradient passes through any of it."""
    if settings.gate == "none":
        return Weights(point.logits.new_ones(len(point.logits)))
    terms: dict[str, Tensor] = {
        name: TERMS[name](point, settings, draw) for name in settings.uncertainties
    }
    fused = uncertainty.fuse(terms, settings)
    if settings.normalisation == "running":
        normalised = running(fused, settings.momentum)
    elif settings.normalisation == "z-score":
        normalised = uncertainty.z_score(fused)
    else:
        normalised = uncertainty.min_max(fused)
    return Weights(gate(normalised, settings), terms, fused, normalised)


def _align(point: Point, settings: Settings, draw: str) -> Tensor:
    return uncertainty.alignment_uncertainty(point.cosines)


def _variance(point: Point, settings: Settings, draw: str) -> Tensor:
    views, channels = point.image.shape
    # Samples first, so that a larger K extends a smaller one.
    normal = stream(draw, "noise").standard_normal((settings.noise_samples, views, channels), "f")
    noise = torch.from_numpy(normal).to(point.image.device, non_blocking=True)
    noise = settings.sigma * noise.transpose(0, 1)  # [N, K, d]
    scale = point.towers.scale if settings.scale_noisy_logits else 1.0
    return uncertainty.variance_uncertainty(point.image, point.text, noise, scale)


def _jacobian(point: Point, settings: Settings, draw: str) -> Tensor:
    of = settings.jacobian_of
    if settings.jacobian == "exact":  # Eq. 13 takes the norm, Eq. 36 its square.
        sensitivity = exact_sensitivity(point, of).sqrt()
    else:
        p = point.logits.softmax(-1)
        likely = uncertainty.likely_classes(p, settings.jacobian_mass, settings.jacobian_classes)
        sensitivity = likely * hutchinson_sensitivity(point, settings.probes, of, draw)
    return uncertainty.jacobian_uncertainty(point.cosines, sensitivity)


TERMS = {"align": _align, "variance": _variance, "jacobian": _jacobian}
