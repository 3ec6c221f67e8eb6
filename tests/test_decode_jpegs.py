"""The copy that keeps another decoder's pixels. Our own Pillow stands in for that decoder."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

from tools.decode_jpegs import main
from uctpt_core.data.images import read_image


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr("PIL.features.check_feature", lambda name: False)
    (tmp_path / "data/cats").mkdir(parents=True)
    Image.fromarray(data.chelsea()).save(tmp_path / "data/cats/colour.jpg")
    Image.fromarray(data.camera()).save(tmp_path / "data/cats/grey.JPEG")
    (tmp_path / "data/split.json").write_text('{"test": []}')
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_copy_has_the_same_names_and_pixels_and_needs_no_jpeg_decoder(root):
    main(["data", "copy"])
    for name in ("cats/colour.jpg", "cats/grey.JPEG"):
        assert (root / "copy" / name).read_bytes().startswith(b"\x89PNG")
        assert np.array_equal(read_image(root / "copy" / name), read_image(root / "data" / name))
    assert (root / "copy/split.json").read_text() == '{"test": []}'


def test_a_damaged_image_is_named_and_the_others_are_copied(root):
    (root / "data/cats/cut.jpg").write_bytes((root / "data/cats/colour.jpg").read_bytes()[:2000])
    with pytest.raises(SystemExit, match=r"Left out .*cut\.jpg: image file is truncated"):
        main(["data", "copy"])
    assert {file.name for file in (root / "copy/cats").iterdir()} == {"colour.jpg", "grey.JPEG"}


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("data", "data", "must be a new folder"),
        ("data", "data/cats/copy", "outside data"),
        ("absent", "copy", "No such file"),
    ],
)
def test_a_wrong_folder_changes_nothing(root, source, target, message):
    before = set(root.rglob("*"))
    with pytest.raises(SystemExit, match=message):
        main([source, target])
    assert set(root.rglob("*")) == before


def test_libjpeg_turbo_is_refused_since_its_copy_would_change_no_pixel(root, monkeypatch):
    monkeypatch.setattr("PIL.features.check_feature", lambda name: name == "libjpeg_turbo")
    with pytest.raises(SystemExit, match="has libjpeg-turbo"):
        main(["data", "copy"])
    assert not (root / "copy").exists()
