"""From an image to the features of its views, through the cache when there is one."""

import time
from dataclasses import asdict, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.images import image_digest
from uctpt_core.data.views import ViewSettings, view_batches
from uctpt_core.engine.point import Sample
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.models.mixed import InBfloat16
from uctpt_core.models.model import Model


def view_settings(
    model: Model, count: int = 64, augmix: bool = True, seed: int = 0
) -> ViewSettings:
    """Views at the size, and with the preprocessing, that ``model`` expects."""
    return ViewSettings(count, augmix, seed, **model.preprocessing)


def cache_key(model: Model, digest: str, views: ViewSettings) -> dict[str, Any]:
    """All that the features depend on. An entry holds every conditioning layer's mean."""
    return {
        "image": digest,
        "weights": model.fingerprint,
        "precision": model.hardware.precision,
        "device": model.hardware.device.type,
        **asdict(views),
    }


def encode_image(
    model: Model, image: Image.Image, views: ViewSettings, cache: FeatureCache | None = None
) -> tuple[Tensor, list[Tensor]]:
    """Unit features [N, d] of the views, and each stage's mean [w]."""
    device, key = model.hardware.device, cache_key(model, image_digest(image), views)
    if cache and (stored := cache.get(key)):
        features, *stages = (torch.from_numpy(array).to(device) for array in stored)
        return features, stages
    batches = view_batches(image, views, device, batch=2 * model.hardware.view_chunk)
    features, stages = model.encode_views(batches)
    if cache:
        cache.put(key, [tensor.cpu().numpy() for tensor in (features, *stages)])
    return features, stages


def saved_by_mixed(model: Model) -> float:
    """How many seconds less a crop would take in mixed precision, by a short trial."""
    hardware = replace(model.hardware, precision="mixed")
    mixed = replace(model, hardware=hardware, _in_bfloat16=InBfloat16())
    views = torch.zeros(1 + hardware.view_chunk, 3, model.size, model.size)
    mixed.encode_views([views])  # The first call rounds the weights.
    times = []
    for each in (model, mixed):
        start = time.perf_counter()
        each.encode_views([views])
        times.append(time.perf_counter() - start)
    return (times[0] - times[1]) / hardware.view_chunk


class Samples:
    """One image, or its ready-made views, encoded once for each way that a method asks."""

    def __init__(
        self, model: Model, source: Image.Image | Tensor, digest: str, cache: FeatureCache | None
    ) -> None:
        self.model, self.source, self.digest, self.cache = model, source, digest, cache
        self.made: dict[tuple[ViewSettings | None, PromptedModel | None], Sample] = {}

    def get(self, views: ViewSettings, towers: PromptedModel, with_stages: bool) -> Sample:
        """The sample for these views; its stage means are there if ``with_stages``."""
        given = isinstance(self.source, Tensor)
        key = (None if given else views, towers if towers.prompts_images else None)
        if key not in self.made or (with_stages and not self.made[key].stages):
            self.made[key] = self._make(views, towers, with_stages)
        return self.made[key]

    def clear(self) -> None:
        """Free everything now."""
        self.made.clear()

    def _make(self, views: ViewSettings, towers: PromptedModel, with_stages: bool) -> Sample:
        model, source, device = self.model, self.source, self.model.hardware.device
        if towers.prompts_images:
            batches = (
                [source] if isinstance(source, Tensor) else view_batches(source, views, device)
            )
            pixels = torch.cat(list(batches)).to(device, torch.float32)
            stages = towers.encode_with_stages(pixels)[1] if with_stages else []
            return Sample(self.digest, None, stages, pixels)
        if isinstance(source, Tensor):
            return Sample(self.digest, *model.encode_views([source]))
        # Fewer views are a prefix of more, but the stage means are over all of them.
        for (made, _), sample in [] if with_stages else self.made.items():
            is_alike = made and (made.augmix == views.augmix or views.count == 1)
            fits = made and is_alike and made.count >= views.count
            if fits and sample.features is not None:
                return Sample(self.digest, sample.features[: views.count], [])
        return Sample(self.digest, *encode_image(model, source, views, self.cache))
