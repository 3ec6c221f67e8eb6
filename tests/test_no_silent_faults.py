"""Experiments that could give a wrong number with no warning, each with its right result."""

import json
import random
import shutil
from functools import partial
from unittest import mock

import datasets
import numpy as np
import pytest
import torch
from torchvision import transforms
from torchvision.datasets import ImageFolder

import uctpt_core as uctpt
from conftest import write_images
from tiny import CLASSES, picture
from uctpt_core.cli import main
from uctpt_core.data.classlists import read_class_list
from uctpt_core.evaluation.metrics import Scores, measure
from uctpt_core.evaluation.oracle import why_no_oracle
from uctpt_core.method.objectives import entropy
from uctpt_core.models.hardware import Hardware
from uctpt_core.report.text import report_text

NAMES = ["cat", "dog", "owl"]


@pytest.fixture
def go(tiny, animals, tmp_path):
    def go(out="run", methods=("zero-shot", "tpt"), dataset=animals, model=tiny, **options):
        options = {"views": 4, "progress": False} | options
        return uctpt.run(model, dataset, tmp_path / "runs" / out, methods, **options)

    return go


# The baseline is the baseline.


@pytest.mark.parametrize("methods", [["zero-shot"], ["zero-shot", "uc-tpt"]])
def test_zero_shot_reads_only_its_prompt(go, methods):
    plain = go("plain", ["zero-shot"], limit=2).scores("zero-shot").logits
    run = go("run", methods, injection="vector", tune_mapper=True, limit=2)
    assert np.array_equal(run.scores("zero-shot").logits, plain)
    other = go("other", methods, template="art of a {}.", limit=2)
    assert not np.allclose(other.scores("zero-shot").logits, plain, atol=1e-3)


def test_a_run_whose_zero_shot_stored_options_that_it_never_read_resumes(go):
    go(methods={"zero-shot": {"lr": 0.1, "views": 4}}, limit=2)
    assert len(go(methods=["zero-shot"], lr=0.1).records()) == 12


def test_each_row_is_paired_with_the_zero_shot_of_its_own_prompt(go):
    templates = {"template": ["a photo of a {}.", "art of a {}."]}
    run = go(lr=0, sweep=templates)
    summary = uctpt.summarise(run)
    assert summary.baseline.tolist() == run.methods[:2] * 2
    assert summary.delta_confidence.abs().max() < 1e-3 < abs(summary.confidence.diff()[1])
    assert report_text(run).count("Paired differences from zero-shot template=") == 2
    alone = go("alone", {"zero-shot": {}, "tpt": {"template": "art of a {}."}})
    assert "zero-shot, which starts from another prompt" in report_text(alone)


def test_socs_weight_does_not_follow_an_added_regularisers(tiny, views):
    options = {
        "alone": {},
        "alone, 18": {"reg_weight": 18},
        "added, 18": {"reg_weight": 18, "regularisers": "orthogonality"},
        "its own": {"reg_weight": 18, "regularisers": "orthogonality", "soc_weight": 4},
    }
    settings = {name: uctpt.settings_for(tiny, "soc", **own) for name, own in options.items()}
    settings["tpt"] = uctpt.settings_for(tiny, "tpt")
    results = uctpt.Panel(tiny, CLASSES, settings).predict_views(views)
    losses = torch.stack([one.steps[0].losses["objective"] for one in results.values()])
    assert (losses / losses[-1]).tolist() == pytest.approx([31, 19, 31, 5, 1], rel=1e-4)


# A dataset is what it yields.


def test_paths_that_the_dataset_lacks_are_not_passed_over_in_silence(go, animals):
    for wrong in ([str(animals / "cat/0.png")], "cat/0.png"):
        with pytest.raises(uctpt.InputError, match="Its paths look like"):
            go(methods=["zero-shot"], only=wrong)
    with pytest.warns(match="1 of the 2 paths in only= are not in .* such as 'cat/x.png'"):
        run = go(methods=["zero-shot"], only=["cat/0.png", "cat/x.png"])
    assert run.records().path.tolist() == ["cat/0.png"]


@pytest.mark.parametrize("methods", [["tpt"], {"mine": "tpt"}, {"tpt": uctpt.METHODS["tpt"]}])
def test_a_panel_says_what_its_methods_must_be(tiny, methods):
    with pytest.raises(uctpt.InputError, match="settings_for"):
        uctpt.Panel(tiny, ["cat", "dog"], methods)


