"""The loop, against the plain baseline and against what each option promises."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

import uctpt_core as uctpt
from tiny import CLASSES, draws, picture
from uctpt_book.bench.baseline import Baseline
from uctpt_book.bench.workload import SIX
from uctpt_core.data.views import make_views
from uctpt_core.engine.linearised import Linearised
from uctpt_core.engine.point import Sample, shared_start
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.engine.sensitivity import exact_sensitivity, hutchinson_sensitivity
from uctpt_core.features import view_settings
from uctpt_core.method import objectives, regularisers
from uctpt_core.models.loading import create_clip
from uctpt_core.models.prompts import manual_features


@pytest.fixture(scope="module")
def baseline(tiny_name):
    return Baseline(*create_clip(tiny_name), CLASSES)


def predict(model, views, method="uc-tpt", **options):
    return uctpt.Classifier(model, CLASSES, method, **options).predict_views(views)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("method", SIX)
def test_equals_the_plain_baseline(tiny, baseline, method, seed):
    image = picture(seed)
    logits, prompt = baseline(make_views(image, view_settings(tiny)), method, *draws(image, 64))
    result = uctpt.Classifier(tiny, CLASSES, method)(image)
    torch.testing.assert_close(result.logits, logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(result.prompt, prompt, atol=1e-5, rtol=0)


def test_gate_loss_and_gradient_equal_the_plain_baseline(tiny, baseline):
    """A sign step would hide a missing uncertainty or a wrong scale; these do not."""
    image = picture(3)
    features = baseline.image(make_views(image, view_settings(tiny)))
    prompt = baseline.words[0, 1:5].clone().requires_grad_()
    gate = baseline.gate(features, prompt.detach(), *draws(image, 64))
    loss = baseline.uc_tpt_loss(features, baseline.text(prompt), gate)
    step = uctpt.Classifier(tiny, CLASSES)(image).steps[0]
    assert step.losses["topology"] != 0
    torch.testing.assert_close(step.weights.gate, gate, atol=1e-4, rtol=0)
    torch.testing.assert_close(sum(step.losses.values()), loss, atol=0, rtol=1e-4)
    torch.testing.assert_close(
        step.gradient, *torch.autograd.grad(loss, prompt), atol=1e-3, rtol=1e-3
    )


def test_each_uncertainty_equals_its_definition_and_enters_the_sum(tiny, baseline):
    image = picture(3)
    z = baseline.image(make_views(image, view_settings(tiny, 8)))
    prompt, noise = baseline.words[0, 1:5], draws(image, 8)[0]
    text = baseline.text(prompt)
    jacobian = torch.autograd.functional.jacobian(
        lambda prompt: (tiny.scale * z @ baseline.text(prompt).T).softmax(-1), prompt
    )
    noisy = torch.cosine_similarity((z + 0.01 * noise)[:, :, None], text, dim=-1)
    expected = {
        "align": 1 - (z @ text.T).amax(1),
        "variance": (tiny.scale * noisy).softmax(-1).var(0, correction=0).sum(1),
        "jacobian": ((1 - z @ text.T) * jacobian.flatten(2).norm(dim=2)).sum(1),
    }
    weights = uctpt.Classifier(tiny, CLASSES, views=8, jacobian="exact")(image).steps[0].weights
    torch.testing.assert_close(weights.terms, expected, atol=1e-7, rtol=1e-3)
    torch.testing.assert_close(weights.fused, sum(weights.terms.values()), atol=0, rtol=1e-6)
    literal = uctpt.Classifier(tiny, CLASSES, "uc-tpt-literal", views=8)(image).steps[0].weights
    printed = noisy.softmax(-1).var(0, correction=0).sum(1)
    torch.testing.assert_close(literal.terms["variance"], printed, atol=0, rtol=1e-2)


@pytest.mark.parametrize("of", ["probabilities", "logits"])
def test_hutchinson_converges_to_the_squared_norm(tiny, views, of):
    point = shared_start(PromptedModel(tiny, CLASSES), Sample("", *tiny.encode_views([views])))
    exact = exact_sensitivity(point, of)
    error = (hutchinson_sensitivity(point, 400, of, "test") / exact - 1).abs()
    assert error.mean() < 2 * (2 / 400) ** 0.5  # twice the estimator's standard error


def test_both_exact_jacobians_share_one_backward_pass_for_each_view(tiny, views):
    point = shared_start(PromptedModel(tiny, CLASSES), Sample("", *tiny.encode_views([views])))
    with mock.patch.object(Linearised, "pull", autospec=True, side_effect=Linearised.pull) as pull:
        exact_sensitivity(point, "logits")
        exact_sensitivity(point, "probabilities")
    assert pull.call_count == len(views)


def test_more_steps_equal_plain_adamw_on_the_first_steps_views(tiny, baseline, views):
    prompt, image = baseline.words[0, 1:5].clone().requires_grad_(), baseline.image(views)
    optimiser, chosen = torch.optim.AdamW([prompt], lr=5e-3), None
    for _ in range(3):
        p = (tiny.scale * image @ baseline.text(prompt).T).softmax(-1)
        chosen = torch.special.entr(p).sum(1).argsort()[:4] if chosen is None else chosen
        optimiser.zero_grad()
        torch.special.entr(p[chosen].mean(0)).sum().backward()
        optimiser.step()
    result = predict(tiny, views, "tpt", steps=3, select=0.25)
    torch.testing.assert_close(result.prompt, prompt.detach(), atol=1e-5, rtol=0)


def test_more_steps_of_uc_tpt_renew_the_gate_and_labels_but_not_the_pairs_weights(tiny, baseline):
    image = picture(3)
    z = baseline.image(make_views(image, view_settings(tiny)))
    prompt = baseline.words[0, 1:5].clone().requires_grad_()
    manual, optimiser = baseline.text(prompt).detach(), torch.optim.AdamW([prompt], lr=5e-3)
    first, second = torch.triu_indices(64, 64, offset=1)
    for step in range(3):
        gate = baseline.gate(z, prompt.detach(), *draws(image, 64, step=step))
        text = baseline.text(prompt)
        p = (tiny.scale * z @ text.T).softmax(-1)
        residual = -(p * (p + 0.1).log()).sum(1) - np.log(len(text)) * (1 - p.amax(1))
        a, b = p.argmax(1)[first], p.argmax(1)[second]
        topology = ((1 - (manual @ manual.T)[a, b]) * (text @ text.T)[a, b]).mean()
        optimiser.zero_grad()
        ((gate * residual**2).mean() + 80 * topology).backward()
        optimiser.step()
    result = uctpt.Classifier(tiny, CLASSES, steps=3)(image)
    assert result.steps[-1].losses["topology"] != 0
    torch.testing.assert_close(result.prompt, prompt.detach(), atol=1e-5, rtol=0)


def mean_cosine(text):
    return (text @ text.T).mean()


@pytest.mark.parametrize(
    ("regulariser", "quantity", "direction"),
    [
        ("dispersion", lambda text: (text - text.mean(0)).norm(dim=1).mean(), +1),
        ("orthogonality", lambda text: (text @ text.T).norm(dim=1).mean(), -1),
        ("angular", regularisers.nearest_angle, +1),
        ("angular-released", regularisers.nearest_angle, -1),
        ("topology", None, -1),
        (mean_cosine, mean_cosine, -1),
    ],
)
def test_one_step_moves_each_regulariser_its_way(tiny, views, regulariser, quantity, direction):
    before = manual_features(tiny.text, CLASSES)
    result = predict(tiny, views, "regulariser-only", regularisers=regulariser, lr=1e-4)
    labels = result.outcome.view_logits_before.argmax(1)

    def weighted_similarity(text):
        weights = 1 - before[labels] @ before[labels].T
        return (weights * (text[labels] @ text[labels].T)).sum()

    quantity = quantity or weighted_similarity
    assert direction * (quantity(result.outcome.text) - quantity(before)) > 0


@pytest.mark.parametrize("objective", ["marginal", "entropy", "target"])
def test_one_step_lowers_each_objective(tiny, views, objective):
    result = predict(tiny, views, "tpt", objective=objective, select=1, lr=1e-4)
    after = tiny.scale * tiny.encode_views([views])[0] @ result.outcome.text.T

    def quantity(logits):
        if objective == "marginal":
            return torch.special.entr(logits.softmax(1).mean(0)).sum()
        target = objectives.entropy_target(logits)
        entropy = objectives.entropy(logits, 0.1)
        return (entropy if objective == "entropy" else (entropy - target) ** 2).mean()

    assert quantity(after) < quantity(result.outcome.view_logits_before)


VECTOR = {"injection": "vector"}
CHANGES = {
    "nu": [0],
    "detach_target": [True],
    "select": [0.5],
    "objective": ["entropy", "marginal"],
    "gate": ["tanh", "inverse-square", "exponential", "none"],
    "fusion": ["weighted", "rank", "per-component"],
    "uncertainties": ["align,variance"],
    "k0": [1],
    "u0": [0.5],
    "normalisation": ["z-score"],
    "probes": [3],
    "jacobian": ["exact"],
    "jacobian_of": ["logits"],
    "jacobian_classes": [1],
    "jacobian_mass": [0.5],
    "random_prompt": [True],
    "template": ["the {} in a photo."],
    "injection": ["vector"],
}
OF_THE_VARIANCE = {
    "uncertainties": ["align"],
    "sigma": [0.1],
    "noise_samples": [2],
    "scale_noisy_logits": [False],
}
OF_THE_REGULARISER = {
    "objective": ["none"],
    "pairs": ["active", "all"],
    "pair_reduction": ["sum"],
    "natural_shift": [True],
    "reg_weight": [1],
    "regularisers": ["topology,angular"],
}


@pytest.mark.parametrize(
    ("start", "option", "value"),
    [
        (start, option, value)
        # The regulariser's gradient would drown what the other options do, as the
        # Jacobian would drown the variance.
        for start, changes in [
            ({"reg_weight": 0}, CHANGES),
            ({"reg_weight": 0, "uncertainties": "align,variance"}, OF_THE_VARIANCE),
            ({}, OF_THE_REGULARISER),
        ]
        for option, values in changes.items()
        for value in values
    ],
    ids=str,
)
def test_each_option_reaches_the_gradient(tiny, views, start, option, value):
    usual = predict(tiny, views, **start).steps[0].gradient
    changed = predict(tiny, views, **(start | {option: value})).steps[0].gradient
    assert changed.isfinite().all()
    assert (changed - usual).norm() > 1e-4 * usual.norm(), "rounding moves it by about 1e-6"


@pytest.mark.parametrize("change", [{"image_layer": 2}, {"text_layer": 2}, {"tune_mapper": True}])
def test_each_conditioning_option_reaches_the_logits(tiny, views, change):
    usual, changed = (predict(tiny, views, **VECTOR, **o).logits for o in ({}, change))
    assert (usual - changed).abs().max() > 1e-3


def test_tuning_the_mapper_leaves_nothing_for_the_next_image(tiny, views):
    classify = uctpt.Classifier(tiny, CLASSES, tune_mapper=True, **VECTOR)
    assert torch.equal(classify.predict_views(views).logits, classify.predict_views(views).logits)


def test_own_functions_equal_the_built_in_ones(tiny, views):
    def own_topology(text, manual, labels):
        return regularisers.topology(text, manual, labels)

    def own_gate(u):
        return 1 / (1 + torch.exp(10 * (u - 0.01)))

    own = predict(tiny, views, regularisers=[own_topology], reg_weight=80, gate=own_gate)
    torch.testing.assert_close(own.steps[0].gradient, predict(tiny, views).steps[0].gradient)
    assert list(own.steps[0].losses) == ["objective", "own_topology"]
    with pytest.raises(uctpt.InputError, match="one differentiable number"):
        predict(tiny, views, regularisers=lambda text: text)
    with pytest.raises(uctpt.InputError, match="one for each view"):
        predict(tiny, views, gate=lambda u: 1)


def test_a_result_depends_on_the_seed_and_the_image_alone(tiny):
    settings = {name: uctpt.settings_for(tiny, name, views=20) for name in uctpt.METHODS}
    del settings["tda"]  # It remembers.
    settings["few"] = uctpt.settings_for(tiny, "uc-tpt", views=9)
    settings["conditioned"] = uctpt.settings_for(tiny, "uc-tpt", views=9, **VECTOR)
    settings["weak"] = uctpt.settings_for(tiny, "o-tpt", views=20, reg_weight=1)
    panel = uctpt.Panel(tiny, CLASSES, settings)
    panel(picture(1))
    torch.manual_seed(5)
    for name, together in panel(picture(2)).items():
        alone = uctpt.Panel(tiny, CLASSES, {name: settings[name]})(np.array(picture(2)))[name]
        assert torch.equal(together.logits, alone.logits), name
    other = uctpt.Classifier(tiny, CLASSES, views=20, seed=1)(picture(2))
    gaps = other.view_logits_before - panel(picture(2))["uc-tpt"].view_logits_before
    assert gaps[0].abs().max() < 1e-4 and gaps[1:].abs().max() > 0.1


def test_controls(tiny, views):
    zero_shot, tpt, sals = (predict(tiny, views, m) for m in ("zero-shot", "tpt", "tpt-sals"))
    torch.testing.assert_close(sals.logits.aminmax(), zero_shot.logits.aminmax())
    assert sals.logits.argsort().tolist() == tpt.logits.argsort().tolist()
    assert tpt.confidence_before == pytest.approx(zero_shot.confidence)
    assert torch.equal(predict(tiny, views, steps=0).logits, zero_shot.logits)
    first, second = (predict(tiny, v, "regulariser-only").prompt for v in (views, -views))
    assert torch.equal(first, second)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("method", uctpt.METHODS)
def test_one_view_or_identical_views_give_no_nan(tiny, views, method, count):
    result = predict(tiny, views[:1].expand(count, -1, -1, -1), method, sigma=0)
    assert result.probabilities.sum() == pytest.approx(1)
    assert result.prompt.isfinite().all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_works_inside_the_callers_no_grad(tiny_name, tiny, views, mode):
    with mode():
        inside = predict(uctpt.load_model(tiny_name, "cpu"), views.clone())
    assert torch.equal(inside.logits, predict(tiny, views).logits)


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (["cat"], {}, "At least two"),
        ("cat,dog", {}, "not one string"),
        (["cat", " _ "], {}, "number 2 is empty"),
        (["cat", "dog " * 80], {}, "too long"),
        (map(str, range(100_001)), {}, "limit of 100,000"),
        (CLASSES, {"method": "uctpt"}, "Did you mean 'uc-tpt'"),
        (CLASSES, {"stpes": 2}, "Did you mean 'steps'"),
        (CLASSES, {"gate": "sigmod"}, "Did you mean 'sigmoid'"),
        (CLASSES, {"regularisers": "topolgy"}, "Did you mean 'topology'"),
        (CLASSES, {"views": 5000}, "4096"),
        (CLASSES, {"lr": "nan"}, "finite"),
        (CLASSES, {"lr": 1e39}, "less than"),
        (CLASSES, {"reg_weight": [1, 2]}, "one for each"),
        (CLASSES, {"template": "a photo"}, "exactly once"),
        (CLASSES, {"template": "{}."}, "no words"),
        (CLASSES, {"image_layer": 3}, "at most 2"),
    ],
)
def test_bad_input_names_its_cause(tiny, classes, options, message):
    with pytest.raises(uctpt.InputError, match=message):
        uctpt.Classifier(tiny, classes, **options)


def test_duplicate_names_warn_and_still_work(tiny, views):
    with pytest.warns(UserWarning, match="Duplicate.*sea lion"):
        classify = uctpt.Classifier(tiny, ["sea lion", "Sea_Lion", "cat"], "a-tpt")
    assert classify.predict_views(views).logits.isfinite().all()


def test_bad_views_are_refused(tiny, views):
    for bad, message in [(views[0], "must be \\[N, 3, 32, 32\\]"), (views * torch.nan, "finite")]:
        with pytest.raises(uctpt.InputError, match=message):
            predict(tiny, bad)


def test_an_own_regulariser_is_called_afresh_for_each_image(tiny, views):
    sign = [1]
    classify = uctpt.Classifier(
        tiny, CLASSES, "regulariser-only", regularisers=lambda text: sign[0] * mean_cosine(text)
    )
    first = classify.predict_views(views).steps[0].gradient
    sign[0] = -1
    torch.testing.assert_close(classify.predict_views(views).steps[0].gradient, -first)


def test_a_models_defaults_give_way_to_a_methods_own(tiny):
    model = replace(tiny, options={"injection": "vector", "select": 0.5})
    tpt, uc_tpt = (uctpt.settings_for(model, name) for name in ("tpt", "uc-tpt"))
    assert (tpt.injection, tpt.select, uc_tpt.injection, uc_tpt.select) == (
        "none",
        0.1,
        "vector",
        0.5,
    )


def test_settings_check_their_weights_however_they_are_made():
    with pytest.raises(uctpt.InputError, match="one for each"):
        uctpt.Settings(reg_weight=[1, 2])


FIXED = [
    {"method": "regulariser-only"},
    {"method": "regulariser-only", "regularisers": "topology,angular", "pairs": "all", "steps": 2},
    {"method": "uc-tpt", "objective": "none", "regularisers": "dispersion"},
]


@pytest.mark.parametrize("options", FIXED, ids=str)
def test_a_fixed_prompt_takes_one_view_and_no_text_pass_after_the_first_image(tiny, options):
    seen = []
    watched = replace(tiny, image=lambda views: seen.append(len(views)) or tiny.image(views))
    classify = uctpt.Classifier(watched, CLASSES, **options)
    classify(picture(0)).steps[0].gradient.zero_()  # A caller cannot harm what is kept.
    with mock.patch.object(type(tiny.text), "encode", side_effect=AssertionError):
        result = classify(picture(1))
    assert seen == [1, 1]
    # A user's prediction may read the crops, so this takes the step afresh, with all of them.
    slow = uctpt.Classifier(tiny, CLASSES, **options, prediction=lambda s: s.logits[0])(picture(1))
    assert len(slow.view_logits) == 64
    torch.testing.assert_close(result.logits, slow.logits)
    torch.testing.assert_close(result.steps[0].gradient, slow.steps[0].gradient)
    assert result.confidence_before == pytest.approx(slow.confidence_before)


def test_a_regulariser_that_reads_the_views_labels_gets_all_of_them(tiny):
    classify = uctpt.Classifier(tiny, CLASSES, "regulariser-only", regularisers="topology")
    assert not torch.equal(classify(picture(3)).prompt, classify(picture(1)).prompt)
