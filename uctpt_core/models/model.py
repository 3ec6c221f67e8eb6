"""A loaded model: two frozen towers and what identifies them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from uctpt_core.models.hardware import Hardware
from uctpt_core.models.image import ImageTower
from uctpt_core.models.layers import cast_matrices, fold_constants
from uctpt_core.models.mixed import InBfloat16
from uctpt_core.models.onednn import use_onednn
from uctpt_core.models.text import TextEncoder


@dataclass(frozen=True, repr=False)
class Model:
    """What :func:`~uctpt_core.load_model` returns."""

    name: str
    label: str  # how tables name it
    fingerprint: str  # of the weights and the architecture
    image: ImageTower
    text: TextEncoder
    scale: float
    """The factor s from cosines to logits."""
    channels: int  # d
    stages: int  # how many image layers conditioning can read
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    hardware: Hardware
    options: Mapping[str, Any] = field(default_factory=dict)  # its own method defaults
    resize_mode: str = "shortest"  # how the plain view is made square; see data.views.plain_view
    interpolation: str = "bicubic"
    fill: int = 0  # the grey level that pads a "longest" view
    _in_bfloat16: InBfloat16 = field(default_factory=InBfloat16, compare=False)

    @property
    def preprocessing(self) -> dict[str, Any]:
        """Everything about the model that decides how an image becomes its input."""
        return {
            "size": self.size,
            "mean": self.mean,
            "std": self.std,
            "resize_mode": self.resize_mode,
            "interpolation": self.interpolation,
            "fill": self.fill,
        }

    def __repr__(self) -> str:
        return f"Model({self.label}, {self.hardware.device}, {self.hardware.precision})"

    @torch.no_grad()
    def encode_views(
        self, batches: Iterable[Tensor], tower: ImageTower | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Unit features [N, d], and the mean token [w] of each layer that conditioning can read.

        ``batches`` has the N normalised views in pieces [n, 3, H, W], so one tensor is ``[views]``.
        In mixed precision, the first view is taken for the plain one, and the rest for crops.
        """
        hardware, tower = self.hardware, tower or self.image
        is_mixed, features, stages = hardware.precision == "mixed", [], []
        for index, chunk in enumerate(_chunks(batches, hardware.view_chunk, is_mixed)):
            with self._in_bfloat16 if is_mixed and index > 0 else hardware.autocast():
                feature, means = tower(chunk.to(hardware.device, torch.float32))
            features.append(normalize(feature.float(), dim=-1))
            stages.append(means)
        return torch.cat(features), [
            torch.cat(means).mean(0) for means in zip(*stages, strict=True)
        ]


def _chunks(batches: Iterable[Tensor], size: int, first_alone: bool) -> Iterator[Tensor]:
    for batch in batches:
        if first_alone:
            yield batch[:1]
            batch, first_alone = batch[1:], False
        yield from batch.split(size) if len(batch) else ()


def fingerprint(network: nn.Module) -> str:
    """A digest of the weights, and of the activation, which the weights do not show."""
    kinds = {type(module).__name__ for module in network.modules()}
    digest = hashlib.sha256(b"quick" if "QuickGELU" in kinds else b"")
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()[:32]


def prepare(network: nn.Module, hardware: Hardware) -> None:
    """Freeze a float32 network, fold its constants and move it to the device, in place."""
    fold_constants(network.eval())
    cast_matrices(network.requires_grad_(False), hardware.dtype)
    if hardware.device.type == "cpu":
        use_onednn(network)
    network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
