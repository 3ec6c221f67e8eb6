"""A user's own objective, prediction, gate and regulariser."""

import json
from functools import partial

import pytest
import torch

import uctpt_core as uctpt
from tiny import CLASSES
from uctpt_core.cli import main
from uctpt_core.method import predictions, regularisers
from uctpt_core.models.prompts import manual_features


def predict(model, views, method="tpt", **options):
    return uctpt.Classifier(model, CLASSES, method, **options).predict_views(views)


def test_own_functions_can_be_r_tpt_and_sals(tiny, views):
    def mean_entropy(state):
        return torch.special.entr(state.logits[state.chosen].softmax(1)).sum(1).mean()

    own = predict(
        tiny,
        views,
        objective=mean_entropy,
        prediction=lambda s: predictions.ensemble(s.logits, s.image),
    )
    torch.testing.assert_close(own.logits, predict(tiny, views, "r-tpt").logits, atol=1e-3, rtol=0)
    own = predict(tiny, views, prediction=lambda s: predictions.rescale(s.logits[0], s.before[0]))
    assert torch.equal(own.logits, predict(tiny, views, "tpt-sals").logits)


def test_what_the_state_holds(tiny, views):
    seen = []

    def objective(state):
        seen.append(state)
        return state.logits[0, 0]

    def prediction(state):
        seen.append(state)
        return state.logits.mean(0)

    options = {"steps": 2, "select": 0.25, "template": "one {}."}
    result = predict(tiny, views, "uc-tpt", objective=objective, prediction=prediction, **options)
    first, second, last = seen
    torch.testing.assert_close(first.logits, first.before)
    assert not torch.allclose(second.logits, second.before, atol=1e-3)
    for state in seen:
        torch.testing.assert_close(state.logits, state.scale * state.image @ state.text.T)
        torch.testing.assert_close(state.before, state.scale * state.image @ state.text_before.T)
        assert torch.equal(state.before, result.view_logits_before)
        assert torch.equal(state.manual, manual_features(tiny.text, CLASSES))
        assert (
            state.chosen.tolist()
            == torch.special.entr(state.before.softmax(1)).sum(1).argsort()[:4].tolist()
        )
    assert torch.equal(first.gate, result.steps[0].weights.gate)
    assert torch.equal(last.logits, result.view_logits)
    assert torch.equal(result.image_features, tiny.encode_views([views])[0])
    assert torch.equal(result.logits, result.view_logits.mean(0))


def test_a_function_cannot_harm_the_methods_beside_it(tiny, views):
    def vandal(state):
        for name in (
            "logits",
            "text",
            "before",
            "text_before",
            "image",
            "manual",
            "gate",
            "chosen",
        ):
            getattr(state, name).zero_()
        return state.logits[0]

    settings = {"vandal": uctpt.settings_for(tiny, "uc-tpt", prediction=vandal)}
    settings |= {name: uctpt.settings_for(tiny, name) for name in ("uc-tpt", "r-tpt")}
    panel = uctpt.Panel(tiny, CLASSES, settings)
    for _ in range(2):
        results = panel.predict_views(views)
        for name in ("uc-tpt", "r-tpt"):
            assert torch.equal(results[name].logits, predict(tiny, views, name).logits)
    with pytest.raises(uctpt.InputError, match="cannot assign"):
        predict(tiny, views, prediction=lambda state: setattr(state, "scale", 1))


class Topology(torch.nn.Module):
    def forward(self, v, v0, y):
        return regularisers.topology(v, v0, y)


@pytest.mark.parametrize(
    "function",
    [
        lambda v, v0, y: regularisers.topology(v, v0, y),
        lambda text, manual=None, labels=None: regularisers.topology(text, manual, labels),
        Topology(),
    ],
)
def test_a_regulariser_may_call_its_arguments_anything(tiny, views, function):
    own = predict(tiny, views, "uc-tpt", regularisers=function, reg_weight=80)
    torch.testing.assert_close(
        own.steps[0].gradient, predict(tiny, views, "uc-tpt").steps[0].gradient
    )


