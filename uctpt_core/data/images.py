"""Finding image files, and reading them as upright 8-bit RGB."""

import hashlib
import io
import os
import struct
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from uctpt_core.data import tiff
from uctpt_core.data.depth import to_bytes
from uctpt_core.errors import MAX_PIXELS, InputError, check_pixel_count, first_line

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray

# Raster formats only: Pillow hands some others, such as EPS, to an outside program.
FORMATS: tuple[str, ...] = ("JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "PPM", "JPEG2000", "AVIF")
if find_spec("pillow_heif"):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    FORMATS += ("HEIF",)
# Images that we do not read. They are found all the same, so that a report counts them.
UNREAD = {
    "DICOM": ".dcm .dicom .ima",
    "a medical or scientific volume": ".nii .nii.gz .nrrd .mha .mhd .fits .czi .nd2 .lif",
    "a whole-slide scan": ".svs .ndpi .mrxs",
    "a camera's raw file": ".dng .cr2 .cr3 .nef .arw .raf .orf .rw2",
    "a format that is not read here": ".psd .svg .eps .exr .hdr .jxl .tga .ico .pcx .sid .ecw",
}
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".gif", ".bmp"}
SUFFIXES |= {".ppm", ".pgm", ".jp2", ".avif", ".heic", ".heif"}
SUFFIXES |= {suffix for suffixes in UNREAD.values() for suffix in suffixes.split()}
CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "lost+found", "#recycle"}
CLUTTER |= {"$recycle.bin", "recycler", "system volume information"}
PNG_SIGNATURE = b"\x89PNG"
# What each EXIF orientation asks for. Pillow's exif_transpose also rewrites the other tags,
# and fails if one of them is damaged.
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_clutter(name: str) -> bool:
    """Whether an operating system or an editor left this file or folder behind."""
    return name.startswith(".") or name.lower() in CLUTTER


