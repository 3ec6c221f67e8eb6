"""Datasets from PyTorch, torchvision and Hugging Face, and logits from other people's scripts."""

import datasets
import numpy as np
import pytest
import torch
from torchvision import transforms
from torchvision.datasets import ImageFolder

import uctpt_core as uctpt
from uctpt_core.cli import main
from uctpt_core.data.images import read_image
from uctpt_core.data.views import make_views
from uctpt_core.evaluation.verify import verify
from uctpt_core.features import view_settings

NAMES = ["cat", "dog", "owl"]


@pytest.fixture
def go(tiny, tmp_path):
    def go(dataset, out="run", **options):
        return uctpt.run(
            tiny, dataset, tmp_path / out, ["zero-shot", "tpt"], views=4, progress=False, **options
        )

    return go


def hugging_face(folder):
    samples = ImageFolder(folder).samples
    features = datasets.Features(
        {"img": datasets.Image(), "kind": datasets.ClassLabel(names=NAMES)}
    )
    columns = {"img": [path for path, _ in samples], "kind": [label for _, label in samples]}
    return datasets.Dataset.from_dict(columns, features)


KINDS = {
    "path": str,
    "ImageFolder": ImageFolder,
    "tensors": lambda folder: ImageFolder(folder, transforms.ToTensor()),
    "Subset": lambda folder: torch.utils.data.Subset(ImageFolder(folder), range(12)),
    "Hugging Face": hugging_face,
    "DatasetDict": lambda folder: datasets.DatasetDict(test=hugging_face(folder)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_dataset_gives_the_folders_result(go, tiny, animals, kind):
    dataset = KINDS[kind](animals)
    go(dataset, limit=3)
    ours, expected = go(dataset), go(uctpt.load_dataset(animals), "files").scores("tpt")
    assert ours.classes == NAMES and ours.scores("tpt").labels.tolist() == expected.labels.tolist()
    np.testing.assert_allclose(ours.scores("tpt").logits, expected.logits, atol=1e-5)
    assert verify(ours, tiny, None, dataset=dataset).passed


def test_lists_of_views_as_tpts_loader_yields_them(go, tiny, animals):
    def augment(image):
        return list(make_views(image, view_settings(tiny, 4)))

    ours = go(ImageFolder(animals, augment)).scores("tpt").logits
    np.testing.assert_allclose(ours, go(animals, "files").scores("tpt").logits, atol=1e-3)
    batched = [view[None] for view in augment(read_image(animals / "cat/0.png"))]
    classify = uctpt.Classifier(tiny, NAMES, "tpt")
    for result in (classify(batched), classify.predict_views(batched)):
        np.testing.assert_allclose(result.logits, ours[0], atol=1e-5)


def test_anything_else_is_a_clear_error(go, tiny, animals):
    pairs = list(ImageFolder(animals))
    normalised = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.45, 0.27)])
    for dataset, options, message in [
        (None, {}, "got NoneType"),
        (np.zeros((4, 8, 8, 3)), {}, "got ndarray"),
        (torch.utils.data.DataLoader(pairs), {}, "got DataLoader"),
        ([image for image, _ in pairs], {}, "item 0 of this one is Image"),
        (pairs, {}, "does not name its classes"),
        (pairs, {"classes": ["a", "b"]}, "label 2, not one of 2"),
        (ImageFolder(animals), {"classes": ["dog", "cat", "owl"]}, "out of place"),
        (ImageFolder(animals, normalised), {}, "looks normalised"),
        (datasets.Dataset.from_dict({"text": ["a"]}), {}, "one Image column"),
        (datasets.DatasetDict(train=hugging_face(animals)), {}, "no test split"),
    ]:
        with pytest.raises(uctpt.InputError, match=message):
            go(dataset, **options)
    for image in (pairs[0], {"image": pairs[0][0]}, [torch.zeros(3, 32, 32), torch.zeros(3, 8, 8)]):
        with pytest.raises(uctpt.InputError):
            uctpt.Classifier(tiny, NAMES)(image)


@pytest.mark.parametrize("suffix", ["npz", "pt"])
def test_imported_logits_join_the_paired_comparison(go, animals, tmp_path, suffix, capsys):
    run = go(animals)
    tpt, order = run.scores("tpt"), np.random.default_rng(0).permutation(12)
    paths, file = [f"D:\\data/{path}" for path in tpt.paths[order]], tmp_path / f"theirs.{suffix}"
    content = {"logits": tpt.logits[order], "labels": tpt.labels[order]}
    if suffix == "npz":
        np.savez(file, **content, paths=paths)
    else:
        torch.save(
            {key: torch.tensor(value) for key, value in content.items()} | {"paths": paths}, file
        )
    for _ in range(2):
        assert main(["import", str(file), "--out", str(run.folder)]) == 0
    assert "theirs (imported)" in capsys.readouterr().out
    summary = uctpt.summarise(uctpt.load_run(run.folder)).set_index("method")
    assert summary.delta_nll["theirs"] == summary.delta_nll["tpt"] != 0
    assert len(go(animals).records()) == 36


def test_logits_alone_make_a_run(tmp_path):
    logits, labels = np.array([[3.0, 0], [0, 2], [1, 0], [3, -1]]), np.array([0, 1, 1, 0])
    np.savez(tmp_path / "a.npz", logits=logits, labels=labels)
    np.savez(tmp_path / "b.npz", logits=np.eye(2)[labels] * 0.5 + 0.25, labels=labels)
    uctpt.import_logits(tmp_path / "a.npz", tmp_path / "run")
    with pytest.warns(UserWarning, match="probabilities"):
        summary = uctpt.summarise(uctpt.import_logits(tmp_path / "b.npz", tmp_path / "run"))
    assert summary.accuracy.tolist() == [75, 100] and summary.delta_accuracy[1] == 25
    assert summary.confidence[1] == pytest.approx(75)


class Runs:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def test_files_that_cannot_be_paired_or_trusted_are_refused(go, animals, tmp_path):
    run, file = go(animals), tmp_path / "tpt.npz"
    logits, labels = 5 * np.eye(3)[np.arange(12) % 3] - 1, np.arange(12) // 4
    for content, message in [
        ({"logits": logits}, "no 'labels'"),
        ({"logits": logits, "labels": labels[::-1]}, "shuffled"),
        ({"logits": logits[:6], "labels": labels[:6]}, "6 rows for 12 images"),
        ({"logits": np.c_[logits, logits], "labels": labels}, "6 classes, not 3"),
        ({"logits": logits, "labels": labels, "paths": ["0.png"] * 12}, "matches 3"),
        (
            {"logits": logits, "labels": labels, "paths": run.scores("tpt").paths.astype(str)},
            "already has",
        ),
        ({"logits": np.array([Runs(tmp_path / "ran")]), "labels": labels}, "Cannot read"),
    ]:
        np.savez(file, **content)
        with pytest.raises(uctpt.InputError, match=message):
            uctpt.import_logits(file, run.folder)
    torch.save({"logits": Runs(tmp_path / "ran")}, tmp_path / "code.pt")
    with pytest.raises(uctpt.InputError, match="Cannot read"):
        uctpt.import_logits(tmp_path / "code.pt", run.folder)
    assert not (tmp_path / "ran").exists() and len(run.records()) == 24