def test_a_regulariser_keeps_its_own_defaults(tiny, views):
    own = predict(
        tiny, views, regularisers=lambda text, a=9, b=2: a * b * regularisers.orthogonality(text)
    )
    torch.testing.assert_close(own.logits, predict(tiny, views, "o-tpt").logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("option", "function", "problem"),
    [
        ("objective", lambda logits, gate: 0, r"takes \(logits, gate\)"),
        ("objective", lambda logits: logits.softmax(1), "failed"),
        ("objective", lambda state: state.logits.sum(1), r"shape \[16\]"),
        ("objective", lambda state: state.logits.sum().item(), "returned float"),
        ("objective", lambda state: state.before.sum(), "no gradient"),
        ("objective", lambda state: state.image.sum(), "no gradient"),
        ("prediction", lambda state: state.logits, r"shape \[16, 6\]"),
        ("objective", lambda state: (state.logits @ state.logits).sum(), "failed"),
        ("prediction", lambda state: state.logits[0].softmax(0), "returned probabilities"),
        ("prediction", lambda state: None, "returned NoneType"),
        ("gate", lambda u, k0, u0: u, "takes"),
        ("regularisers", lambda text, manual: text, "takes"),
    ],
)
def test_the_wrong_form_is_refused_with_the_right_one(tiny, views, option, function, problem):
    with pytest.raises(uctpt.InputError, match=rf"{problem}.*must have the form f\("):
        predict(tiny, views, "uc-tpt", **{option: function})


SOURCE = """
from pathlib import Path
Path(__file__).with_name("ran").touch()

def renyi(state):
    return -state.logits[state.chosen].softmax(1).square().sum(1).log().mean()
"""


def test_the_command_line_runs_a_file_but_a_stored_run_never_does(
    tiny_name, animals, tmp_path, capsys
):
    (tmp_path / "my.py").write_text(SOURCE)
    flags = [
        "run",
        str(animals),
        "--model",
        tiny_name,
        "--methods",
        "tpt",
        "--views",
        "4",
        "--limit",
        "2",
    ]
    flags += ["--out", str(tmp_path / "run"), "--sweep"]
    assert main([*flags, f"objective=marginal,{tmp_path}/my.py:renyi"]) == 0
    assert uctpt.load_run(tmp_path / "run").methods == [
        "tpt objective=marginal",
        "tpt objective=renyi",
    ]
    assert main([*flags, f"objective={tmp_path}/my.py:renji"]) == 2
    assert "Did you mean 'renyi'" in capsys.readouterr().err

    (tmp_path / "ran").unlink()
    (tmp_path / "other.py").write_text(SOURCE)
    assert main(["verify", str(tmp_path / "run")]) == 0
    file = tmp_path / "run/run.json"
    manifest = json.loads(file.read_text())
    manifest["methods"]["tpt objective=renyi"]["settings"]["objective"] = (
        f"{tmp_path}/other.py:renyi"
    )
    file.write_text(json.dumps(manifest))
    assert main(["verify", str(tmp_path / "run")]) == main(["report", str(tmp_path / "run")]) == 2
    assert not (tmp_path / "ran").exists()


ANCHORED = """
def anchored(state, alpha=1.0):
    distance = (state.logits - state.before.roll(1, 1)).square().mean()
    return state.logits.var(1).mean() + alpha * distance
"""


def test_your_method_has_your_name_beside_its_rivals(tiny, tiny_name, animals, tmp_path, capsys):
    (tmp_path / "my.py").write_text(ANCHORED)
    flags = f"run {animals} --model {tiny_name} --views 4 --limit 3 --out {tmp_path}/run"
    flags += " --methods zero-shot,tpt,our-way=tpt"
    flags += f" --set our-way.objective={tmp_path}/my.py:anchored --sweep our-way.objective."
    assert main(f"{flags}alpha=0.5,2".split()) == 0
    run = uctpt.load_run(tmp_path / "run")
    assert run.methods == ["zero-shot", "tpt", "our-way alpha=0.5", "our-way alpha=2"]
    assert main(f"{flags}alfa=1".split()) == 2 and "alfa" in capsys.readouterr().err
    chosen = ["--latex", "--raw-names", "--methods", r"our-way alpha=2=$\alpha$,tpt"]
    assert main(["report", str(run.folder), *chosen]) == 0
    assert "\\midrule\n$\\alpha$ & Accuracy" in capsys.readouterr().out

    exec(ANCHORED, defined := {})
    ours = {"method": "tpt", "objective": partial(defined["anchored"], alpha=9)}
    options = {"views": 4, "limit": 3, "progress": False}
    sweep = {"our-way.objective.alpha": [0.5, 2]}
    python = uctpt.run(tiny, animals, tmp_path / "b", {"our-way": ours}, sweep=sweep, **options)
    assert python.records().logits.map(tuple).equals(run.records().logits.map(tuple)[:6])
    for method, alpha in zip(python.methods, (0.5, 2), strict=True):
        row = python.records(method).iloc[0]
        own = partial(defined["anchored"], alpha=alpha)
        expected = uctpt.Classifier(tiny, run.classes, "tpt", views=4, objective=own)
        assert row.gradient_norm == expected(animals / row.path).steps[0].gradient.norm()
    assert run.manifest["methods"]["tpt"]["settings"]["objective"] == "marginal"
