"""Images as people have them."""

import numpy as np
import pytest
from PIL import Image

from conftest import write_images
from tiny import picture
from uctpt_core.data import images
from uctpt_core.data.images import find_images, read_image
from uctpt_core.errors import InputError

CLEAN = picture(0)
GREY = np.array(CLEAN.convert("L"))


def gap(image, expected):
    assert image.mode == "RGB"
    return np.abs(np.array(image, int) - np.array(expected.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("name", "kind", "mode", "tolerance"),
    [
        ("a.PNG", "PNG", "RGB", 0),
        ("wrong.jpg", "PNG", "RGBA", 0),
        ("a.tif", "TIFF", "CMYK", 0),
        ("a.bmp", "BMP", "RGB", 0),
        ("a.JPG", "JPEG", "CMYK", 3),
        ("a.webp", "WEBP", "RGB", 6),
        ("palette.jpg", "GIF", "RGB", 8),
    ],
)
def test_formats(tmp_path, name, kind, mode, tolerance):
    CLEAN.convert(mode).save(tmp_path / name, kind)
    assert gap(read_image(tmp_path / name), CLEAN) <= tolerance


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif, lossless=True)
    assert gap(read_image(read_image(tmp_path / name)), CLEAN) == 0


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", GREY),
        ("a.png", GREY.astype("uint16") * 257),
        ("a.tif", (GREY.astype("uint16") * 257).astype(">u2")),
        ("a.pgm", GREY.astype("uint16") * 257),
        ("a.tif", GREY.astype("float32") / 255),
    ],
)
def test_deep_greyscale_is_scaled(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    assert gap(read_image(tmp_path / name), Image.fromarray(GREY)) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_shows_white(tmp_path, mode):
    image = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
    image.putpixel((1, 0), (0, 0, 0, 255))
    image.convert(mode).save(tmp_path / "a.png")
    assert np.array(read_image(tmp_path / "a.png")).tolist() == [[[255] * 3, [0] * 3]]


def test_arrays():
    pixels = np.array(CLEAN)
    for array in (
        pixels,
        pixels / 255,
        pixels * 1.0,
        pixels.astype(int),
        pixels.astype("uint16") * 257,
    ):
        assert gap(read_image(array), CLEAN) == 0
    assert gap(read_image(GREY[..., None]), Image.fromarray(GREY)) == 0
    for bad in (pixels.transpose(2, 0, 1), np.zeros((0, 4)), None):
        with pytest.raises(InputError, match="shaped"):
            read_image(bad)


def test_damaged_files_are_named(tmp_path):
    picture(0, (300, 300)).save(tmp_path / "whole.jpg")
    whole = (tmp_path / "whole.jpg").read_bytes()
    for content, cause in [(whole[: len(whole) // 2], "truncated"), (b"", "not an image")]:
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(InputError, match=f"bad.jpg.*{cause}"):
            read_image(tmp_path / "bad.jpg")
    with pytest.raises(InputError, match="No such file"):
        read_image(tmp_path / "absent.jpg")


def test_pixel_limit(tmp_path, monkeypatch):
    CLEAN.save(tmp_path / "a.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="48 x 40 pixels is outside the limit"):
        read_image(tmp_path / "a.png")


def test_finding_skips_clutter(tmp_path):
    clutter = ["._a.jpg", "__MACOSX/a.jpg", ".ipynb_checkpoints/a.png"]
    write_images(tmp_path, ["a.JPG", "deep/b.png", *clutter])
    CLEAN.save(tmp_path / "no-suffix", "PNG")
    for name in (".DS_Store", "notes.txt", "broken.png"):
        (tmp_path / name).write_text("text")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    found = [path.relative_to(tmp_path).as_posix() for path in find_images(tmp_path)]
    assert found == ["a.JPG", "broken.png", "deep/b.png", "no-suffix"]


def test_odd_files_of_the_benchmarks(shared):
    files = find_images(shared / "data" / "odd")
    assert len(files) == 5
    for file in files:
        with Image.open(file) as plain:
            assert gap(read_image(file), plain) == 0


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-0.01, 0.2, 1.01], [0, 51, 255]),
        ([-1, 51, 256], [0, 51, 255]),
        ([-2, -1, 3], [0, 51, 255]),
    ],
)
def test_floats_that_overshoot_or_are_normalised(values, expected):
    assert np.array(read_image(np.array([values], float)))[0, :, 0].tolist() == expected
