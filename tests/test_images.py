"""Images as people have them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, PngImagePlugin

from conftest import write_images
from tiny import picture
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
    monkeypatch.setattr("uctpt_core.errors.MAX_PIXELS", 100)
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
        ([-1, -0.6, 0.2], [0, 51, 153]),
        ([-0.2, 0.2, 1.1], [0, 51, 255]),
    ],
)
def test_floats_that_overshoot_or_are_normalised(values, expected):
    assert np.array(read_image(np.array([values], float)))[0, :, 0].tolist() == expected


def test_a_bright_picture_from_minus_one_to_one_is_not_clipped():
    with pytest.warns(UserWarning, match="-1 to 1"):
        assert np.array(read_image(np.array([[-0.2, 0.2, 1]])))[0, :, 0].tolist() == [102, 153, 255]


def deep(pixels, bits):
    return np.rint(np.asarray(pixels) / 255 * (2**bits - 1)).astype("uint16")


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("clean", [CLEAN, Image.fromarray(GREY)], ids=["colour", "grey"])
def test_fewer_bits_in_sixteen(tmp_path, bits, clean):
    pixels = deep(clean, bits)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    for source in (pixels, tmp_path / "a.png", tmp_path / "a.tif"):
        assert gap(read_image(source), clean) == 0


def test_a_declared_depth_keeps_a_dark_picture_dark(tmp_path):
    dark = GREY // 8
    tifffile.imwrite(tmp_path / "packed.tif", deep(dark, 12), bitspersample=12)
    tifffile.imwrite(tmp_path / "tagged.tif", deep(dark, 12), extratags=[(281, "H", 1, 4095)])
    (tmp_path / "a.pgm").write_bytes(b"P5 48 40 4095\n" + deep(dark, 12).astype(">u2").tobytes())
    for name in ("packed.tif", "tagged.tif", "a.pgm"):
        assert gap(read_image(tmp_path / name), Image.fromarray(dark)) == 0


COLOUR = np.array(CLEAN)
OPAQUE = np.full(GREY.shape, 65535, "uint16")
TIFFS = {
    "white is zero": (65535 - deep(GREY, 16), {"photometric": "miniswhite"}),
    "planar": (
        deep(COLOUR, 16).transpose(2, 0, 1),
        {"photometric": "rgb", "planarconfig": "separate"},
    ),
    "float": (COLOUR.astype("float32") / 255, {"photometric": "rgb"}),
    "three plain bands": (
        deep(COLOUR, 12),
        {"photometric": "minisblack", "planarconfig": "contig"},
    ),
    "opaque": (np.dstack([deep(COLOUR, 12), OPAQUE]), {"photometric": "rgb", "extrasamples": [2]}),
    "lzw": (COLOUR, {"compression": "lzw"}),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_kinds_of_tiff(tmp_path, kind):
    pixels, options = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    assert (
        gap(read_image(tmp_path / "a.tif"), CLEAN if pixels.ndim == 3 else Image.fromarray(GREY))
        == 0
    )


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("P", None),
        ("1", "group4"),
        ("LA", None),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("YCbCr", "tiff_lzw"),
        ("LAB", None),
    ],
)
def test_tiffs_that_pillow_writes(tmp_path, mode, compression):
    CLEAN.convert(mode).save(tmp_path / "a.tif", compression=compression)
    with Image.open(tmp_path / "a.tif") as theirs:
        assert gap(read_image(tmp_path / "a.tif"), theirs) < 1


def test_no_data_turns_black_and_sets_no_range(tmp_path):
    pixels, expected = GREY.astype("float32") / 255, GREY.copy()
    pixels[0, 0], expected[0, 0] = -9999, 0
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, "-9999")])
    assert gap(read_image(tmp_path / "a.tif"), Image.fromarray(expected)) == 0


@pytest.mark.parametrize("layout", [{}, {"planarconfig": "separate"}], ids=["pages", "planes"])
@pytest.mark.parametrize("bands", [4, 13])
def test_many_bands_are_refused_by_name(tmp_path, bands, layout):
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([deep(GREY, 12)] * bands), photometric="minisblack", **layout
    )
    with pytest.raises(InputError, match=f"multi-band TIFF with {bands} bands"):
        read_image(tmp_path / "a.tif")


def test_heic(tmp_path, monkeypatch):
    exif, clean = Image.Exif(), picture(0, (96, 64))
    exif[0x0112] = 6
    clean.transpose(Image.Transpose.ROTATE_90).save(
        tmp_path / "a.heic", quality=95, exif=exif.tobytes()
    )
    assert gap(read_image(tmp_path / "a.heic"), clean) < 3
    monkeypatch.setattr("uctpt_core.data.images.FORMATS", ("PNG",))
    with pytest.raises(InputError, match="pip install pillow-heif"):
        read_image(tmp_path / "a.heic")


def test_images_that_are_not_read_are_found_and_named(tmp_path):
    kinds = {"IM0001": "DICOM", "a.dcm": "DICOM", "b.NEF": "raw", "c.nii.gz": "volume"}
    for name in kinds:
        (tmp_path / name).write_bytes(bytes(128) + (b"DICM" if name == "IM0001" else b"...."))
    assert {path.name for path in find_images(tmp_path)} == set(kinds)
    for name, kind in kinds.items():
        with pytest.raises(InputError, match=kind):
            read_image(tmp_path / name)


def test_damaged_metadata_costs_no_picture(tmp_path):
    # A rotation by a quarter, beside a resolution that is text where a fraction belongs.
    entries = b"\x01\x12\0\3\0\0\0\1\0\6\0\0" + b"\x01\x1a\0\2\0\0\0\x0372\0\0"
    turned = b"Exif\0\0MM\0*\0\0\0\x08\0\2" + entries + bytes(4)
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(
        tmp_path / "turned.jpg", exif=turned, quality=95
    )
    for suffix in ("png", "jpg", "webp"):
        CLEAN.save(tmp_path / f"exif.{suffix}", exif=b"Exif\0\0nonsense", dpi=(72, 72), quality=95)
    CLEAN.save(tmp_path / "profile.png", icc_profile=bytes(1_200_000))
    (text := PngImagePlugin.PngInfo()).add_text("note", "hello")
    CLEAN.save(file := tmp_path / "checksum.png", pnginfo=text)
    file.write_bytes(file.read_bytes().replace(b"hello", b"jello"))
    assert max(gap(read_image(file), CLEAN) for file in find_images(tmp_path)) < 4


def test_tensors_have_their_channels_first():
    tensor = torch.from_numpy(COLOUR).permute(2, 0, 1)
    for source in (tensor, tensor / 255, tensor / 127.5 - 1, tensor.permute(1, 2, 0)):
        assert gap(read_image(source), CLEAN) == 0
    with pytest.raises(InputError, match="looks normalised"):
        read_image((tensor / 255 - 0.45) / 0.27)


def test_unusual_files_give_the_plain_files_pixels(shared):
    folder = shared / "inputs" / "images"
    colour = read_image(folder / "ref.png")
    for file in find_images(folder):
        is_grey = file.name.startswith(("g", "white", "f32nodata"))
        assert gap(read_image(file), colour.convert("L") if is_grey else colour) < 2, file.name
