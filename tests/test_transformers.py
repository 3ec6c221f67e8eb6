"""transformers' CLIP and SigLIP, and open_clip's SigLIP, at a tiny size with random weights."""

import copy

import open_clip
import pytest
import torch
import transformers
from open_clip.tokenizer import HFTokenizer
from safetensors.torch import load_file, save_file
from test_towers import NAMES, check_text

import uctpt_core as uctpt
from tiny import CLASSES, perturb, picture
from uctpt_core.data.views import make_views
from uctpt_core.engine.point import Sample, shared_start
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.engine.sensitivity import exact_sensitivity
from uctpt_core.features import view_settings
from uctpt_core.models.loading import TRANSFORMERS, create_clip, create_network
from uctpt_core.models.prompts import MANUAL
from uctpt_core.models.text import ClipText

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 70,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
SENTENCES = [MANUAL.format(name) for name in NAMES]
SIX_TOKENS = [list(range(6))] * len(NAMES)


def saved(folder, kind, config, processor):
    torch.manual_seed(0)
    network = kind(config)
    perturb(network.state_dict())
    network.logit_scale.data.fill_(3)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return f"hf:{folder}"


@pytest.fixture(scope="module")
def clip_name(tmp_path_factory):
    openai = open_clip.SimpleTokenizer()
    names = {"<start_of_text>": "<|startoftext|>", "<end_of_text>": "<|endoftext|>"}
    vocabulary = {names.get(token, token): index for token, index in openai.encoder.items()}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=list(openai.bpe_ranks))
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    config = transformers.CLIPConfig(text_config=SIZES, vision_config=VISION, projection_dim=16)
    processor = transformers.CLIPProcessor(image_processor=images, tokenizer=tokenizer)
    return saved(tmp_path_factory.mktemp("clip"), transformers.CLIPModel, config, processor)


@pytest.fixture(scope="module")
def siglip_name(siglip, tmp_path_factory):
    processor = transformers.AutoProcessor.from_pretrained(TRANSFORMERS["siglip"])
    processor.image_processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    config = transformers.SiglipConfig(text_config=SIZES, vision_config=VISION)
    return saved(tmp_path_factory.mktemp("siglip"), transformers.SiglipModel, config, processor)


@pytest.fixture(scope="module")
def tiny_siglip(siglip_name):
    return uctpt.load_model(siglip_name, "cpu")


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_equals_transformers(request, family):
    name = request.getfixturevalue(f"{family}_name")
    model, (network, processor) = uctpt.load_model(name, "cpu"), create_network(name)
    assert isinstance(model.text, ClipText) == (family == "clip"), "CLIP takes the packed path"
    image, padding = picture(0, (47, 32)), True if family == "clip" else "max_length"
    inputs = processor(text=SENTENCES, images=image, padding=padding, return_tensors="pt")
    # An odd margin, at which rounding and rounding down crop different pixels.
    gaps = make_views(image, view_settings(model, 1)) - inputs.pixel_values
    assert gaps.abs().max() < 0.02
    expected = network(**inputs).logits_per_image[0].softmax(0)
    ours = uctpt.Classifier(model, CLASSES, "zero-shot").predict_views(inputs.pixel_values)
    torch.testing.assert_close(ours.probabilities, expected, atol=1e-5, rtol=0)
    check_text(
        model,
        network.text_model.embeddings.token_embedding,
        lambda: network.get_text_features(inputs.input_ids).pooler_output,
        places=SIX_TOKENS if family == "siglip" else None,
    )


def test_open_clips_siglip_architecture(siglip_name, tmp_path):
    """Its own tokeniser's repository is replaced by transformers' copy of the same vocabulary."""
    config = open_clip.get_model_config("ViT-B-16-SigLIP")
    config["text_cfg"] |= {"width": 32, "heads": 2, "layers": 3}
    del config["custom_text"]
    network = open_clip.CustomTextCLIP(**config).eval().requires_grad_(False)
    open_clip.set_model_preprocess_cfg(
        network, {"resize_mode": "squash", "mean": (0.5,) * 3, "std": (0.5,) * 3}
    )
    tokenizer = HFTokenizer(siglip_name.removeprefix("hf:"), 64, clean="canonicalize")
    model, tokens = uctpt.wrap_model(network, tokenizer, "cpu"), tokenizer(SENTENCES)
    check_text(
        model, network.text.token_embedding, lambda: network.encode_text(tokens), places=SIX_TOKENS
    )
    views = make_views(picture(0), view_settings(model, 2))
    theirs = network.encode_image(views, normalize=True)
    torch.testing.assert_close(model.encode_views([views])[0], theirs, atol=1e-5, rtol=0)
    assert model.resize_mode == "squash"


@pytest.mark.parametrize("source", ["tiny_name", "clip_name", "siglip_name"])
def test_wrapping_leaves_the_callers_network_alone(request, views, source):
    name = request.getfixturevalue(source)
    network, processor = create_network(name)
    network.train().requires_grad_()
    before, layers = copy.deepcopy(network.state_dict()), repr(network)
    expected = uctpt.Classifier(uctpt.load_model(name, "cpu"), CLASSES).predict_views(views)
    for given in {processor, getattr(processor, "tokenizer", processor)}:
        result = uctpt.Classifier(uctpt.wrap_model(network, given, "cpu"), CLASSES).predict_views(
            views
        )
        torch.testing.assert_close(result.logits, expected.logits)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert repr(network) == layers and network.training
    assert all(weight.requires_grad for weight in network.parameters())
    assert not any(
        module._forward_hooks or module._forward_pre_hooks for module in network.modules()
    )


