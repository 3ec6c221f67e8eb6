"""CoOp, CoCoOp and MaPLe files, written as their trainers write them, against plain passes."""

import os
import sys
import types

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear, normalize

import uctpt_core as uctpt
from tiny import picture
from uctpt_book.rehearsal import trainer_state
from uctpt_core.engine.point import Sample, shared_start
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.engine.sensitivity import exact_sensitivity
from uctpt_core.models.loading import create_clip

CLASSES = ["cat", "great dane", "owl"]


@pytest.fixture(scope="module")
def real():
    return uctpt.load_model("ViT-B-16:random", "cpu"), *create_clip("ViT-B-16:random")


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Save as Dassl does: its warm-up scheduler holds a scheduler, which holds the optimiser."""

    def save(state, **how):
        module = types.ModuleType("dassl.optim.lr_scheduler")
        warmup = type("ConstantWarmupScheduler", (), {"__module__": module.__name__})
        module.ConstantWarmupScheduler = warmup
        weight = torch.nn.Parameter(torch.ones(2))
        optimiser, weight.grad = torch.optim.SGD([weight], 0.1, momentum=0.9), torch.ones(2)
        optimiser.step()
        scheduler = {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 50)}
        saved = {"state_dict": state, "epoch": 50, "optimizer": optimiser.state_dict()}
        with monkeypatch.context() as patch:
            for name in ("dassl", "dassl.optim", module.__name__):
                patch.setitem(sys.modules, name, module)
            saved["scheduler"] = scheduler | {"warmup": warmup()}
            torch.save(saved, tmp_path / "model.pth.tar-50", **how)
        return tmp_path / "model.pth.tar-50"

    return save


def plain_text(network, tokens, prompt, deep=()):
    def put(x, vectors):
        return torch.cat([x[:, :1], vectors.expand(len(x), -1, -1), x[:, 1 + len(vectors) :]], 1)

    x = put(network.token_embedding(tokens), prompt) + network.positional_embedding
    for index, block in enumerate(network.transformer.resblocks):
        x = block(
            put(x, deep[index - 1]) if 0 < index <= len(deep) else x, attn_mask=network.attn_mask
        )
    ends = network.ln_final(x)[range(len(x)), tokens.argmax(1)]
    return normalize(ends @ network.text_projection)


def plain_maple(network, tokenizer, state, views, prompt):
    state = {key.removeprefix("prompt_learner."): value.float() for key, value in state.items()}
    deep, vit = [state[f"compound_prompts_text.{i}"] for i in range(2)], network.visual

    def project(name, x):
        return linear(x, state[f"{name}.weight"], state[f"{name}.bias"]).expand(len(views), -1, -1)

    x = torch.cat(
        [vit.class_embedding.expand(len(views), 1, -1), vit.conv1(views).flatten(2).mT], 1
    )
    x = vit.ln_pre(torch.cat([x + vit.positional_embedding, project("proj", prompt)], 1))
    for index, block in enumerate(vit.transformer.resblocks):
        if index in (1, 2):
            own = project(f"compound_prompt_projections.{index - 1}", deep[index - 1])
            x = torch.cat([x[:, :-2], own], 1)
        x = block(x)
    tokens = tokenizer([f"a photo of a {name}." for name in CLASSES])
    text = plain_text(network, tokens, prompt, deep)
    return network.logit_scale.exp() * normalize(vit.ln_post(x[:, 0]) @ vit.proj) @ text.T


@pytest.mark.parametrize(
    ("trainer", "size"), [("CoOp", 4), ("CoOp", 16), ("CoCoOp", 4), ("MaPLe", 2)]
)
def test_a_tpt_step_from_each_trainer_on_vit_b_16(real, save, trainer, size):
    model, network, tokenizer = real
    state = trainer_state(trainer, 512, 512, 768, size)
    views = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    start = state.get("ctx", state.get("prompt_learner.ctx")).float()
    if trainer == "MaPLe":

        def logits(prompt):
            return plain_maple(network, tokenizer, state, views, prompt)
    else:
        image = network.encode_image(views, normalize=True)
        tokens = tokenizer(["X " * size + f"{name}." for name in CLASSES])
        if trainer == "CoCoOp":
            w1, b1, w2, b2 = (value.float() for key, value in state.items() if "meta_net" in key)
            start = start + w2 @ (w1 @ image[0] + b1).relu() + b2

        def logits(prompt):
            return model.scale * image @ plain_text(network, tokens, prompt).T

    classify = uctpt.Classifier(model, CLASSES, "tpt", checkpoint=save(state), select=1)
    result, before = classify.predict_views(views), logits(start.requires_grad_())
    (gradient,) = torch.autograd.grad(torch.special.entr(before.softmax(1).mean(0)).sum(), start)
    torch.testing.assert_close(result.outcome.view_logits_before, before, atol=1e-4, rtol=0)
    assert (result.steps[0].gradient - gradient).norm() < 1e-3 * gradient.norm()
    torch.testing.assert_close(result.logits, logits(result.prompt)[0], atol=1e-4, rtol=0)


def test_maples_jacobian_includes_the_image_tower(tiny, tiny_name, save, views):
    state, views = trainer_state("MaPLe", 32, 32, 64, 2), views[:3]
    towers, clip = PromptedModel(tiny, CLASSES, checkpoint=save(state)), create_clip(tiny_name)
    with sdpa_kernel(SDPBackend.MATH):
        jacobian = torch.autograd.functional.jacobian(
            lambda prompt: plain_maple(*clip, state, views, prompt), towers.prompt
        ).flatten(2)
    point, direction = shared_start(towers, Sample("", None, [], views)), torch.ones(2, 32).triu()
    close = {"atol": 1e-2, "rtol": 1e-3}
    torch.testing.assert_close(
        exact_sensitivity(point, "logits"), jacobian.square().sum(2), **close
    )
    torch.testing.assert_close(
        point.logit_tangent(direction), jacobian @ direction.flatten(), **close
    )


@pytest.mark.parametrize("trainer", ["CoOp", "CoCoOp", "MaPLe"])
def test_every_method_starts_from_every_trainer(tiny, save, trainer):
    file = save(trainer_state(trainer, 32, 32, 64, 2), _use_new_zipfile_serialization=False)
    settings = {m: uctpt.settings_for(tiny, m, views=4, checkpoint=file) for m in uctpt.METHODS}
    settings["vector"] = uctpt.settings_for(
        tiny, "uc-tpt", views=4, checkpoint=file, injection="vector"
    )
    results = uctpt.Panel(tiny, CLASSES, settings)(picture(0))
    manual = uctpt.Classifier(tiny, CLASSES, "zero-shot")(picture(0))
    assert not torch.allclose(results["zero-shot"].logits, manual.logits)
    for name in uctpt.METHODS:
        # A vector injection moves the logits before any step is taken.
        start = "vector" if settings[name].injection == "vector" else "zero-shot"
        torch.testing.assert_close(results[name].logits_before, results[start].logits_before)
    torch.testing.assert_close(results["zero-shot"].logits_before, results["zero-shot"].logits)


@pytest.mark.parametrize("call", [os.mkdir, open])
def test_loading_runs_no_code(tiny, save, tmp_path, call):
    class Trap:
        def __reduce__(self):
            return call, (str(tmp_path / "ran"), "w" if call is open else 0o777)

    with pytest.raises(uctpt.InputError, match="Refusing"):
        uctpt.Classifier(tiny, CLASSES, checkpoint=save({"ctx": torch.zeros(4, 32), "x": Trap()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"ctx": torch.zeros(3, 4, 32)}, "class-specific"),
        ({"ctx": torch.zeros(4, 512)}, "does not fit"),
        ({"weight": torch.zeros(4)}, "not a CoOp"),
        ({"ctx": torch.zeros(4, 32), "image_encoder.VPT": torch.zeros(1)}, "deep prompts"),
    ],
)
def test_other_files_are_refused(tiny, save, state, message):
    with pytest.raises(uctpt.InputError, match=message):
        uctpt.Classifier(tiny, CLASSES, checkpoint=save(state))
