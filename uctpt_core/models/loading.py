"""From a model's name to a :class:`Model`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import open_clip
import torch

from uctpt_core.errors import InputError, first_line, unknown
from uctpt_core.models.hardware import choose_hardware
from uctpt_core.models.model import Model
from uctpt_core.models.small import load_small
from uctpt_core.models.wrapping import wrap_clip

DEFAULT_MODEL = "ViT-B-16"
# open_clip's plain names mean GELU; OpenAI trained these with QuickGELU.
OPENAI = ("ViT-B-16", "RN50", "ViT-B-32", "ViT-L-14", "RN101")
BIOMEDCLIP = "hf-hub:microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224"
REMOTECLIP = {
    "remoteclip": "ViT-B-32",
    "remoteclip-rn50": "RN50",
    "remoteclip-vit-l-14": "ViT-L-14",
}
NAMED = ("small", *OPENAI, "biomedclip", *REMOTECLIP)


@torch.inference_mode(False)  # Weights made in inference mode could not take part in a step.
def load_model(
    name: str = DEFAULT_MODEL,
    device: str | torch.device | None = None,
    precision: str | None = None,
) -> Model:
    """Load a model by name, downloading it the first time.

    Args:
        name: ``ViT-B-16``, ``RN50``, ``biomedclip``, ``remoteclip``, ``small``, ``ARCH:TAG``,
            ``ARCH:/path/to/weights``, ``ARCH:random``, ``hf-hub:REPO`` or ``local-dir:FOLDER``.
        device: CUDA when present, unless given.
        precision: ``float32``, ``float16`` or ``bfloat16``; by default what suits the device.
    """
    hardware = choose_hardware(device, precision)
    if name == "small":
        with _explained(name):
            return load_small(hardware)
    return wrap_clip(name, *create_clip(name), hardware)


def create_clip(name: str) -> tuple[Any, Any]:
    """open_clip's own float32 network for ``name``, untouched, and its tokeniser."""
    with _explained(name), torch.random.fork_rng(devices=[]):
        architecture, weights = _resolve(name)
        is_random = weights == "random"
        torch.default_generator.manual_seed(0)
        network = open_clip.create_model(
            architecture,
            pretrained=None if is_random else weights,
            pretrained_text=False,
            # Otherwise a folder or repository without weights gives random ones, with a warning.
            require_pretrained=not is_random,
        )
        return network.eval().requires_grad_(False), open_clip.get_tokenizer(architecture)


def _resolve(name: str) -> tuple[str, str | None]:
    """open_clip's (architecture, weights) for one of our names."""
    if name.startswith(("hf-hub:", "local-dir:")):
        return name, None
    if name == "biomedclip":
        return BIOMEDCLIP, None
    if name in REMOTECLIP:
        file = f"RemoteCLIP-{REMOTECLIP[name]}.pt"
        return REMOTECLIP[name], huggingface_hub.hf_hub_download("chendelong/RemoteCLIP", file)
    architecture, _, weights = name.partition(":")
    if not weights and name not in OPENAI:
        raise unknown("model", name, [*NAMED, "ARCH:TAG", "ARCH:/path/to/weights", "ARCH:random"])
    if architecture not in open_clip.list_models():
        raise unknown("architecture", architecture, open_clip.list_models())
    weights = weights or "openai"
    tag = open_clip.get_pretrained_cfg(architecture, weights)
    if not tag and weights != "random":
        weights = str(Path(weights).expanduser())
        if not Path(weights).is_file():
            tags = ", ".join(["random", *open_clip.list_pretrained_tags_by_model(architecture)])
            raise InputError(f"{weights} is neither a file nor a tag of {architecture} ({tags}).")
    quick = tag.get("quick_gelu") or (weights == "random" and architecture in OPENAI)
    if quick and f"{architecture}-quickgelu" in open_clip.list_models():
        architecture += "-quickgelu"
    return architecture, weights


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Replace the libraries' logs and tracebacks by two lines that say what to do."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Downloads and weight files fail in many ways.
        architecture = f"{name}-quickgelu" if name in OPENAI else "ARCH"
        small = "" if name == "small" else "Use --model small for a CPU stand-in (not CLIP). "
        raise InputError(
            f"Could not download or load {name}: {first_line(error)}\n{small}"
            f"For local weights, use --model {architecture}:/path/to/weights (a state dict)."
        ) from error
    finally:
        logging.disable(before)
