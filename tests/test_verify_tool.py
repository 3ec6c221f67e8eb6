"""``make verify``, on a data root that lacks some of the stored runs' images."""

import shutil

import pytest

import uctpt_core as uctpt
from conftest import write_images, write_split
from tools import verify

pytestmark = pytest.mark.filterwarnings("ignore:.*should have")
IMAGES = ["a/0.jpg", "b/0.jpg", "a/1.jpg", "b/1.jpg"]


def list_as_test_images(root, paths):
    rows = [[path, "ab".index(path[0]), path[0]] for path in paths]
    write_split(root / "eurosat/split_zhou_EuroSAT.json", rows)


@pytest.fixture
def root(tiny, tmp_path, monkeypatch):
    """A data root that lists the last two images, and a stored run on each pair."""
    write_images(tmp_path / "data/eurosat/2750", IMAGES)
    for name, paths in {"first": IMAGES[:2], "last": IMAGES[2:]}.items():
        list_as_test_images(tmp_path / "data", paths)
        dataset = uctpt.load_dataset("eurosat", tmp_path / "data")
        uctpt.run(tiny, dataset, tmp_path / "runs" / name, ["zero-shot"], progress=False)
    monkeypatch.setattr(verify, "RECORDS", tmp_path / "runs")
    return tmp_path / "data"


def test_a_run_on_other_images_is_named_and_the_rest_are_checked(root, capsys):
    assert verify.main(root) == 0
    said = capsys.readouterr().out
    assert "first: not verified. None of the images" in said
    assert "Of 2 runs, 1 were checked and 1 agree." in said


def test_it_fails_if_nothing_could_be_checked(root, capsys):
    shutil.rmtree(root / "eurosat")
    assert verify.main(root) == 1
    assert "Of 2 runs, 0 were checked" in capsys.readouterr().out
