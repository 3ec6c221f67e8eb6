"""From pixel values of any depth to 0..255. The manual's page on datasets states the rule."""

import warnings

import numpy as np

USUAL_BITS = (8, 10, 12, 14, 16)
OVERSHOOT = 0.25  # How far resampling may carry floats beyond their range.
ROUNDING = 0.05  # A float this little below zero is not taken as a sign of the range -1 to 1.


def to_bytes(
    pixels: np.ndarray, white: float | None = None, no_data: float | None = None
) -> np.ndarray:
    """Scale so that the declared ``white``, or else the top of the range present, becomes 255.

    Pixels that equal ``no_data``, or are not finite, turn black and do not count as present.
    """
    if pixels.dtype == np.uint8 and white in (None, 255) and no_data is None:
        return pixels
    values = pixels.astype(np.float64 if pixels.dtype.itemsize > 2 else np.float32)
    present = np.isfinite(values)
    if no_data is not None:
        present &= pixels != no_data  # In the pixels' own type, where the two round alike.
    if not present.any():
        return np.zeros(pixels.shape, np.uint8)
    low, high = float(values[present].min()), float(values[present].max())
    if white:
        low, high = 0, white
    elif pixels.dtype.kind in "iu":
        low, high = _integer_range(low, high)
    else:
        low, high = _float_range(low, high)
    scaled = (np.where(present, values, low) - low) * 255 / (high - low or 1)
    return np.rint(scaled).clip(0, 255).astype(np.uint8)


def _integer_range(low: float, high: float) -> tuple[float, float]:
    """Sensors give 10, 12 or 14 bits, and files store them in 16 without saying so."""
    for bits in USUAL_BITS:
        if low >= 0 and high < 2**bits:
            return 0, 2**bits - 1
    return low, high


def _float_range(low: float, high: float) -> tuple[float, float]:
    if low >= -1 - OVERSHOOT and high <= 1 + OVERSHOOT:
        if low >= -ROUNDING or (low >= -OVERSHOOT and high > 1):
            return 0, 1
        if low >= -OVERSHOOT:
            warnings.warn(
                "An image has a few negative values: taking its range as -1 to 1.", stacklevel=1
            )
        return -1, 1
    # Normalised values end near 3, and are not a very dark picture on the scale of 255.
    if low >= -255 * OVERSHOOT and 16 < high <= 255 * (1 + OVERSHOOT):
        return 0, 255
    return low, high