def test_a_caption_says_when_its_cells_have_different_seeds(tiny, animals, tmp_path):
    runs = [
        uctpt.run(tiny, animals, tmp_path / name, [name], seed=seed, views=2, progress=False)
        for seed, name in enumerate(["zero-shot", "regulariser-only"])
    ]
    assert "One seed. " in uctpt.compare(runs[:1]).caption
    assert "One seed in each cell, but not the same." in uctpt.compare(runs).caption


def test_labels_come_from_the_items(animals):
    folder = ImageFolder(animals, transforms.Resize(32))
    random.Random(0).shuffle(folder.samples)
    labels = [item.label for item in uctpt.load_dataset(folder).items]
    assert labels == [label for _, label in folder] != folder.targets


def test_images_come_from_the_items(go, tiny, animals):
    class Flipped(ImageFolder):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image.rotate(180), label

    found = go(dataset=Flipped(animals)).scores("zero-shot").logits[0]
    expected = uctpt.Classifier(tiny, NAMES, "zero-shot")(Flipped(animals)[0][0]).logits
    np.testing.assert_array_equal(found, expected)


def test_parts_that_number_their_classes_differently_are_named(animals, tmp_path):
    write_images(tmp_path / "few", ["cat/0.png", "owl/0.png"])
    with pytest.warns(UserWarning, match="number their classes differently"):
        uctpt.load_dataset(ImageFolder(animals) + ImageFolder(tmp_path / "few"), classes=NAMES)
    assert uctpt.load_dataset(ImageFolder(animals) + ImageFolder(animals)).classes == tuple(NAMES)


def test_hugging_face_columns_and_splits():
    def made(column, feature, **more):
        features = datasets.Features({"image": datasets.Image(), column: feature})
        columns = {"image": [picture(0), picture(1)], column: [0, 1]}
        return datasets.Dataset.from_dict(columns, features, **more)

    load, number = partial(uctpt.load_dataset, classes=["cat", "dog"]), datasets.Value("int64")
    assert [item.label for item in load(made("labels", number)).items] == [0, 1]
    with pytest.warns(UserWarning, match="renames.*'test' to 'cat'"):
        load(made("label", datasets.ClassLabel(names=["test", "train"])))
    with pytest.warns(UserWarning, match="unlabelled"):
        load(made("kind", number))
    with pytest.raises(uctpt.InputError, match="train part"):
        load(made("label", number, split="train"), split="test")


def test_datasets_that_differ_get_a_column_each(go, tmp_path):
    def pairs(changed=None):
        return [(picture(99 if index == changed else index), index % 2) for index in range(40)]

    options = {"methods": ["zero-shot"], "classes": NAMES[:2], "subset_seed": 0, "limit": 2}
    for seed, data in enumerate([pairs(), pairs(), pairs(changed=1), pairs()[:6]]):
        go(str(seed), dataset=data, seed=seed, **options)
    go("named", dataset=pairs(changed=2), name="noisy", **options)
    frame = uctpt.compare(tmp_path / "runs").frame
    assert frame.dataset.tolist() == ["list", "list", "list #2", "list #3", "noisy"]
    with pytest.raises(uctpt.InputError, match="other images"):
        go("0", dataset=pairs(changed=1), **options)


def test_a_class_that_one_split_lacks_stays_a_class(tmp_path):
    paths = ["test/cat/0.png", "test/owl/0.png", "train/dog/0.png", "train/cat/0.png"]
    write_images(tmp_path / "set", paths)
    rows = [f"{path},{path.split('/')[1]},{path.split('/')[0]}" for path in paths]
    (tmp_path / "set/labels.csv").write_text("\n".join(["path,label,split", *rows]))
    for source in (tmp_path / "set", tmp_path / "set/labels.csv"):
        dataset = uctpt.load_dataset(source, split="test")
        assert (dataset.classes, [item.label for item in dataset.items]) == (tuple(NAMES), [0, 2])


@pytest.mark.parametrize(
    ("text", "split", "reason"),
    [
        ("0,cat\n1,dog\ncat/0.png,cat\ndog/0.png,dog", None, "2 rows above the table"),
        ("path,label\n# 1.png,cat\ncat/0.png,cat\ndog/0.png,dog", None, "1 row begun with #"),
        (
            "path,label\ncat/0.png,cat\ncat/0.png,cat\ndog/0.png,dog",
            None,
            "1 row as already listed",
        ),
        (
            "path,label,split\ncat/0.png,cat,test\ndog/0.png,dog,test\nowl/0.png,cat,tset",
            "test",
            "1 row in no known split, such as 'tset'",
        ),
    ],
)
def test_a_row_that_is_left_out_is_counted_with_the_reason(animals, text, split, reason):
    (animals / "labels.csv").write_text(text)
    with pytest.warns(UserWarning, match=reason):
        assert len(uctpt.load_dataset(animals / "labels.csv", split=split).items) == 2