def test_wrapping_the_wrong_things_is_refused(tiny_name):
    network, tokenizer = create_clip(tiny_name)
    transform = open_clip.image_transform(32, is_train=False)
    for arguments in [
        ("ViT-B-16", tokenizer),
        (network, None),
        (network, transform),
        (torch.nn.Linear(1, 1), tokenizer),
    ]:
        with pytest.raises(uctpt.InputError):
            uctpt.wrap_model(*arguments, device="cpu")


def test_missing_weights_are_not_silently_random(clip_name, tmp_path):
    network, processor = create_network(clip_name)
    for part in (network, processor):
        part.save_pretrained(tmp_path)
    state = {k: v.clone() for k, v in load_file(tmp_path / "model.safetensors").items()}
    del state["text_projection.weight"]
    save_file(state, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(uctpt.InputError, match="lacks 1 weights"):
        uctpt.load_model(f"hf:{tmp_path}", "cpu")


def test_the_exact_jacobian_on_the_general_path(tiny_siglip, views):
    towers, (image, stages) = (
        PromptedModel(tiny_siglip, CLASSES),
        tiny_siglip.encode_views([views[:2]]),
    )
    ours = exact_sensitivity(shared_start(towers, Sample("", image, stages)), "logits")
    jacobian = torch.autograd.functional.jacobian(
        lambda prompt: tiny_siglip.scale * image @ towers.encode_text(prompt).T, towers.prompt
    )
    torch.testing.assert_close(ours, jacobian.flatten(2).square().sum(2), atol=0, rtol=1e-3)


def test_injection_on_the_general_path(tiny_siglip, siglip_name):
    network, processor = create_network(siglip_name)
    towers, offset = (
        PromptedModel(tiny_siglip, CLASSES),
        torch.linspace(-99, 99, 192).view(6, 32).sin(),
    )
    (part,), _ = towers.text_parts(1)
    padded = torch.nn.functional.pad(offset, (0, 0, 0, 58))
    network.text_model.encoder.layers[0].register_forward_hook(lambda _, __, x: x + padded)
    ids = processor(text=SENTENCES, padding="max_length", return_tensors="pt").input_ids
    theirs = torch.nn.functional.normalize(network.get_text_features(ids).pooler_output)
    torch.testing.assert_close(part(towers.prompt, offset), theirs, atol=2e-6, rtol=0)
    scalars = offset[:, :1].expand(6, 32)
    torch.testing.assert_close(part(towers.prompt, scalars), part(towers.prompt), atol=2e-6, rtol=0)
    assert (theirs - part(towers.prompt)).abs().max() > 1e-3


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
def test_every_method_runs_on_the_general_path_whatever_the_chunks(siglip_name, views, precision):
    model = uctpt.load_model(siglip_name, "cpu", precision)
    settings = {name: uctpt.settings_for(model, name) for name in uctpt.METHODS}
    conditioned = {"injection": "vector", "tune_mapper": True, "steps": 2}
    settings["conditioned"] = uctpt.settings_for(model, "uc-tpt", **conditioned)
    whole = uctpt.Panel(model, CLASSES, settings).predict_views(views[:4])
    model.hardware.token_chunk, model.hardware.graph_bytes = 128, 0
    for name, result in uctpt.Panel(model, CLASSES, settings).predict_views(views[:4]).items():
        gap = (result.probabilities - whole[name].probabilities).abs().max()
        assert gap < (1e-4 if precision == "float32" else 5e-2), name


def test_names_that_the_tokeniser_cannot_tell_apart_are_reported(tiny_siglip):
    with pytest.warns(UserWarning, match="'C#' and 'C\\+\\+' as the same"):
        uctpt.Classifier(tiny_siglip, ["C#", "C++", "Java"])


def test_a_folder_with_no_tokeniser_is_refused(clip_name, tmp_path):
    network, processor = create_network(clip_name)
    for part in (network, processor.image_processor):
        part.save_pretrained(tmp_path)
    with pytest.raises(uctpt.InputError, match="no tokeniser"):
        uctpt.load_model(f"hf:{tmp_path}", "cpu")


def test_siglip_gets_lower_case_from_a_tokeniser_that_keeps_the_case(siglip_name):
    """SigLIP 2's does."""
    network, processor = create_network(siglip_name)
    processor.tokenizer.do_lower_case = False
    assert processor.tokenizer.encode("Cat") != processor.tokenizer.encode("cat")
    model = uctpt.wrap_model(network, processor, "cpu")
    cased = PromptedModel(model, ["Great Dane", "Cat"], "A Photo of a {}.")
    lower = PromptedModel(model, ["great dane", "cat"])
    assert torch.equal(cased.encode_text(cased.prompt), lower.encode_text(lower.prompt))


def test_flash_attention_is_left_with_the_caller(siglip_name, tiny_siglip, views):
    network, processor = create_network(siglip_name)
    network.config._attn_implementation = "flash_attention_2"
    found, expected = (
        uctpt.Classifier(model, CLASSES).predict_views(views[:4]).logits
        for model in (uctpt.wrap_model(network, processor, "cpu"), tiny_siglip)
    )
    assert torch.equal(found, expected)
    assert network.text_model.config._attn_implementation == "flash_attention_2"
