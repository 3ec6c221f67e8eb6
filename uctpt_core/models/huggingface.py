"""From a transformers CLIP or SigLIP to a :class:`Model`.

SigLIP runs its own forward pass. CLIP's weights are moved into open_clip's network, which the
packed fast path reads.
"""

from typing import Any

import open_clip
import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from uctpt_core.errors import InputError
from uctpt_core.models.general import GeneralText
from uctpt_core.models.hardware import Hardware
from uctpt_core.models.image import ClipViT, Staged
from uctpt_core.models.model import Model
from uctpt_core.models.onednn import LinearThenGelu
from uctpt_core.models.text import ClipText
from uctpt_core.models.wrapping import assemble, square_side, unsupported

# open_clip's name for each tensor outside the blocks, and for each layer inside one.
CLIP_TENSORS = {
    "logit_scale": "logit_scale",
    "token_embedding.weight": "text_model.embeddings.token_embedding.weight",
    "positional_embedding": "text_model.embeddings.position_embedding.weight",
    "ln_final.weight": "text_model.final_layer_norm.weight",
    "ln_final.bias": "text_model.final_layer_norm.bias",
    "visual.class_embedding": "vision_model.embeddings.class_embedding",
    "visual.conv1.weight": "vision_model.embeddings.patch_embedding.weight",
    "visual.positional_embedding": "vision_model.embeddings.position_embedding.weight",
    "visual.ln_pre.weight": "vision_model.pre_layrnorm.weight",
    "visual.ln_pre.bias": "vision_model.pre_layrnorm.bias",
    "visual.ln_post.weight": "vision_model.post_layernorm.weight",
    "visual.ln_post.bias": "vision_model.post_layernorm.bias",
}
CLIP_LAYERS = {
    "ln_1": "layer_norm1",
    "ln_2": "layer_norm2",
    "attn.out_proj": "self_attn.out_proj",
    "mlp.c_fc": "mlp.fc1",
    "mlp.c_proj": "mlp.fc2",
}


def create_transformers(repository: str) -> tuple[Any, Any]:
    """transformers' own float32 network from a repository or folder, and its processor."""
    transformers.logging.disable_progress_bar()
    network, report = transformers.AutoModel.from_pretrained(
        repository, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):  # transformers would leave them random.
        raise InputError(f"{repository} lacks {len(missing)} weights, such as {missing[0]}.")
    processor = transformers.AutoProcessor.from_pretrained(repository, trust_remote_code=False)
    return network.eval().requires_grad_(False), processor


def wrap_transformers(name: str, network: Any, processor: Any, hardware: Hardware) -> Model:
    """A model over a transformers network, which is changed in place.

    With a tokeniser for ``processor``, images get the usual preprocessing of the model's family.
    """
    if not isinstance(network, transformers.CLIPModel | transformers.SiglipModel):
        raise unsupported(name, type(network).__name__)
    tokenizer = getattr(processor, "tokenizer", processor)
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise InputError(f"Expected a processor or a tokeniser; got {type(processor).__name__}.")
    # From a folder without its files, transformers makes a tokeniser that knows no word.
    if tokenizer.encode("cat") == tokenizer.encode("dog"):
        raise InputError(
            f"{name} has no tokeniser. Save it beside the weights, with save_pretrained."
        )
    network.set_attn_implementation("sdpa")  # Flash attention has no forward-mode derivative.
    preprocessing = _preprocessing(name, network, getattr(processor, "image_processor", None))
    if isinstance(network, transformers.SiglipModel):
        return assemble(
            name, network, *_siglip_towers(network, tokenizer, hardware), **preprocessing
        )
    clip = _as_open_clip(name, network)
    text = ClipText(clip, tokenizer, hardware)
    return assemble(name, clip, ClipViT(clip.visual), text, **preprocessing)