def test_names_without_an_extension_are_named_as_the_cause(animals):
    (animals / "labels.csv").write_text("image,label\n0,0\n1,1\n")
    with pytest.raises(uctpt.InputError, match="no extension"):
        uctpt.load_dataset(animals / "labels.csv", animals / "cat", NAMES)


def test_descriptions_in_json(tiny, tmp_path):
    def features(text):
        (tmp_path / "classes.json").write_text(text)
        classify = uctpt.Classifier(tiny, read_class_list(tmp_path / "classes.json"), "zero-shot")
        return classify.classes, classify(picture(0)).outcome.text.tolist()

    with pytest.warns(UserWarning, match="'b' twice"):
        repeated = features('{"a": ["x"], "b": ["y"], "b": ["z"]}')
    assert repeated == features('{"a": ["x"], "b": ["y", "z"]}')
    assert features('{"0": ["a zero"], "1": ["a one"]}')[0] == ("0", "1")
    assert features('{"a_b": ["one {}"], "c": []}') == features('{"a_b": ["one a b"], "c": []}')
    with pytest.raises(uctpt.InputError, match="'0' twice"):
        features('{"0": "cat", "0": "dog", "1": "owl"}')


def test_a_damaged_item_is_named_and_skipped(go, animals):
    (animals / "cat/0.png").write_bytes(b"no image")
    run = go(dataset=ImageFolder(animals))
    assert list(run.manifest["skipped"]) == ["cat/0.png"] and len(run.records("tpt")) == 11


