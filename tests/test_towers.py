"""The fast towers against open_clip's, timm's and transformers' own, on real architectures."""

import copy
import json
import string
from pathlib import Path

import huggingface_hub
import open_clip
import pytest
import timm
import torch
import transformers
from open_clip.tokenizer import HFTokenizer
from safetensors.torch import save_file
from torch.nn.functional import normalize

import uctpt_core as uctpt
from tiny import CLASSES, check_mixed, perturb, picture, write_tiny_clip
from uctpt_core.data.views import make_views
from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.features import view_settings
from uctpt_core.models import small as small_model
from uctpt_core.models.hardware import choose_hardware
from uctpt_core.models.loading import _resolve, create_clip
from uctpt_core.models.prompts import MANUAL
from uctpt_core.models.weights import OPENAI_EXTRAS
from uctpt_core.models.wrapping import wrap_clip

NAMES = [name.replace("_", " ") for name in CLASSES]


def with_prompt(table, places, prompt, encode):
    """The library's own forward pass, with ``prompt`` written over some word vectors."""

    def replace(module, inputs, words):
        words = words.clone()
        for row, columns in enumerate(places):
            words[row, columns] = prompt
        return words

    with table.register_forward_hook(replace):
        return normalize(encode(), dim=-1)


def check_text(model, table, encode, template=MANUAL, places=None):
    towers = PromptedModel(model, CLASSES, template)
    torch.manual_seed(0)
    prompt = (towers.prompt + 0.01 * torch.randn_like(towers.prompt)).requires_grad_()
    parts, graphs = towers.text_parts(1)
    torch.testing.assert_close(
        Linearised(parts, [towers.prompt]).value, normalize(encode(), dim=-1), atol=2e-6, rtol=0
    )
    ours = Linearised(parts, [prompt], graphs)
    theirs = with_prompt(table, places or [[1, 2, 3, 4]] * len(CLASSES), prompt, encode)
    torch.testing.assert_close(ours.value, theirs, atol=2e-6, rtol=0)
    cotangent, tangent = torch.randn_like(theirs), torch.randn_like(prompt)
    (gradient,) = torch.autograd.grad(theirs, prompt, cotangent)
    assert (ours.pull(cotangent)[0] - gradient).norm() < 1e-4 * gradient.norm()
    # ⟨u, J r⟩ = ⟨Jᵀ u, r⟩, with the activations kept and without.
    for linearised in (ours, Linearised(parts, [prompt])):
        gap = (linearised.push(tangent) * cotangent).sum() - (gradient * tangent).sum()
        assert gap.abs() < 1e-4 * gradient.norm()


def check_image(model, network, first_stage):
    views = torch.randn(2, 3, model.size, model.size, generator=torch.Generator().manual_seed(0))
    seen = []
    with first_stage.register_forward_hook(lambda *call: seen.append(call[2])):
        theirs = normalize(network(views), dim=-1)
    features, stages = model.encode_views([views])
    torch.testing.assert_close(features, theirs, atol=1e-5, rtol=0)
    mean = seen[0].mean((0, 2, 3) if seen[0].ndim == 4 else (0, 1))
    torch.testing.assert_close(stages[0], mean, atol=1e-4, rtol=1e-4)
    assert (len(stages), features.shape[1]) == (model.stages, model.channels)
    check_mixed(model, views)


def wrapped(network, tokenizer):
    perturb(network.eval().requires_grad_(False).state_dict())
    return wrap_clip("test", copy.deepcopy(network), tokenizer, choose_hardware("cpu", None))


@pytest.mark.parametrize("name", ["ViT-B-16", "RN50"])
def test_openai_architectures(name):
    network, tokenizer = create_clip(f"{name}:random")
    assert type(network.transformer.resblocks[0].mlp.gelu).__name__ == "QuickGELU"
    model, tokens = wrapped(network, tokenizer), tokenizer([MANUAL.format(n) for n in NAMES])
    check_text(model, network.token_embedding, lambda: network.encode_text(tokens))
    visual = network.visual
    check_image(model, visual, visual.layer1 if name == "RN50" else visual.transformer.resblocks[0])


def test_remoteclip_loads_its_published_file_into_a_gelu_vit(tmp_path, monkeypatch):
    network, asked = open_clip.create_model("ViT-B-32").eval().requires_grad_(False), []
    torch.save(network.state_dict(), tmp_path / "weights.pt")

    def download(*arguments):
        asked.append(arguments)
        return str(tmp_path / "weights.pt")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    model = uctpt.load_model("remoteclip", "cpu")
    (tmp_path / "weights.pt").unlink()
    assert asked == [("chendelong/RemoteCLIP", "RemoteCLIP-ViT-B-32.pt")]
    tokens = open_clip.tokenize([MANUAL.format(name) for name in NAMES])
    check_text(model, network.token_embedding, lambda: network.encode_text(tokens))
    check_image(model, network.visual, network.visual.transformer.resblocks[0])


