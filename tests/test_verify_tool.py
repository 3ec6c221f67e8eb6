"""``make verify``, on a data root that lacks some of the stored runs' images."""

import shutil

import pytest
from PIL import Image, ImageOps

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
    """A data root that lists the last two images, and a stored run on each pair.

    A third run is on the last two as another decoder might give them, in the root ``decoded``.
    """
    write_images(tmp_path / "data/eurosat/2750", IMAGES)
    for name, paths in {"first": IMAGES[:2], "last": IMAGES[2:]}.items():
        list_as_test_images(tmp_path / "data", paths)
        dataset = uctpt.load_dataset("eurosat", tmp_path / "data")
        uctpt.run(tiny, dataset, tmp_path / "runs/cpu" / name, ["zero-shot"], progress=False)
    shutil.copytree(tmp_path / "data", tmp_path / "decoded")
    for file in (tmp_path / "decoded").rglob("*.jpg"):
        ImageOps.invert(Image.open(file)).save(file, "PNG")
    dataset = uctpt.load_dataset("eurosat", tmp_path / "decoded")
    uctpt.run(tiny, dataset, tmp_path / "runs/libjpeg-9/last", ["zero-shot"], progress=False)
    monkeypatch.setattr(verify, "RECORDS", tmp_path / "runs")
    return tmp_path / "data"


def test_a_run_on_other_images_is_named_and_the_rest_are_checked(root, capsys):
    assert verify.main(root) == 0
    said = capsys.readouterr().out
    assert "first: not verified. None of the images" in said
    assert "libjpeg-9/last: not verified, as it needs a data root with libjpeg 9's pixels" in said
    assert "Of 3 runs, 1 were checked and 1 agree." in said


def test_each_run_is_checked_on_its_own_decoders_pixels(root, capsys):
    assert verify.main(root, root.parent / "decoded") == 0
    assert "Of 3 runs, 2 were checked and 2 agree." in capsys.readouterr().out


def test_the_other_decoders_files_are_named_as_the_cause_of_a_mismatch(root, capsys):
    with pytest.warns(UserWarning, match=r"1\.jpg has changed since .*last was made"):
        assert verify.main(root.parent / "decoded", root) == 1
    assert "Of 3 runs, 2 were checked and 0 agree." in capsys.readouterr().out


def test_the_same_pixels_in_a_file_of_another_size_raise_no_alarm(root, recwarn):
    for file in (root.parent / "decoded").rglob("*.jpg"):
        Image.open(file).copy().save(file, "PNG", compress_level=0)
    assert verify.main(root, root.parent / "decoded") == 0
    assert not [one for one in recwarn if "has changed" in str(one.message)]


def test_it_fails_if_nothing_could_be_checked(root, capsys):
    shutil.rmtree(root / "eurosat")
    assert verify.main(root) == 1
    assert "Of 3 runs, 0 were checked" in capsys.readouterr().out