def test_random_transforms_are_told_apart_but_not_from_themselves(go, animals, tmp_path):
    def noisy(sigma):
        steps = [transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        steps.append(lambda x: (x + sigma * torch.randn_like(x)).clamp(0, 1))
        return ImageFolder(animals, transforms.Compose(steps))

    def of_views(value):
        return [([torch.full((3, 32, 32), value)] * 2, label) for label in range(3)]

    options = {"methods": ["zero-shot"], "subset_seed": 0, "limit": 2, "classes": NAMES}
    for seed, data in enumerate(
        [noisy(0.02), noisy(0.02), noisy(0.9), of_views(0.0), of_views(1.0)]
    ):
        go(str(seed), dataset=data, seed=seed, **options)
    columns = uctpt.compare(tmp_path / "runs").frame.dataset
    assert columns.tolist() == ["animals", "animals", "animals #2", "list", "list #2"]


def test_a_split_without_labels_adds_no_class(tmp_path):
    write_images(tmp_path / "set", ["val/cat/0.png", "val/dog/0.png", "test/unknown/0.png"])
    rows = "val/cat/0.png,cat,val\nval/dog/0.png,dog,val\ntest/unknown/0.png,,test"
    (tmp_path / "set/labels.csv").write_text(f"path,label,split\n{rows}")
    for source in (tmp_path / "set", tmp_path / "set/labels.csv"):
        assert uctpt.load_dataset(source, split="val").classes == ("cat", "dog")
    with pytest.raises(uctpt.InputError, match="At least two"):
        uctpt.load_dataset(tmp_path / "set")


# A method is what it computes.


class Helper:
    power = 2.0


def spread(state):
    return state.logits.softmax(-1).pow(Helper.power).mean()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_edited_helper_is_refused_in_any_precision(go, tiny_name, monkeypatch, precision):
    model = uctpt.load_model(tiny_name, "cpu", precision)
    run = go(objective=spread, model=model, limit=3)
    monkeypatch.setattr(Helper, "power", 2.01)
    with pytest.raises(uctpt.InputError, match="function of tpt now computes something else"):
        go(objective=spread, model=model)
    assert len(run.records()) == 6


def test_the_same_value_with_another_gradient_is_another_method(go):
    go(objective=lambda state: state.logits.mean() * state.text.sum(), limit=1)
    with pytest.raises(uctpt.InputError, match="computes something else"):
        go(objective=lambda state: state.logits.mean() * state.text.sum().detach())


def test_a_log_or_a_new_name_makes_no_new_method_but_an_edit_does(
    go, animals, tmp_path, monkeypatch
):
    log = []

    def logged(state):
        log.append(1)
        return spread(state)

    options = {"methods": ["tpt"], "subset_seed": 0, "limit": 2}
    for seed, objective in enumerate([logged, logged, spread]):
        go(str(seed), objective=objective, seed=seed, **options)
    go("3", dataset=animals, name="more", classes=[*NAMES, "fox"], objective=logged, **options)
    assert set(uctpt.compare(tmp_path / "runs").frame.method) == {"tpt"}
    monkeypatch.setattr(Helper, "power", 3)
    go("4", objective=logged, seed=3, **options)
    names = uctpt.compare(tmp_path / "runs").frame.method
    assert names.tolist() == ["tpt (version=1)"] * 4 + ["tpt (version=2)"]


def test_a_function_made_for_one_class_list_is_known_too(go):
    def shifted(prior):
        return lambda state: state.logits[0] + prior

    go(prediction=shifted(torch.tensor([0.0, 1, 2])), limit=2)
    go(prediction=shifted(torch.tensor([0.0, 1, 2])), limit=3)
    with pytest.raises(uctpt.InputError, match="computes something else"):
        go(prediction=shifted(torch.tensor([0.0, 1, 3])))


def test_an_argument_counts_even_where_the_fixed_inputs_do_not_show_it(go, tmp_path):
    def top(state, k):
        return state.logits.topk(min(k, len(state.text))).values.var()

    for seed, k in enumerate((10, 30)):
        go(str(seed), ["tpt"], objective=partial(top, k=k), seed=seed, limit=1)
    names = uctpt.compare(tmp_path / "runs").frame.method
    assert names.tolist() == [f"tpt (objective=function top(k={k}))" for k in (10, 30)]
    with pytest.raises(uctpt.InputError, match=r"top\(k=10\) then top\(k=30\)"):
        go("0", ["tpt"], objective=partial(top, k=30))


def test_a_function_that_failed_at_first_is_known_once_it_works(go, monkeypatch):
    monkeypatch.setattr(Helper, "power", "a typo")
    with pytest.raises(uctpt.InputError, match="spread failed"):
        go(objective=spread)
    monkeypatch.setattr(Helper, "power", 2)
    go(objective=spread, limit=2)
    monkeypatch.setattr(Helper, "power", 2.01)
    with pytest.raises(uctpt.InputError, match="computes something else"):
        go(objective=spread)


# Probabilities are not logits.


def shares(state):
    return torch.nn.functional.one_hot(state.logits.argmax(-1), len(state.text)).float().mean(0)


@pytest.mark.parametrize("scale", [1, 100, 4, 7.3])
@pytest.mark.parametrize("probabilities", [shares, lambda state: state.logits[0].softmax(0)])
def test_probabilities_at_any_scale_are_refused(go, tiny, tmp_path, probabilities, scale):
    def prediction(state):
        return scale * probabilities(state)

    with pytest.raises(uctpt.InputError, match="returned probabilities"):
        go(prediction=prediction)
    assert not (tmp_path / "runs").exists()
    classify = uctpt.Classifier(tiny, CLASSES, "tpt", prediction=prediction)
    with pytest.raises(uctpt.InputError, match="returned probabilities"):
        [classify(picture(index)) for index in range(3)]


def test_positive_logits_are_not_taken_for_probabilities(go):
    run = go(prediction=lambda state: state.logits[0] + 33)
    assert run.scores("tpt").logits.min() > 0


@pytest.mark.parametrize("scale", [1, 100, 64])
def test_imported_probabilities_at_any_scale(tmp_path, scale):
    p = np.array([[0.75, 0.25, 0], [0, 1, 0], [0.5, 0.125, 0.375], [0, 0.125, 0.875]])
    np.savez(tmp_path / "p.npz", logits=scale * p, labels=[0, 1, 2, 2])
    with pytest.warns(UserWarning, match="holds probabilities.*zeros"):
        scores = uctpt.import_logits(tmp_path / "p.npz", tmp_path / "run").scores("p")
    assert measure(scores, "ece") == pytest.approx((25 + 0 + 50 + 12.5) / 4, abs=1e-4)


def test_imported_rows_join_only_their_own_run_and_split(go, animals, tmp_path):
    for split in ("val", "test"):
        shutil.copytree(animals, tmp_path / "set" / split)
    run, file = go(dataset=tmp_path / "set"), tmp_path / "theirs.npz"
    scores = run.scores("tpt")

    def saved(start):
        paths = [start + path for path in scores.paths]
        np.savez(file, logits=scores.logits, labels=scores.labels, paths=paths)
        return file

    for start, out, more, message in [
        ("set/val/", run.folder, {}, "of the val split"),
        ("set/test/", run.folder.parent, {}, "Import into one, such as .*runs/run"),
        ("", run.folder, {"dataset": animals}, "no test folder"),
        ("", run.folder, {"dataset": uctpt.load_dataset(animals)}, "was made from"),
    ]:
        with pytest.raises(uctpt.InputError, match=message):
            uctpt.import_logits(saved(start), out, **more)
    assert uctpt.import_logits(saved("set/test/"), run.folder).methods[-1] == "theirs"
    np.savez(file, logits=scores.logits, labels=scores.labels, paths=np.array([], str))
    for given, message in [
        (file, "name an image for each"),
        (tmp_path / "a.csv", "as .npz or .pt"),
    ]:
        with pytest.raises(uctpt.InputError, match=message):
            uctpt.import_logits(given, run.folder)


# A table says what was run.


def test_every_format_names_each_departure(go, tiny_name):
    model = uctpt.load_model(tiny_name, "cpu", "bfloat16")
    run = go(methods=["zero-shot", "tpt", "o-tpt"], model=model, template="one {}.", limit=5)
    table, rows = uctpt.compare(run), uctpt.summarise(run)
    for text in (repr(table), table.markdown(), table.latex(), report_text(run)):
        assert all(part in text for part in ("views=4", "bfloat16", "template=one", "5 of 12"))
    assert rows.options[1] == "views=4, template=one {}." and rows.subset.all()
    assert set(rows.precision) == {"bfloat16"}


def test_an_oracle_that_cannot_be_fitted_is_left_out_with_the_reason(go, animals, capsys):
    logits = np.tile([2.0, 0], (28, 1))
    reasons = [why_no_oracle(Scores(logits, 1 * (np.arange(28) < wrong))) for wrong in (1, 8, 28)]
    assert "too few errors" in reasons[0] and reasons[1] is None and "chance" in reasons[2]
    assert "No temperature oracle: zero-shot" in report_text(go("one", limit=1))
    unlabelled = go(dataset=animals / "cat", classes=NAMES)
    assert main(["report", str(unlabelled.folder), "--json", "--oracle"]) == 0
    printed = capsys.readouterr()
    assert len(json.loads(printed.out)) == 2 and "there are no labels" in printed.err


@pytest.mark.parametrize(("views", "warns"), [(16, True), (20, False)])
def test_a_selection_of_one_view_is_named(tiny, recwarn, views, warns):
    uctpt.Classifier(tiny, CLASSES, "tpt", views=views)(picture(0))
    assert any("leaves a single view" in str(one.message) for one in recwarn) == warns


# Failures name their cause.


def test_predict_skips_and_names_an_image_whose_result_is_not_finite(
    tiny_name, animals, tmp_path, capsys
):
    source = (
        "calls = iter([1, float('nan'), 1, 1])\nf = lambda state: state.logits[0] * next(calls)"
    )
    (tmp_path / "my.py").write_text(source)
    flags = f"--classes a,b --model {tiny_name} --views 2 --set prediction={tmp_path}/my.py:f"
    assert main(["predict", f"{animals}/cat", *flags.split(), "--csv", f"{tmp_path}/p.csv"]) == 1
    assert "cat/1.png: uc-tpt gave logits that are not finite" in capsys.readouterr().err
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 4


def test_an_error_inside_a_built_in_is_the_error_itself(tiny, views):
    def with_a_built_in(state):
        return entropy(state.logits, nu=torch.ones(2))

    with pytest.raises(RuntimeError, match="ambiguous"):
        uctpt.Classifier(tiny, CLASSES, "tpt", objective=with_a_built_in).predict_views(views)
    failure = RuntimeError("CUDA error")
    with (
        mock.patch("uctpt_core.method.objectives.marginal_entropy", side_effect=failure),
        pytest.raises(RuntimeError, match=r"^CUDA error$"),
    ):
        uctpt.Classifier(tiny, CLASSES, "tpt").predict_views(views)


def test_a_resumed_run_keeps_its_subset_and_follows_its_renamed_folder(go, animals, tmp_path):
    go(subset_seed=7, limit=3)
    expected = go("whole", subset_seed=7, limit=6).records()
    resumed = go(dataset=shutil.move(animals, tmp_path / "renamed"), limit=6)
    assert resumed.records().path.equals(expected.path)
    assert go(dataset=tmp_path / "renamed").manifest["dataset"]["name"] == "animals"


def test_float32_on_cuda_leaves_the_callers_cudnn_settings(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "deterministic", True)
    cudnn.conv.fp32_precision = "tf32"  # Its default, but set in the newer way.
    with Hardware(torch.device("cuda"), "float32", 1, 1, 1).autocast():
        assert (cudnn.deterministic, cudnn.conv.fp32_precision) == (True, "ieee")
    assert (cudnn.deterministic, cudnn.conv.fp32_precision) == (True, "tf32")
