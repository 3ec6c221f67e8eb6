"""Files of weights as training scripts save them: wrapped, prefixed, or with extra keys."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors.torch import load_file

WRAPPERS = ("state_dict", "model_state_dict", "model")
# What torch.compile, DataParallel and Lightning put before every key.
PREFIX = re.compile(r"^((_orig_mod|module|model)\.)+")
OPENAI_EXTRAS = ("input_resolution", "context_length", "vocab_size")


def plain_state(saved: Any) -> dict[str, Any]:
    """The state dict inside ``saved``, under the network's own keys."""
    if not isinstance(saved, Mapping):
        raise TypeError(f"it holds a {type(saved).__name__}, not a state dict")
    for wrapper in WRAPPERS:
        if isinstance(saved.get(wrapper), Mapping):
            return plain_state(saved[wrapper])
    # A tower that was compiled on its own has the prefix in the middle of its keys.
    state = {PREFIX.sub("", key).replace("._orig_mod.", "."): value for key, value in saved.items()}
    return {key: value for key, value in state.items() if key not in OPENAI_EXTRAS}


@contextmanager
def plain_file(weights: str | None) -> Iterator[str | None]:
    """``weights``; or, for a file that open_clip would not understand, a tidied copy."""
    if not weights or not Path(weights).is_file() or weights.endswith((".npz", ".npy")):
        yield weights
        return
    if weights.endswith(".safetensors"):
        saved = load_file(weights)
    else:
        saved = torch.load(weights, map_location="cpu", weights_only=True)
    state = plain_state(saved)
    with TemporaryDirectory() as scratch:
        if state.keys() != saved.keys():
            weights = str(Path(scratch, "weights.pt"))
            torch.save(state, weights)
        del saved, state
        yield weights


def cause_of(error: Exception) -> str | None:
    """Which keys did not fit, if that is what ``error`` is about. PyTorch lists them all."""
    header, *problems = [line.strip() for line in str(error).splitlines()] or [""]
    if not header.startswith("Error(s) in loading state_dict"):
        return None
    shown = [problem if len(problem) < 200 else f"{problem[:200]}..." for problem in problems[:3]]
    return f"the weights do not fit the architecture. {' '.join(shown)}"
