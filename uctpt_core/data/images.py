"""Finding image files, and reading them as upright 8-bit RGB."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from uctpt_core.errors import MAX_PIXELS, InputError, first_line

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray

# Raster formats only: Pillow hands some others, such as EPS, to an outside program.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "PPM", "JPEG2000", "AVIF")
# HEIC cannot be read, but is listed so that such a file is reported and not passed over.
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".gif", ".bmp"}
SUFFIXES |= {".ppm", ".pgm", ".jp2", ".avif", ".heic", ".heif"}


def is_clutter(name: str) -> bool:
    """Whether an operating system or an editor left this file or folder behind."""
    return name.startswith(".") or name in {"__MACOSX", "__pycache__", "@eaDir", "Thumbs.db"}


def looks_like_image(path: Path) -> bool:
    """Judge by the suffix, so that a damaged image still counts; failing that, by content."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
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
    """An upright RGB image from a path, a PIL image or an array [H, W] or [H, W, 1|3|4]."""
    if not isinstance(source, str | os.PathLike | Image.Image):
        return _to_rgb(_from_array(source))
    name = "the image" if isinstance(source, Image.Image) else os.fspath(source)
    try:
        if isinstance(source, Image.Image):
            return _to_rgb(source)
        with Image.open(source, formats=FORMATS) as image:
            return _to_rgb(image)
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


def _to_rgb(image: Image.Image) -> Image.Image:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise InputError(
            f"{image.width} x {image.height} pixels is outside the limit of 1 to {MAX_PIXELS:,}."
        )
    image.load()
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        image = Image.fromarray(_to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Scale to 0..255 from the range that the type implies, or else from the range present."""
    if pixels.dtype == np.uint8:
        return pixels
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    if pixels.dtype.kind in "iu":
        fitting = [top for top in (255, 65535) if low >= 0 and high <= top]
        fitting = fitting[-1:] if pixels.dtype.itemsize == 2 else fitting
    else:  # Resampling overshoots a range a little.
        fitting = [top for top in (1, 255) if low >= -top / 4 and high <= top * 1.25]
        fitting = fitting if high <= 1.25 or high > 16 else []  # Such as normalised values.
    low, high = (0, fitting[0]) if fitting else (low, high)
    return np.rint((values - low) * 255 / (high - low or 1)).clip(0, 255).astype(np.uint8)


def _from_array(source: Any) -> Image.Image:
    pixels = np.asarray(source)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not shaped or pixels.size == 0 or pixels.dtype.kind not in "biuf":
        raise InputError(
            "An image is a path, a PIL image, or numbers shaped [H, W] or [H, W, 1|3|4]; "
            f"got {type(source).__name__} of {pixels.dtype} shaped {list(pixels.shape)}."
        )
    return Image.fromarray(_to_bytes(pixels))
