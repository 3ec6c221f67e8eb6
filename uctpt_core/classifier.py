"""Classifying images with one method, or with several that share their work."""

import hashlib
import warnings
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from uctpt_core.data.cache import FeatureCache
from uctpt_core.data.dataset import check_classes, descriptions_in, sentences_by_class
from uctpt_core.data.images import ImageLike, image_digest, read_image
from uctpt_core.engine.adapt import adapt, conditioning_acts, needs_crops
from uctpt_core.engine.memory import Memory
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.errors import MAX_VIEWS, InputError, first_line
from uctpt_core.features import Samples, view_settings
from uctpt_core.functions import check_are_logits
from uctpt_core.method.presets import METHODS, preset
from uctpt_core.method.settings import Settings, make_settings
from uctpt_core.models.model import Model
from uctpt_core.prediction import Prediction
from uctpt_core.seeds import stream

RESULTS_CHECKED = 3  # images, on which a user's prediction must not look like probabilities


def settings_for(model: Model, method: str, /, **options: Any) -> Settings:
    """A method's settings: the model's own defaults, the method's row, then ``options``."""
    if not isinstance(model, Model):
        raise InputError(f"Expected a model from load_model(), got {type(model).__name__}.")
    return preset(method, **{**model.options, **METHODS.get(method, {}), **options})


@contextmanager
def seeded(model: Model, *name: int | str) -> Iterator[None]:
    """Seed PyTorch's own generators by ``name`` for a while, and then put the caller's back."""
    device, seed = model.hardware.device, int(stream(*name, "torch").integers(2**63))
    cards = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(cards):
        torch.default_generator.manual_seed(seed)
        for card in cards:
            torch.cuda.default_generators[card.index].manual_seed(seed)
        yield


def read_source(source: Any) -> Image.Image | list[Tensor]:
    """An image, read; or a list of ready-made views, as it is."""
    return list(source) if _is_list_of_views(source) else read_image(source)


def _is_list_of_views(source: Any) -> bool:
    is_list = isinstance(source, list | tuple) and len(source) > 0
    return is_list and all(isinstance(view, Tensor) and view.ndim >= 3 for view in source)


