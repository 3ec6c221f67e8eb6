"""From a model's name to a :class:`Model`."""

import copy
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import open_clip
import torch
from torchvision.transforms import Compose

from uctpt_core.errors import InputError, MissingModel, first_line, unknown
from uctpt_core.models.hardware import Hardware, choose_hardware
from uctpt_core.models.model import Model
from uctpt_core.models.small import load_small
from uctpt_core.models.weights import cause_of, plain_file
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
# RemoteCLIP's README builds it with GELU, but its authors' own evaluation used QuickGELU.
REMOTECLIP |= {f"{name}-quickgelu": f"{network}-quickgelu" for name, network in REMOTECLIP.items()}
# Models that transformers loads. name: repository
TRANSFORMERS = {"siglip": "google/siglip-base-patch16-224"}
NAMED = ("siglip", "small", *OPENAI, "biomedclip", *REMOTECLIP)


@torch.inference_mode(False)  # Weights made in inference mode could not take part in a step.
def load_model(
    name: str = DEFAULT_MODEL,
    device: str | torch.device | None = None,
    precision: str | None = None,
) -> Model:
    """Load a model by name, downloading it the first time.

    Args:
        name: ``ViT-B-16``, ``RN50``, ``siglip``, ``biomedclip``, ``remoteclip`` or ``small``;
            ``hf:REPO_OR_FOLDER`` for a transformers CLIP or SigLIP; or open_clip's ``ARCH:TAG``,
            ``ARCH:/path/to/weights``, ``ARCH:random``, ``hf-hub:REPO`` or ``local-dir:FOLDER``.
        device: CUDA when present, unless given.
        precision: ``float32``, ``float16``, ``bfloat16`` or ``mixed``, which is bfloat16 for the
            random crops alone. By default float32 on a CPU, and float16 on a GPU.
    """
    hardware = choose_hardware(device, precision)
    if name == "small":
        with _explained(name):
            return load_small(hardware)
    return _wrap(name, *create_network(name), hardware)


@torch.inference_mode(False)
def wrap_model(
    network: Any,
    processor_or_tokenizer: Any,
    device: str | torch.device | None = None,
    precision: str | None = None,
    name: str | None = None,
) -> Model:
    """A model from a network already in memory. It works on a copy, and leaves yours as it is.

    Args:
        network: An open_clip model, or a transformers ``CLIPModel`` or ``SiglipModel``.
        processor_or_tokenizer: open_clip's tokeniser; or transformers' processor or tokeniser.
        device: CUDA when present, unless given.
        precision: As for :func:`load_model`.
        name: What reports call the model.
    """
    if not isinstance(network, torch.nn.Module):
        raise InputError(f"Expected a PyTorch network; got {type(network).__name__}.")
    if not callable(processor_or_tokenizer) or isinstance(processor_or_tokenizer, Compose):
        kind = type(processor_or_tokenizer).__name__
        raise InputError(f"Expected the network's processor or tokeniser; got {kind}.")
    own = copy.deepcopy(network).to("cpu", torch.float32)
    name = name or f"{type(network).__name__} from memory"
    return _wrap(name, own, processor_or_tokenizer, choose_hardware(device, precision))


def _wrap(name: str, network: Any, tokenizer: Any, hardware: Hardware) -> Model:
    if not hasattr(network, "save_pretrained"):
        return wrap_clip(name, network, tokenizer, hardware)
    from uctpt_core.models.huggingface import wrap_transformers  # Slow to import.

    return wrap_transformers(name, network, tokenizer, hardware)


def create_network(name: str) -> tuple[Any, Any]:
    """The library's own float32 network for ``name``, untouched, and its tokeniser or processor."""
    if name not in TRANSFORMERS and not name.startswith("hf:"):
        return create_clip(name)
    from uctpt_core.models.huggingface import create_transformers

    with _explained(name):
        repository = TRANSFORMERS.get(name, name.removeprefix("hf:"))
        return create_transformers(os.path.expanduser(repository))  # noqa: PTH111


def create_clip(name: str) -> tuple[Any, Any]:
    """open_clip's own float32 network for ``name``, untouched, and its tokeniser."""
    with _explained(name), torch.random.fork_rng(devices=[]):
        architecture, weights = _resolve(name)
        is_random = weights == "random"
        torch.default_generator.manual_seed(0)
        with plain_file(None if is_random else weights) as pretrained:
            network = open_clip.create_model(
                architecture,
                pretrained=pretrained,
                pretrained_text=False,
                # Otherwise a folder without weights gives random ones, with only a warning.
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
        file = f"RemoteCLIP-{REMOTECLIP[name].removesuffix('-quickgelu')}.pt"
        return REMOTECLIP[name], huggingface_hub.hf_hub_download("chendelong/RemoteCLIP", file)
    architecture, _, weights = name.partition(":")
    if not weights and name not in OPENAI:
        if "/" in name and not name.lower().startswith("vit-"):
            raise InputError(
                f"Unknown model {name!r}. For a transformers repository or folder, write "
                f"hf:{name}; for one of open_clip's, hf-hub:{name} or local-dir:{name}."
            )
        forms = ["hf:REPO", "ARCH:TAG", "ARCH:/path/to/weights", "ARCH:random"]
        raise unknown("model", name, [*NAMED, *forms])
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
        if name in TRANSFORMERS or name.startswith("hf:"):
            local = "hf:/path/to/folder"
        else:
            architecture = f"{name}-quickgelu" if name in OPENAI else "ARCH"
            local = f"{architecture}:/path/to/weights (a state dict)"
        others = " or ".join(f"--model {other}" for other in ("siglip", "small") if other != name)
        raise MissingModel(
            f"Could not download or load {name}: {cause_of(error) or first_line(error)}\n"
            f"Try {others} (not CLIP). For local weights, use --model {local}."
        ) from error
    finally:
        logging.disable(before)
