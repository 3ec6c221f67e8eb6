"""CoOp, CoCoOp and MaPLe checkpoints, read without running any code from them."""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from uctpt_core.errors import InputError, first_line
from uctpt_core.models.image import ClipViT
from uctpt_core.models.model import Model
from uctpt_core.models.weights import plain_state

Linear = tuple[Tensor, Tensor]  # weight and bias


@dataclass(frozen=True)
class Checkpoint:
    """A learned prompt [m, w], and what its trainer learned beside it."""

    prompt: Tensor
    meta_net: tuple[Linear, ...] = ()  # CoCoOp's two layers
    deep: tuple[Tensor, ...] = ()  # MaPLe's text prompts for blocks 2 to J
    couplings: tuple[Linear, ...] = ()  # MaPLe's text-to-image maps for blocks 1 to J

    def shift(self, feature: Tensor) -> Tensor:
        """CoCoOp: what a unit image feature [d] adds to every prompt vector, [w]."""
        return linear(linear(feature, *self.meta_net[0]).relu(), *self.meta_net[1])

    def image_prompts(self, prompt: Tensor) -> list[Tensor]:
        """MaPLe: each block's image tokens. The first follow the prompt as it is tuned."""
        sources = (prompt, *self.deep)
        return [linear(x, *coupling) for x, coupling in zip(sources, self.couplings, strict=True)]


def load_checkpoint(path: str | Path, model: Model) -> Checkpoint:
    """Recognise the trainer by its keys, and check the shapes against ``model``."""
    state = _read_state(Path(path).expanduser())
    width = model.text.words.shape[1]

    def take(key: str, *shape: int | None) -> Tensor:
        tensor = state.get(key)
        if not isinstance(tensor, Tensor):
            raise InputError(f"{path} is not a CoOp, CoCoOp or MaPLe checkpoint: no {key!r}.")
        fits = all(want in (None, got) for want, got in zip(shape, tensor.shape, strict=False))
        if tensor.ndim != len(shape) or not fits:
            why = "is class-specific" if tensor.ndim == 3 else f"does not fit {model.name}"
            raise InputError(f"{path} {why}: {key!r} has shape {list(tensor.shape)}.")
        return tensor.detach().to(model.hardware.device, torch.float32)

    def layer(key: str, outputs: int | None, inputs: int | None) -> Linear:
        return take(f"{key}.weight", outputs, inputs), take(f"{key}.bias", outputs)

    prompt = take("ctx", None, width)
    if "meta_net.linear1.weight" in state:
        first = layer("meta_net.linear1", None, model.channels)
        return Checkpoint(prompt, meta_net=(first, layer("meta_net.linear2", width, len(first[1]))))
    if "proj.weight" not in state:
        if other := [key for key in state if "VPT" in key]:
            raise InputError(f"{path} has independent deep prompts ({other[0]}): not supported.")
        return Checkpoint(prompt)
    if not (isinstance(model.image, ClipViT) and model.text.causal):
        raise InputError(f"{path} is a MaPLe checkpoint, which needs a ViT CLIP, not {model.name}.")
    image_width = len(model.image.network.class_embedding)
    depth = range(sum(key.startswith("compound_prompts_text.") for key in state))
    deep = tuple(take(f"compound_prompts_text.{index}", len(prompt), width) for index in depth)
    names = ["proj", *(f"compound_prompt_projections.{index}" for index in depth)]
    return Checkpoint(
        prompt, deep=deep, couplings=tuple(layer(n, image_width, width) for n in names)
    )


class _Inert:
    """Stands in for a pickled optimiser or scheduler, and keeps nothing of it."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _read_state(path: Path) -> dict[str, Any]:
    # The trainers' warm-up scheduler pickles another scheduler, and that one its optimiser.
    schedulers = ("CosineAnnealingLR", "StepLR", "MultiStepLR")
    names = [f"torch.optim.lr_scheduler.{name}" for name in schedulers]
    names += [f"torch.optim.{name.lower()}.{name}" for name in ("SGD", "Adam", "AdamW")]
    names += [f"dassl.optim.lr_scheduler.{kind}WarmupScheduler" for kind in ("Constant", "Linear")]
    stand_ins: list[Any] = [(type("Inert", (_Inert,), {}), name) for name in names]
    stand_ins += [(lambda *_: {}, name) for name in ("collections.defaultdict", "builtins.dict")]
    try:
        with torch.serialization.safe_globals(stand_ins):
            saved = torch.load(path, map_location="cpu", weights_only=True)
        return {key.removeprefix("prompt_learner."): v for key, v in plain_state(saved).items()}
    except pickle.UnpicklingError as error:
        wanted = re.search(r"GLOBAL (\S+)", str(error))
        why = f"it would run {wanted[1]}" if wanted else "it is not a PyTorch file of plain data"
        raise InputError(f"Refusing checkpoint {path}: {why}.") from None
    except Exception as error:  # Missing, truncated, or not a dictionary.
        raise InputError(f"Cannot read checkpoint {path}: {first_line(error)}") from error