def bert_config(folder, pooler, **sizes):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "photo", "of", *".()", *string.ascii_lowercase]
    words += [f"##{letter}" for letter in string.ascii_lowercase]
    (folder / "vocab.txt").write_text("\n".join(words))
    transformers.BertConfig(**sizes).save_pretrained(folder)
    transformers.BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    names = {"hf_model_name": str(folder), "hf_tokenizer_name": str(folder)}
    return {**names, "hf_proj_type": "mlp", "hf_pooler_type": pooler, "hf_model_pretrained": False}


def check_bert(model, network, tokenizer):
    tokens = tokenizer([MANUAL.format(name) for name in NAMES], context_length=32)
    table = network.text.transformer.embeddings.word_embeddings
    check_text(model, table, lambda: network.encode_text(tokens))


def test_biomedclip_architecture(tmp_path):
    vision = {"timm_model_name": "vit_base_patch16_224", "timm_pool": "", "timm_proj": "linear"}
    text = bert_config(tmp_path, "cls_last_hidden_state_pooler") | {"context_length": 256}
    network = open_clip.CustomTextCLIP(512, vision | {"image_size": 224}, text)
    network.visual.preprocess_cfg = {"size": 224, "mean": (0, 0, 0), "std": (1, 1, 1)}
    tokenizer = HFTokenizer(str(tmp_path), context_length=256)
    model = wrapped(network, tokenizer)
    check_bert(model, network, tokenizer)
    check_image(model, network.visual, network.visual.trunk.blocks[0])


@pytest.mark.parametrize("pooler", ["cls_pooler", "mean_pooler", "max_pooler"])
def test_bert_clip_from_a_folder_is_conditioned_by_default(tmp_path, views, pooler):
    sizes = {"hidden_size": 24, "num_hidden_layers": 3, "intermediate_size": 48, "vocab_size": 70}
    vision = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8}
    text = bert_config(tmp_path, pooler, **sizes, initializer_range=0.2)
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text}
    torch.manual_seed(0)
    network = open_clip.CustomTextCLIP(**config).eval().requires_grad_(False)
    save_file(network.state_dict(), tmp_path / "open_clip_model.safetensors")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    model = uctpt.load_model(f"local-dir:{tmp_path}", "cpu")
    check_bert(model, network, HFTokenizer(str(tmp_path)))
    usual, none = (
        uctpt.Classifier(model, CLASSES, **options).predict_views(views).logits_before
        for options in ({}, {"injection": "none"})
    )
    assert (usual - none).abs().max() > 1e-4


def test_small_equals_transformers_and_timm(small):
    bert = transformers.AutoModel.from_pretrained(small_model.TEXT_WEIGHTS).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(small_model.TEXT_WEIGHTS)

    def encode(names=NAMES):
        batch = tokenizer([MANUAL.format(n) for n in names], padding=True, return_tensors="pt")
        return (bert(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)

    check_text(small, bert.embeddings.word_embeddings, encode)
    resnet = timm.create_model(small_model.IMAGE_WEIGHTS, pretrained=True).eval()

    @torch.no_grad()
    def conse(views):
        rows = []
        for p in resnet(views).softmax(-1):
            top = p.argsort(descending=True)[:10]
            rows.append(p[top] @ normalize(encode([open_clip.IMAGENET_CLASSNAMES[k] for k in top])))
        return torch.stack(rows)

    check_image(small, conse, resnet.layer1)
    assert uctpt.Classifier(small, CLASSES).settings.injection == "none"


@pytest.mark.parametrize(
    ("template", "before", "after"),
    [("{} in a photo.", 0, 3), ("a photo of a {}, a type of pet.", 4, 4), ("one {name}", 1, 0)],
)
def test_class_name_anywhere_in_the_template(tiny, tiny_name, template, before, after):
    network, tokenizer = create_clip(tiny_name)
    tokens = tokenizer([template.replace("name", "").format(name) for name in NAMES])
    ends = (tokens.argmax(1) - int(template.endswith("."))).tolist()
    places = [[*range(1, 1 + before), *range(end - after, end)] for end in ends]
    encode = lambda: network.encode_text(tokens)  # noqa: E731
    check_text(tiny, network.token_embedding, encode, template, places)


def test_random_prompt_is_seeded(tiny):
    first, again, other = (PromptedModel(tiny, CLASSES, random_seed=s).prompt for s in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert float(first.std()) == pytest.approx(0.02, rel=0.2)


@pytest.mark.parametrize("layer", [1, 2])
def test_injection_equals_a_hook_and_a_scalar_is_inert_on_clip(tiny, tiny_name, layer):
    network, tokenizer = create_clip(tiny_name)
    towers, offset = PromptedModel(tiny, CLASSES), torch.linspace(-1, 1, 128).view(4, 32).sin()
    (part,), _ = towers.text_parts(layer)
    padded = torch.nn.functional.pad(offset, (0, 0, 1, 72))
    network.transformer.resblocks[layer - 1].register_forward_hook(lambda _, __, x: x + padded)
    theirs = network.encode_text(tokenizer([MANUAL.format(name) for name in NAMES]), normalize=True)
    torch.testing.assert_close(part(towers.prompt, offset), theirs, atol=2e-6, rtol=0)
    scalars = offset[:, :1].expand(4, 32)
    torch.testing.assert_close(part(towers.prompt, scalars), part(towers.prompt), atol=2e-6, rtol=0)
    assert (theirs - part(towers.prompt)).abs().max() > 1e-3


@pytest.mark.parametrize(
    "change",
    [
        {"text_cfg": {"no_causal_mask": True}},
        {"text_cfg": {"pool_type": "last"}},
        {"text_cfg": {"qk_norm": True}},
        {"vision_cfg": {"pool_type": "avg"}},
        {"vision_cfg": {"timm_model_name": "test_convnext"}},
    ],
    ids=str,
)
def test_other_architectures_take_the_general_path(tmp_path, views, change):
    name = write_tiny_clip(tmp_path, **change)
    model, (network, tokenizer) = uctpt.load_model(name, "cpu"), create_clip(name)
    tokens = tokenizer([MANUAL.format(name) for name in NAMES])
    check_text(model, network.token_embedding, lambda: network.encode_text(tokens))
    theirs = network.encode_image(views, normalize=True)
    torch.testing.assert_close(model.encode_views([views])[0], theirs, atol=1e-5, rtol=0)
    check_mixed(model, views)


def test_an_input_that_is_not_square_is_refused(tmp_path):
    with pytest.raises(uctpt.InputError, match=r"not supported.*not square"):
        uctpt.load_model(write_tiny_clip(tmp_path, {"image_size": (32, 64)}), "cpu")


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
@pytest.mark.parametrize("resize_mode", ["shortest", "squash", "longest"])
def test_the_plain_view_is_open_clips(tmp_path, resize_mode, interpolation):
    name, file = write_tiny_clip(tmp_path), tmp_path / "open_clip_config.json"
    own = {"resize_mode": resize_mode, "interpolation": interpolation, "mean": [0.1, 0.2, 0.3]}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"preprocess_cfg": own}))
    model, transform = (
        uctpt.load_model(name, "cpu"),
        open_clip.create_model_from_pretrained(name)[1],
    )
    for image in (picture(0, (75, 41)), picture(1, (37, 90))):
        ours = make_views(image, view_settings(model, 1))[0]
        torch.testing.assert_close(ours, transform(image), atol=1e-5, rtol=0)


