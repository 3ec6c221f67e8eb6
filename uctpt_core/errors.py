"""The errors that a user's input can raise, and the limits that they enforce."""

import re
from collections.abc import Collection
from difflib import get_close_matches

MAX_PIXELS = 170_000_000
MAX_CLASSES = 100_000
MAX_VIEWS = 4_096
FULL = re.compile("allocate memory|not enough memory|out of memory|ALLOC_FAILED")


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause."""


class MissingModel(InputError):
    """A model's weights could not be downloaded or read."""


def unknown(kind: str, name: object, known: Collection[str]) -> InputError:
    """The error for a name that is not among ``known``, with the nearest that is."""
    folded = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    choices = f" Choose from: {', '.join(known)}." if len(known) <= 16 else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{choices}")


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """The CPU allocator and the CUDA libraries have no error class for this, only words."""
    return type(error).__name__ == "OutOfMemoryError" or bool(FULL.search(str(error)))


def check_pixel_count(width: int, height: int) -> None:
    """Refuse an image with no pixels, or with more than memory should be asked to hold."""
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"{width} x {height} pixels is outside the limit of 1 to {MAX_PIXELS:,}.")