class Panel:
    """Several methods over one class list.

    They share each image's views, the text features at the start and any common
    gradient. A method's result is the same whichever others sit beside it.

    Args:
        model: From :func:`load_model` or :func:`wrap_model`.
        classes: The class names.
        methods: Each method's name and settings, such as ``{"tpt": settings_for(model, "tpt")}``.
        seed: Decides, with each image's pixels, its random draws.
        cache: Where to keep each image's encoded views; by default nowhere.
    """

    def __init__(
        self,
        model: Model,
        classes: Iterable[str],
        methods: Mapping[str, Settings],
        seed: int = 0,
        cache: FeatureCache | None = None,
    ) -> None:
        is_mapping = isinstance(methods, Mapping)
        if not (is_mapping and all(isinstance(one, Settings) for one in methods.values())):
            raise InputError('methods maps names to settings: {"tpt": settings_for(model, "tpt")}.')
        self.model, self.classes = model, check_classes(classes)
        self.methods, self.seed, self.cache = dict(methods), seed, cache
        self.memory: dict[str, Memory] = {}
        self.towers: dict[str, PromptedModel] = {}
        self._first_results: dict[str, list[Tensor]] = {}
        by_start: dict[Hashable, PromptedModel] = {}  # Methods with one start share its work.
        for name, settings in methods.items():
            if (described := descriptions_in(classes)) and not settings.descriptions:
                settings = make_settings(dict(settings) | {"descriptions": described})
                self.methods[name] = settings
            start = (
                settings.template,
                settings.checkpoint,
                settings.random_prompt,
                settings.descriptions,
                settings.tuned_tokens,
            )
            if start not in by_start:
                by_start[start] = self._bind(settings)
            self.towers[name] = by_start[start]
            self.memory[name] = Memory(settings, model.hardware.device)
            self._check(name)
        # A module is left out, as it has a state_dict even if it is frozen.
        parts = [part for memory in self.memory.values() for part in memory.parts]
        owners = [id(part) for part in parts if not isinstance(part, torch.nn.Module)]
        if len(set(owners)) < len(owners):
            raise InputError("Two methods share one object with a memory. Give each its own.")

    def __call__(
        self, image: ImageLike, only: Collection[str] | None = None
    ) -> dict[str, Prediction]:
        """Every method's prediction, or ``only`` those named, for an image or a list of views."""
        source = read_source(image)
        if isinstance(source, list):
            return self._predict_views(source, only)
        return self._predict(source, image_digest(source), only)

    def predict_views(self, views: Tensor) -> dict[str, Prediction]:
        """The same from normalised views [N, 3, H, W], of which the first is the plain image.

        They may also be a list of [3, H, W] or [1, 3, H, W], as TPT's loader yields them.
        """
        return self._predict_views(views, None)

    def conditioned(self, method: str) -> bool:
        """Whether the untrained mapper of Eq. 22 affects this method's results."""
        return conditioning_acts(self.methods[method], self.model.text.ignores_scalars)

    def views_needed(self, method: str) -> int:
        """How many views of an image are encoded for a method: one, if it reads no crop."""
        settings = self.methods[method]
        return settings.views if needs_crops(self.towers[method], settings) else 1

    @torch.inference_mode(False)
    def _bind(self, settings: Settings) -> PromptedModel:
        return PromptedModel(
            self.model,
            self.classes,
            settings.template,
            settings.checkpoint,
            random_seed=self.seed if settings.random_prompt else None,
            descriptions=sentences_by_class(self.classes, settings.descriptions),
            tuned_tokens=settings.tuned_tokens,
        )

    def _check(self, name: str) -> None:
        settings, model = self.methods[name], self.model
        if not len(self.towers[name].prompt) and (settings.tunes or self.conditioned(name)):
            raise InputError(f"The template {settings.template!r} has no words for {name} to tune.")
        limits = {"image_layer": model.stages, "text_layer": len(model.text.blocks) - 1}
        for option, limit in limits.items():
            if settings.injection != "none" and getattr(settings, option) > limit:
                raise InputError(f"{option} can be at most {limit} on {model.name}.")

    def _check_result(self, name: str, logits: Tensor, views: int) -> None:
        settings, first = self.methods[name], self._first_results.setdefault(name, [])
        if callable(settings.prediction) and len(first) < RESULTS_CHECKED:
            check_are_logits(settings.prediction, torch.stack([*first, logits]).numpy())
            first.append(logits)
        if needs_crops(self.towers[name], settings) and settings.select * views < 2 <= views:
            message = f"select={settings.select:g} of {views} views leaves a single view."
            warnings.warn(f"{message} The papers use 64 views.", stacklevel=1)

    def _predict_views(self, given: Any, only: Collection[str] | None) -> dict[str, Prediction]:
        size = self.model.size
        expected = f"Views must be [N, 3, {size}, {size}] with N from 1 to {MAX_VIEWS}"
        try:
            if _is_list_of_views(given):
                given = torch.stack(
                    [view[0] if view.ndim == 4 and len(view) == 1 else view for view in given]
                )
            views = torch.as_tensor(given).detach()
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{expected}, or a list of them: {first_line(error)}") from error
        if views.shape[1:] != (3, size, size) or not 0 < len(views) <= MAX_VIEWS:
            raise InputError(f"{expected}; got {list(views.shape)}.")
        if not views.is_floating_point() or not views.isfinite().all():
            raise InputError("Views must be finite, normalised floating-point numbers.")
        name = hashlib.sha256(views.float().cpu().contiguous().numpy().data).hexdigest()
        return self._predict(views, name, only)

    def _predict(
        self, source: Image.Image | Tensor, digest: str, only: Collection[str] | None
    ) -> dict[str, Prediction]:
        # Most views first, so that the others can take a prefix of them.
        names = sorted(self.methods if only is None else only, key=self.views_needed, reverse=True)
        samples = Samples(self.model, source, digest, self.cache)
        memories = {name: self.memory[name].snapshot() for name in names if self.memory[name].parts}

        def release(name: str) -> None:
            samples.clear()
            for towers in self.towers.values():
                towers.release()
            if name in memories:  # A failed attempt must leave no trace.
                self.memory[name].restore(memories[name])

        predictions = {}
        try:
            for name in names:
                predict = partial(self._predict_with, name, samples)
                predictions[name] = self.model.hardware.retrying(predict, partial(release, name))
        except BaseException:  # The image gets no result, so no method may remember it.
            for name, snapshot in memories.items():
                self.memory[name].restore(snapshot)
            raise
        return {name: predictions[name] for name in self.methods if name in predictions}

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _predict_with(self, name: str, samples: Samples) -> Prediction:
        towers, memory, count = self.towers[name], self.memory[name], self.views_needed(name)
        # The plain view alone is the same whatever the seed, so it is encoded and cached once.
        drawn = (memory.settings.augmix, self.seed) if count > 1 else ()
        views = view_settings(self.model, count, *drawn)
        sample = samples.get(views, towers, with_stages=self.conditioned(name))
        # A user's function may draw random numbers; they too follow the seed and the image.
        has_own = bool(self.methods[name].own_functions)
        with seeded(self.model, self.seed, samples.digest) if has_own else nullcontext():
            outcome = adapt(towers, sample, memory.settings, self.seed, memory.running)
        logits = outcome.logits.cpu()
        if not logits.isfinite().all():
            raise FloatingPointError(f"{name} gave logits that are not finite.")
        self._check_result(name, logits, len(outcome.view_logits_before))
        return Prediction(self.classes, logits, outcome, samples.source, views)


class Classifier:
    """Test-time prompt tuning with one method.

    Args:
        model: From :func:`load_model`.
        classes: The class names, in which underscores read as spaces; or a dictionary,
            ``{name: [description, ...]}``, ``{index: name}`` or ``{name: index}``.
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
        """Classify a path, a PIL image, an array, a tensor [3, H, W], or a list of views."""
        return self.panel(image)[self.method]

    def predict_views(self, views: Tensor) -> Prediction:
        """Classify from normalised views [N, 3, H, W], of which the first is the plain image."""
        return self.panel.predict_views(views)[self.method]