def looks_like_image(path: Path) -> bool:
    """Judge by the suffix, so that a damaged image still counts; failing that, by content."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        head = _head(path) if path.is_file() else b""
        if not head:
            return False
        if _unread_kind(path, head) or head.startswith((PNG_SIGNATURE, *tiff.SIGNATURES)):
            return True
        with Image.open(path, formats=FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def find_images(folder: Path) -> list[Path]:
    """Every image below ``folder``, sorted. Linked folders are followed, but not in circles."""

    def walk(here: Path, above: frozenset[Path]) -> list[Path]:
        found: list[Path] = []
        for path in sorted(p for p in here.iterdir() if not is_clutter(p.name)):
            if not path.is_dir():
                found += [path] if looks_like_image(path) else []
            elif path.resolve() not in above:
                found += walk(path, above | {path.resolve()})
        return found

    return walk(folder, frozenset({folder.resolve()}))


def read_image(source: ImageLike) -> Image.Image:
    """An upright RGB image from a path, a PIL image, an array [H, W] or [H, W, 1|3|4], or a
    tensor [1|3|4, H, W]."""
    if not isinstance(source, str | os.PathLike | Image.Image):
        return _to_rgb(_from_array(source))
    name = "the image" if isinstance(source, Image.Image) else os.fspath(source)
    try:
        return _from_pillow(source) if isinstance(source, Image.Image) else _from_file(Path(source))
    except Image.DecompressionBombError as error:
        raise InputError(f"Cannot read {name}: over {MAX_PIXELS:,} pixels.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"Cannot read {name}: not an image in a known format.") from error
    except Exception as error:  # Damaged files raise many kinds of error inside the decoders.
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"Cannot read {name}: {cause}") from error


def image_digest(image: Image.Image) -> str:
    """A name for the pixels, the same whatever file or array they came from."""
    return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()[:32]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(132)  # DICOM's signature ends there.


def _unread_kind(path: Path, head: bytes) -> str | None:
    if head[128:] == b"DICM":
        return "DICOM"
    name = path.name.lower()
    return next((kind for kind, ends in UNREAD.items() if name.endswith(tuple(ends.split()))), None)


def _from_file(path: Path) -> Image.Image:
    head = _head(path)
    if kind := _unread_kind(path, head):
        raise InputError(f"it is {kind}. Export it as PNG, JPEG or TIFF.")
    if head[4:11] in (b"ftyphei", b"ftypmif") and "HEIF" not in FORMATS:
        raise InputError("it is HEIC, which needs `pip install pillow-heif`.")
    if head.startswith(tiff.SIGNATURES):
        return _to_rgb(*tiff.read_tiff(path))
    file = _png_without_extras(path) if head.startswith(PNG_SIGNATURE) else path
    with Image.open(file, formats=FORMATS) as image:
        if image.format == "PNG" and head[24] == 16:  # Pillow would keep only the high bytes.
            check_pixel_count(*image.size)
            pixels = imagecodecs.png_decode(path.read_bytes())
            if pixels.ndim == 3 and pixels.shape[2] == 2:  # grey and opacity
                pixels = pixels[..., [0, 0, 0, 1]]
            return _to_rgb(_from_array(pixels), _orientation(image))
        if image.format == "PPM" and image.mode == "I":  # Its declared white has become 65,535.
            return _to_rgb(Image.fromarray(to_bytes(np.asarray(image), white=2**16 - 1)))
        return _from_pillow(image)


def _png_without_extras(path: Path) -> io.BytesIO:
    """Pillow gives up on a good picture whose text or colour profile is damaged or large."""
    data = path.read_bytes()
    kept, start = [data[:8]], 8
    while start + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, start)
        chunk = data[start : start + 12 + length]  # its length, name, content and checksum
        is_whole = chunk[-4:] == zlib.crc32(chunk[4:-4]).to_bytes(4, "big")
        if name[:1].isupper() or name == b"tRNS" or (name == b"eXIf" and is_whole):
            kept.append(chunk)
        start += len(chunk)
    return io.BytesIO(b"".join(kept))


def _from_pillow(image: Image.Image) -> Image.Image:
    check_pixel_count(*image.size)
    image.load()
    return _to_rgb(image, _orientation(image))


def _orientation(image: Image.Image) -> Any:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Damaged EXIF fails in many ways, and none should cost the picture.
        return None


def _to_rgb(image: Image.Image, orientation: Any = None) -> Image.Image:
    if orientation in UPRIGHT:
        image = image.transpose(UPRIGHT[orientation])
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        image = Image.fromarray(to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()  # Otherwise reading it again would turn it again.
    return image


def _from_array(source: Any) -> Image.Image:
    pixels = _from_tensor(source) if hasattr(source, "detach") else _as_array(source)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not shaped or pixels.size == 0 or pixels.dtype.kind not in "biuf":
        raise InputError(
            "An image is a path, a PIL image, an array shaped [H, W] or [H, W, 1|3|4], or a tensor "
            f"[1|3|4, H, W]; got {type(source).__name__} of {pixels.dtype} "
            f"shaped {list(pixels.shape)}."
        )
    check_pixel_count(pixels.shape[1], pixels.shape[0])
    if pixels.ndim == 3 and pixels.shape[2] == 4:  # Opacity has a range of its own.
        return Image.fromarray(np.dstack([to_bytes(pixels[..., :3]), to_bytes(pixels[..., 3])]))
    return Image.fromarray(to_bytes(pixels))


def _as_array(source: Any) -> np.ndarray:
    try:
        return np.asarray(source)
    except (ValueError, TypeError):  # Such as a pair of an image and its label.
        return np.array(None)


def _from_tensor(tensor: Any) -> np.ndarray:
    """PyTorch puts the channels first."""
    pixels = (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy()
    if pixels.ndim != 3 or pixels.shape[0] not in (1, 3, 4) or pixels.shape[2] in (1, 3, 4):
        return pixels
    if (
        pixels.size
        and tensor.is_floating_point()
        and pixels.max() <= 16
        and abs(pixels).max() > 1.25
    ):
        raise InputError(
            "This tensor looks normalised. Leave out Normalize, since the views are made from the "
            "picture; or give ready views, as a list of such tensors."
        )
    return np.moveaxis(pixels, 0, -1)
