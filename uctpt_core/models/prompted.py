"""A model bound to a class list and a starting prompt, as the adaptation loop sees it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from uctpt_core.errors import InputError
from uctpt_core.models.checkpoints import Checkpoint, load_checkpoint
from uctpt_core.models.image import ClipViT
from uctpt_core.models.model import Model
from uctpt_core.models.prompts import MANUAL, Sentences, manual_features
from uctpt_core.seeds import stream

Part = Callable[..., Tensor]
RANDOM_PROMPT_STD = 0.02
SAVED_WIDTHS = 13  # A block's derivatives need about this many floats a token, over the width.


class PromptedModel:
    """Implements :class:`uctpt_core.method.point.Towers`."""

    def __init__(
        self,
        model: Model,
        classes: Sequence[str],
        template: str = MANUAL,
        checkpoint: str | None = None,
        random_seed: int | None = None,
    ) -> None:
        self.model, self.classes = model, classes
        self.scale, self.ignores_scalars = model.scale, model.text.ignores_scalars
        self.half = model.hardware.dtype == torch.float16
        self.shared: dict[Hashable, Any] = {}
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
            self.sentences = Sentences(model.text, classes, template)
            prompt = self.sentences.prompt
            if random_seed is not None:
                normal = stream(random_seed, "prompt").standard_normal(prompt.shape, "f")
                prompt = RANDOM_PROMPT_STD * torch.from_numpy(normal).to(prompt.device)
            self.learned = Checkpoint(prompt)
        self.prompt = self.learned.prompt
        self.shift: Callable[[Tensor], Tensor] | None = (
            self.learned.shift if self.learned.meta_net else None
        )
        self.prompts_images = bool(self.learned.couplings)

    def manual(self) -> Tensor:
        """The frozen features [C, d] of "a photo of a {name}.", whatever the starting prompt."""
        if "manual" not in self.shared:
            self.shared["manual"] = manual_features(self.model.text, self.classes)
        return self.shared["manual"]

    def text_parts(self, layer: int, separate: bool = False) -> tuple[list[Part], int]:
        """Chunks of the classes as functions of (prompt, offset), and how many graphs fit."""
        tower, hardware = self.model.text, self.model.hardware
        if ("chunks", separate) not in self.shared:
            self.shared["chunks", separate] = self.sentences.chunks(separate)
        chunks = self.shared["chunks", separate]
        deep = [x.expand(len(self.classes), -1, -1) if separate else x for x in self.learned.deep]
        parts: list[Part] = [partial(tower.encode, rows, layer=layer, deep=deep) for rows in chunks]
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

    @property
    def _vit(self) -> ClipViT:
        return cast(ClipViT, self.model.image)  # load_checkpoint has checked this.

    def _encode_views(self, views: Tensor, prompt: Tensor) -> Tensor:
        prompts = self.learned.image_prompts(prompt)
        with self.model.hardware.autocast():
            return normalize(self._vit(views, prompts)[0].float(), dim=-1)
