"""A model bound to a class list and a starting prompt, as the adaptation loop sees it."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from uctpt_core.engine.linearised import Part
from uctpt_core.engine.sharing import KeptBetweenImages
from uctpt_core.errors import InputError
from uctpt_core.models.checkpoints import Checkpoint, load_checkpoint
from uctpt_core.models.image import ClipViT
from uctpt_core.models.model import Model
from uctpt_core.models.packing import Rows
from uctpt_core.models.prompts import MANUAL, Sentences, manual_features, summed_features
from uctpt_core.models.text import TextEncoder
from uctpt_core.seeds import stream

RANDOM_PROMPT_STD = 0.02
SAVED_WIDTHS = 13  # A block's derivatives need about this many floats a token, over the width.


class PromptedModel:
    """Both towers as functions of the prompt, which starts as ``prompt`` [m, w]."""

    def __init__(
        self,
        model: Model,
        classes: Sequence[str],
        template: str | Sequence[str] = MANUAL,
        checkpoint: str | None = None,
        random_seed: int | None = None,
        descriptions: Sequence[Sequence[str]] = (),
        tuned_tokens: int | None = None,
    ) -> None:
        """``descriptions`` holds each class's sentences, if it has any besides the templates."""
        self.model, self.classes = model, classes
        self.scale, self.ignores_scalars = model.scale, model.text.ignores_scalars
        self.half = model.hardware.dtype == torch.float16
        self.release()
        if checkpoint and (random_seed is not None or template != MANUAL):
            raise InputError("A checkpoint brings its own prompt: drop template and random_prompt.")
        if checkpoint:
            self.learned = load_checkpoint(checkpoint, model)
            size = len(self.learned.prompt)
            # MaPLe learns the manual sentence's first words; the others learn all before the name.
            if not (self.learned.couplings and size <= 4):
                template = "X " * size + "{}."
            self.sentences = Sentences(model.text, classes, template, tuned=size)
        else:
            self.sentences = Sentences(model.text, classes, template, tuned_tokens)
            prompt = self.sentences.prompt
            if random_seed is not None:
                normal = stream(random_seed, "prompt").standard_normal(prompt.shape, "f")
                prompt = RANDOM_PROMPT_STD * torch.from_numpy(normal).to(prompt.device)
            self.learned = Checkpoint(prompt)
        self.prompt = self.learned.prompt
        # CoCoOp's map from view 0's feature to a change of the prompt.
        self.shift: Callable[[Tensor], Tensor] | None = (
            self.learned.shift if self.learned.meta_net else None
        )
        self.prompts_images = bool(self.learned.couplings)
        self.described = summed_features(model.text, descriptions) if any(descriptions) else None
        self._warn_of_twins()

    def release(self) -> None:
        """Drop all that is kept, to free its memory. It is computed again when it is needed."""
        self.kept = KeptBetweenImages()
        self._manual: Tensor | None = None
        self._chunks: dict[bool, list[Rows]] = {}

    def encode_text(self, prompt: Tensor) -> Tensor:
        """The classes' unit features [C, d] for a prompt [m, w], in one ordinary graph (Eq. 2)."""
        return torch.cat([part(prompt) for part in self.text_parts(layer=1)[0]])

    def manual(self) -> Tensor:
        """The frozen features [C, d] of "a photo of a {name}.", whatever the starting prompt."""
        if self._manual is None:
            self._manual = manual_features(self.model.text, self.classes)
        return self._manual

    def text_parts(self, layer: int, separate: bool = False) -> tuple[list[Part], int]:
        """The text tower, as one function of (prompt, offset) for each chunk of the classes.

        The number says how many of the chunks have room to keep their activations.
        """
        tower, hardware = self.model.text, self.model.hardware
        if separate not in self._chunks:
            self._chunks[separate] = self.sentences.chunks(separate)
        chunks, per_class = self._chunks[separate], self.sentences.per_class
        deep = [x.expand(len(self.classes), -1, -1) if separate else x for x in self.learned.deep]
        sizes = [len(rows.first) // per_class for rows in chunks]
        described = [None] * len(sizes) if self.described is None else self.described.split(sizes)
        # No part refers to ``self``. That would close a circle through ``kept``, and the graph's
        # gigabyte would then outlive the classifier, until Python next collected garbage.
        parts: list[Part] = [
            partial(_encode_classes, tower, rows, per_class, own, layer=layer, deep=deep)
            for rows, own in zip(chunks, described, strict=True)
        ]
        token_bytes = 4 * SAVED_WIDTHS * tower.words.shape[1] * len(tower.blocks)
        largest = max(rows.ids.numel() for rows in chunks)
        return parts, hardware.graph_bytes // (token_bytes * largest)

    def image_parts(self, views: Tensor | None, chunk: int | None = None) -> list[Part]:
        """Chunks of the views as functions of the prompt; none unless it reaches them (MaPLe)."""
        if views is None or not self.prompts_images:
            return []
        # Smaller than usual, because a backward pass follows.
        size = chunk or max(1, self.model.hardware.view_chunk // 4)
        return [partial(self._encode_views, part) for part in views.split(size)]

    def encode_with_stages(self, views: Tensor) -> tuple[Tensor, list[Tensor]]:
        """As :meth:`Model.encode_views`, with MaPLe's starting prompts in the image tower."""
        tower = partial(self._vit, prompts=self.learned.image_prompts(self.prompt))
        return self.model.encode_views([views], tower)

    def _warn_of_twins(self) -> None:
        """A tokeniser may drop what tells two names apart, as SigLIP's does with C# and C++."""
        seen: dict[tuple[int, ...], str] = {}
        firsts = self.sentences.sentences[:: self.sentences.per_class]
        for name, sentence in zip(self.classes, firsts, strict=True):
            twin = seen.setdefault(sentence.ids, name)
            # Names that differ only in case or underscores are reported with the class list.
            if twin.replace("_", " ").casefold() != name.replace("_", " ").casefold():
                message = f"{self.model.name} reads {twin!r} and {name!r} as the same words."
                warnings.warn(message, stacklevel=1)

    @property
    def _vit(self) -> ClipViT:
        return cast(ClipViT, self.model.image)  # load_checkpoint has checked this.

    def _encode_views(self, views: Tensor, prompt: Tensor) -> Tensor:
        prompts = self.learned.image_prompts(prompt)
        with self.model.hardware.autocast():
            return normalize(self._vit(views, prompts)[0].float(), dim=-1)


def _encode_classes(
    tower: TextEncoder,
    rows: Rows,
    per_class: int,
    described: Tensor | None,
    *inputs: Tensor,
    **options: Any,
) -> Tensor:
    """A class's feature is the mean of its sentences' unit features, made unit again."""
    features = tower.encode(rows, *inputs, **options)
    if per_class == 1 and described is None:
        return features
    summed = features.unflatten(0, (-1, per_class)).sum(1)
    return normalize(summed if described is None else summed + described, dim=-1)