def _siglip_towers(network: Any, tokenizer: Any, hardware: Hardware) -> tuple[Staged, GeneralText]:
    vision, text = network.vision_model, network.text_model
    length = text.config.max_position_embeddings
    # Only the last position is read, so the last block's MLP can skip the others. The sum with
    # the residual spreads its output over positions that nothing reads.
    text.encoder.layers[-1].layer_norm2.register_forward_pre_hook(_last_position)
    if hardware.device.type == "cpu" and vision.config.hidden_act == "gelu_pytorch_tanh":
        for layer in vision.encoder.layers:
            layer.mlp.fc1.__class__ = LinearThenGelu
            layer.mlp.activation_fn = nn.Identity()

    # Both versions were trained on lower case, but SigLIP 2's tokeniser does not lower it.
    def tokenize(words: str) -> list[int]:
        return tokenizer.encode(words.lower(), add_special_tokens=False, verbose=False)

    def padded_ids(sentence: str) -> list[int]:
        return tokenizer(sentence.lower(), padding="max_length", max_length=length).input_ids

    image_tower = Staged(lambda views: vision(views).pooler_output, vision.encoder.layers[:-1])
    text_tower = GeneralText(
        forward=lambda ids: text(ids).pooler_output,  # SigLIP was trained with no attention mask.
        padded_ids=padded_ids,
        tokenize=tokenize,
        table=text.embeddings.token_embedding,
        blocks=text.encoder.layers,
        ignores_scalars=True,  # As in CLIP, every read of a token passes a LayerNorm.
        hardware=hardware,
    )
    return image_tower, text_tower


def _last_position(module: Any, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][:, -1:]


def _preprocessing(name: str, network: Any, images: Any) -> dict[str, Any]:
    """The fields of :class:`Model` that do what the image processor ``images`` does."""
    side = network.config.vision_config.image_size
    if images is None and isinstance(network, transformers.SiglipModel):
        images = transformers.SiglipImageProcessor(size={"height": side, "width": side})
    elif images is None:
        images = transformers.CLIPImageProcessor(size={"shortest_edge": side}, crop_size=side)
    fitted = images.size.get("shortest_edge")
    resized = fitted or square_side(name, (images.size["height"], images.size["width"]))
    if resized != side or not images.do_resize or (fitted and not images.do_center_crop):
        raise unsupported(name, f"a resize that does not give its input of {side} pixels")
    # Views are scaled to [0, 1] before the mean is taken off; another scale goes into the two.
    scale = 255 * images.rescale_factor if images.do_rescale else 255
    mean = images.image_mean if images.do_normalize else (0, 0, 0)
    std = images.image_std if images.do_normalize else (1, 1, 1)
    return {
        "size": side,
        "mean": tuple(value / scale for value in mean),
        "std": tuple(value / scale for value in std),
        "resize_mode": "shortest-floor" if fitted else "squash",
        "interpolation": Image.Resampling(int(images.resample)).name.lower(),
    }


def _as_open_clip(name: str, network: Any) -> Any:
    """open_clip's network with the same weights as a transformers CLIP."""
    text, vision = network.config.text_config, network.config.vision_config
    if {text.hidden_act, vision.hidden_act} not in ({"gelu"}, {"quick_gelu"}):
        raise unsupported(name, f"the activations {text.hidden_act} and {vision.hidden_act}")

    def sizes(tower: Any) -> dict[str, Any]:
        return {
            "width": tower.hidden_size,
            "layers": tower.num_hidden_layers,
            # open_clip rounds width times ratio down, so aim at the middle of the unit.
            "mlp_ratio": (tower.intermediate_size + 0.5) / tower.hidden_size,
            "norm_kwargs": {"eps": tower.layer_norm_eps},
        }

    vision_config = sizes(vision) | {
        "image_size": vision.image_size,
        "patch_size": vision.patch_size,
        "head_width": vision.hidden_size // vision.num_attention_heads,
    }
    text_config = sizes(text) | {
        "context_length": text.max_position_embeddings,
        "vocab_size": text.vocab_size,
        "heads": text.num_attention_heads,
    }
    quick = text.hidden_act == "quick_gelu"
    with torch.random.fork_rng(devices=[]):  # Building a network draws its first weights.
        clip = open_clip.CLIP(network.config.projection_dim, vision_config, text_config, quick)
    clip.load_state_dict(_open_clip_state(network))
    return clip


def _open_clip_state(network: Any) -> dict[str, Tensor]:
    given = network.state_dict()
    state = {ours: given[theirs] for ours, theirs in CLIP_TENSORS.items()}
    state["text_projection"] = given["text_projection.weight"].T
    state["visual.proj"] = given["visual_projection.weight"].T
    towers = {"transformer": network.text_model, "visual.transformer": network.vision_model}
    for prefix, tower in towers.items():
        for index, layer in enumerate(tower.encoder.layers):
            block, given = f"{prefix}.resblocks.{index}", layer.state_dict()
            for kind in ("weight", "bias"):
                query_key_value = [given[f"self_attn.{letter}_proj.{kind}"] for letter in "qkv"]
                state[f"{block}.attn.in_proj_{kind}"] = torch.cat(query_key_value)
                for ours, theirs in CLIP_LAYERS.items():
                    state[f"{block}.{ours}.{kind}"] = given[f"{theirs}.{kind}"]
    return state
