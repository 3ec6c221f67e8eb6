"""What a method carries from one image to the next, held as tensors and plain data."""

from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from uctpt_core.errors import InputError
from uctpt_core.functions import memory_of
from uctpt_core.method.predictions import prediction_of
from uctpt_core.method.settings import Settings
from uctpt_core.method.uncertainty import RunningRange


class Snapshot(NamedTuple):
    """A copy of a memory: its ``layout`` as JSON values, which name the ``tensors``."""

    layout: Any
    tensors: dict[str, Tensor]


class Memory:
    """The parts of one method that have a ``state_dict``. Most methods have none."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        if settings.prediction == "tda":  # It needs an object of its own to hold its caches.
            settings = settings.model_copy(update={"prediction": prediction_of(settings)})
        self.settings, self.device, self.running = settings, device, RunningRange()
        owners = [memory_of(function) for _, function in settings.own_functions]
        owners += [self.running] if settings.normalisation == "running" else []
        self.parts = list({id(owner): owner for owner in owners if owner is not None}.values())

    def snapshot(self) -> Snapshot:
        """The memory as it is now."""
        tensors: dict[str, Tensor] = {}
        return Snapshot(_layout([part.state_dict() for part in self.parts], tensors), tensors)

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a :meth:`snapshot`."""
        saved = self._rebuilt(snapshot.layout, snapshot.tensors)
        for part, own in zip(self.parts, saved, strict=True):
            part.load_state_dict(own)

    def _rebuilt(self, layout: Any, tensors: dict[str, Tensor]) -> Any:
        if not isinstance(layout, list):
            return layout
        kind, content = layout
        if kind in CONTAINERS:
            return CONTAINERS[kind](self._rebuilt(part, tensors) for part in content)
        tensor = tensors[content].to(self.device if kind == "on the device" else "cpu", copy=True)
        return tensor.numpy() if kind == "array" else tensor


CONTAINERS: dict[str, Any] = {"dict": dict, "list": list, "tuple": tuple, "set": set}


def _layout(value: Any, tensors: dict[str, Tensor]) -> Any:
    """``value`` as itself or as [kind, content]. Copies of its tensors are put in ``tensors``."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Tensor | np.ndarray):
        name, is_array = str(len(tensors)), isinstance(value, np.ndarray)
        tensor = torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value.detach()
        tensors[name] = tensor.clone(memory_format=torch.contiguous_format)
        return ["array" if is_array else "tensor" if tensor.is_cpu else "on the device", name]
    for kind, container in CONTAINERS.items():
        # A defaultdict, say, would come back as something else. A module's is an OrderedDict.
        if type(value) is container or (type(value), kind) == (OrderedDict, "dict"):
            parts = value.items() if kind == "dict" else value
            return [kind, [_layout(part, tensors) for part in parts]]
    raise InputError(
        f"state_dict() gave a {type(value).__name__}. It may hold only tensors, arrays, numbers "
        "and text, in plain lists, tuples, sets and dictionaries."
    )
