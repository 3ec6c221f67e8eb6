"""Classifying images with one method, or with several that share their work."""

import hashlib
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.dataset import check_classes
from uctpt_core.data.images import ImageLike, image_digest, read_image
from uctpt_core.errors import MAX_VIEWS, InputError
from uctpt_core.features import Samples, view_settings
from uctpt_core.method.adapt import adapt, conditioning_acts
from uctpt_core.method.presets import preset
from uctpt_core.method.settings import Settings
from uctpt_core.method.uncertainty import RunningRange
from uctpt_core.models.model import Model
from uctpt_core.models.prompted import PromptedModel
from uctpt_core.prediction import Prediction


def settings_for(model: Model, method: str, /, **options: Any) -> Settings:
    """A method's settings on ``model``: its row, the model's own defaults, then ``options``."""
    if not isinstance(model, Model):
        raise InputError(f"Expected a model from load_model(), got {type(model).__name__}.")
    return preset(method, **{**model.options, **options})


class Panel:
    """Several methods over one class list.

    They share each image's views, the text features at the start and any common
    gradient. A method's result is the same whichever others sit beside it.
    """

    def __init__(
        self,
        model: Model,
        classes: Iterable[str],
        methods: Mapping[str, Settings],
        seed: int = 0,
        cache: FeatureCache | None = None,
    ) -> None:
        self.model, self.classes = model, check_classes(classes)
        self.methods, self.seed, self.cache = dict(methods), seed, cache
        self.running = {name: RunningRange() for name in methods}
        self.towers: dict[str, PromptedModel] = {}
        bound: dict[Hashable, PromptedModel] = {}
        for name, settings in methods.items():
            start = (
                settings.template,
                settings.checkpoint,
                seed if settings.random_prompt else None,
            )
            if start not in bound:
                with torch.inference_mode(False):
                    bound[start] = PromptedModel(model, self.classes, *start)
            self.towers[name] = bound[start]
            self._check(name)

    def __call__(
        self, image: ImageLike, only: Collection[str] | None = None
    ) -> dict[str, Prediction]:
        """Every method's prediction, or ``only`` those named."""
        picture = read_image(image)
        return self._predict(picture, image_digest(picture), only)

    def predict_views(self, views: Tensor) -> dict[str, Prediction]:
        """The same from normalised views [N, 3, H, W], of which the first is the plain image."""
        views, size = torch.as_tensor(views).detach(), self.model.size
        if views.shape[1:] != (3, size, size) or not 0 < len(views) <= MAX_VIEWS:
            raise InputError(
                f"Views must be [N, 3, {size}, {size}] with N from 1 to {MAX_VIEWS}; "
                f"got {list(views.shape)}."
            )
        if not views.is_floating_point() or not views.isfinite().all():
            raise InputError("Views must be finite, normalised floating-point numbers.")
        name = hashlib.sha256(views.float().cpu().contiguous().numpy().data).hexdigest()
        return self._predict(views, name, None)

    def conditioned(self, method: str) -> bool:
        """Whether the untrained mapper of Eq. 22 affects this method's results."""
        return conditioning_acts(self.methods[method], self.model.text.ignores_scalars)

    def _check(self, name: str) -> None:
        settings, model = self.methods[name], self.model
        if not len(self.towers[name].prompt) and (settings.tunes or self.conditioned(name)):
            raise InputError(f"The template {settings.template!r} has no words for {name} to tune.")
        limits = {"image_layer": model.stages, "text_layer": len(model.text.blocks) - 1}
        for option, limit in limits.items():
            if settings.injection != "none" and getattr(settings, option) > limit:
                raise InputError(f"{option} can be at most {limit} on {model.name}.")

    def _predict(
        self, source: Image.Image | Tensor, digest: str, only: Collection[str] | None
    ) -> dict[str, Prediction]:
        # Most views first, so that the others can take a prefix of them.
        names = sorted(self.methods if only is None else only, key=self._views, reverse=True)
        samples = Samples(self.model, source, digest, self.cache)
        predictions = {}

        def release() -> None:
            samples.clear()
            for towers in self.towers.values():
                towers.shared.clear()

        def predict(name: str) -> Prediction:
            running = replace(self.running[name])  # A failed attempt must leave no trace.
            towers, settings = self.towers[name], self.methods[name]
            views = view_settings(self.model, self._views(name), settings.augmix, self.seed)
            sample = samples.get(views, towers, with_stages=self.conditioned(name))
            outcome = adapt(towers, sample, settings, self.seed, running)
            logits = outcome.logits.cpu()
            if not logits.isfinite().all():
                raise FloatingPointError(f"{name} gave logits that are not finite.")
            self.running[name] = running
            return Prediction(self.classes, logits, outcome)

        with torch.inference_mode(False), torch.enable_grad():
            for name in names:
                predictions[name] = self.model.hardware.retrying(partial(predict, name), release)
        samples.clear()
        return {name: predictions[name] for name in self.methods if name in predictions}

    def _views(self, name: str) -> int:
        settings = self.methods[name]
        plain_is_enough = settings.prediction in ("plain", "rescaled") and not settings.tunes
        return 1 if plain_is_enough and not self.conditioned(name) else settings.views


class Classifier:
    """Test-time prompt tuning with one method.

    Args:
        model: From :func:`load_model`.
        classes: The class names; underscores read as spaces.
        method: A name in ``METHODS``.
        seed: With the image's pixels, decides every random draw.
        cache: A :class:`FeatureCache`, to keep encoded views on disk.
        **options: Any field of :class:`Settings`.
    """

    def __init__(
        self,
        model: Model,
        classes: Iterable[str],
        method: str = "uc-tpt",
        *,
        seed: int = 0,
        cache: FeatureCache | None = None,
        **options: Any,
    ) -> None:
        self.method, self.settings = method, settings_for(model, method, **options)
        self.panel = Panel(model, classes, {method: self.settings}, seed, cache)
        self.classes = self.panel.classes

    def __call__(self, image: ImageLike) -> Prediction:
        """Classify a path, a PIL image or an array."""
        return self.panel(image)[self.method]

    def predict_views(self, views: Tensor) -> Prediction:
        """Classify from normalised views [N, 3, H, W], of which the first is the plain image."""
        return self.panel.predict_views(views)[self.method]
