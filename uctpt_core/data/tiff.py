"""TIFF files, which medical and satellite images fill in many more ways than Pillow reads."""

import os
import warnings

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from uctpt_core.data.depth import to_bytes
from uctpt_core.errors import InputError, check_pixel_count

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_tiff(path: str | os.PathLike[str]) -> tuple[Image.Image, int]:
    """The first page as an 8-bit image, and its EXIF orientation."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        check_pixel_count(page.imagewidth, page.imagelength)
        _check_pages(file, path)
        has_alpha = any(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples)
        bands = page.samplesperpixel - has_alpha
        if bands not in ((4,) if page.photometric == PHOTOMETRIC.SEPARATED else (1, 3)):
            raise _too_many_bands(bands)
        pixels = page.asarray()
        pixels = (
            np.moveaxis(pixels, page.axes.index("S"), -1) if "S" in page.axes else pixels[..., None]
        )
        image = _colours(page, pixels[..., :bands])
        if has_alpha:
            opaque = 1 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
            image = image.convert("RGB")
            image.putalpha(Image.fromarray(to_bytes(pixels[..., -1], opaque)))
        return image, page.tags.valueof("Orientation", 1)


def _check_pages(file: tifffile.TiffFile, path: str | os.PathLike[str]) -> None:
    """Bands are also stored as pages. So are a scan's sheets, of which the first will do."""
    series, page = file.series[0], file.pages.first
    if series.size > page.size:
        if file.is_shaped or "C" in series.axes:
            raise _too_many_bands(min(series.shape))
        warnings.warn(f"{path} has several pages; reading the first.", stacklevel=1)


def _too_many_bands(count: int) -> InputError:
    return InputError(
        f"it is a multi-band TIFF with {count} bands. Save one band, or three as RGB."
    )


def _colours(page: tifffile.TiffPage, samples: np.ndarray) -> Image.Image:
    """An image from the page's colour ``samples`` [H, W, bands]."""
    kind = page.photometric
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return Image.fromarray(to_bytes(page.colormap.T)[samples[..., 0].astype(int)])
    no_data = page.nodata if "GDAL_NODATA" in page.tags else None
    pixels = to_bytes(samples, _declared_white(page), no_data)
    if kind == PHOTOMETRIC.MINISWHITE:
        pixels = 255 - pixels
    modes: dict[int, str] = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.CIELAB: "LAB"}
    if page.compression != tifffile.COMPRESSION.JPEG:  # The JPEG decoder has already made RGB.
        modes[PHOTOMETRIC.YCBCR] = "YCbCr"
    if kind in modes:
        return Image.frombytes(modes[kind], pixels.shape[1::-1], pixels.tobytes())
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _declared_white(page: tifffile.TiffPage) -> int | None:
    """The value of white, if the file says more than which whole bytes hold its numbers."""
    if page.dtype is None or page.dtype.kind not in "bu":
        return None
    if largest := page.tags.valueof("MaxSampleValue"):
        return int(np.max(largest))
    return None if page.bitspersample in (16, 32, 64) else 2**page.bitspersample - 1
