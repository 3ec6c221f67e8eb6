"""A mark of what a dataset yields, so that two which differ never pass for one."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from uctpt_core.data.dataset import Dataset
from uctpt_core.data.images import image_digest, read_image
from uctpt_core.errors import InputError

SAMPLED = 16  # How many images are read here. A dataset made by hand is known by these alone.


def steady_digest(read: Callable[[], Any]) -> str:
    """The digest of the image that ``read`` gives; nothing if it is unreadable or random."""
    try:
        first, again = (image_digest(read_image(read())) for _ in range(2))
    except (InputError, OSError):
        return ""
    return first if first == again else ""


def digest_of(dataset: Dataset) -> str:
    """From every item's name, label and size or pixels, and from the pixels of a sample."""
    items = sorted(dataset.items)
    marks: list[Any] = [items, dataset.pixels]
    if not dataset.fetch:
        files = [dataset.folder / item.path for item in items]
        marks += [file.stat().st_size for file in files if file.is_file()]
    sample = items[:: 1 + len(items) // SAMPLED]
    marks += [steady_digest(partial(dataset.image, item.path)) for item in sample]
    return hashlib.sha256(ascii(marks).encode()).hexdigest()[:16]