WRAPPINGS = {
    "compiled": lambda state: {f"_orig_mod.{key}": value for key, value in state.items()},
    "lightning": lambda state: {"state_dict": {f"model.{k}": v for k, v in state.items()}},
    "training": lambda state: {"model_state_dict": state, "epoch": 3},
    "openai": lambda state: state | dict.fromkeys(OPENAI_EXTRAS, torch.tensor(77)),
}


@pytest.fixture
def tiny_architecture(tiny_name, tmp_path):
    folder = Path(tiny_name.removeprefix("local-dir:"))
    config = json.loads((folder / "open_clip_config.json").read_text())["model_cfg"]
    (tmp_path / "tiny-clip.json").write_text(json.dumps(config))
    open_clip.add_model_config(tmp_path / "tiny-clip.json")
    return create_clip(tiny_name)[0].state_dict()


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_weights_load_as_training_scripts_save_them(tiny, tiny_architecture, tmp_path, wrapping):
    torch.save(WRAPPINGS[wrapping](dict(tiny_architecture)), tmp_path / "weights.pt")
    model = uctpt.load_model(f"tiny-clip:{tmp_path}/weights.pt", "cpu")
    assert model.fingerprint == tiny.fingerprint


def test_weights_that_do_not_fit_name_their_keys(tiny_architecture, tmp_path):
    state = {key.replace("ln_final", "last_norm"): v for key, v in tiny_architecture.items()}
    torch.save(state, tmp_path / "weights.pt")
    with pytest.raises(uctpt.InputError, match=r"Missing.*ln_final.weight.*Unexpected.*last_norm"):
        uctpt.load_model(f"tiny-clip:{tmp_path}/weights.pt", "cpu")


def test_remoteclip_with_quick_gelu_reads_the_same_file(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repository, file: file)
    assert _resolve("remoteclip-quickgelu") == ("ViT-B-32-quickgelu", "RemoteCLIP-ViT-B-32.pt")


def test_a_folder_without_weights_is_not_silently_random(tmp_path):
    name = write_tiny_clip(tmp_path)
    (tmp_path / "open_clip_model.safetensors").unlink()
    with pytest.raises(uctpt.InputError, match="Could not download or load"):
        uctpt.load_model(name, "cpu")


def test_names():
    assert _resolve("ViT-B-16") == ("ViT-B-16-quickgelu", "openai")
    assert _resolve("RN50:openai") == ("RN50-quickgelu", "openai")
    assert _resolve("ViT-B-16:laion2b_s34b_b88k") == ("ViT-B-16", "laion2b_s34b_b88k")
    for name, message in [
        ("vit-b/16", "mean 'ViT-B-16'"),
        ("RN50:nope.pt", "neither a file"),
        ("openai/clip-vit-base-patch16", "hf:openai/clip-vit-base-patch16"),
    ]:
        with pytest.raises(uctpt.InputError, match=message):
            _resolve(name)
