"""A mark of what a dataset yields, so that two which differ never pass for one."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np

from uctpt_core.data.dataset import Dataset
from uctpt_core.data.images import image_digest, read_image
from uctpt_core.errors import InputError

SAMPLED = 16  # How many images are read here. A dataset made by hand is known by these alone.


@contextmanager
def same_draws() -> Iterator[None]:
    """Seed the generators that a random transform draws from, and then put the caller's back."""
    import torch  # Only a dataset in memory needs it.

    before = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seed(0)
        try:
            yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])


def pixel_digest(image: Any) -> str:
    """That of an image, or of a list's first and last view; nothing if it is unreadable."""
    if isinstance(image, list | tuple) and image and hasattr(image[0], "detach"):
        ends = (view.detach().float().cpu().numpy().tobytes() for view in (image[0], image[-1]))
        return hashlib.sha256(b"".join(ends)).hexdigest()
    try:
        return image_digest(read_image(image))
    except InputError:
        return ""


def sample_digests(dataset: Dataset) -> list[str]:
    """Those of a few images; none if a transform is random in a way that we cannot seed."""

    def read() -> list[str]:
        items, digests = sorted(dataset.items), []
        with same_draws() if dataset.fetch else nullcontext():
            for item in items[:: 1 + len(items) // SAMPLED]:
                with suppress(OSError):
                    digests.append(pixel_digest(dataset.image(item.path)))
        return digests

    first = read()
    return first if not dataset.fetch or first == read() else []


def digest_of(dataset: Dataset) -> str:
    """From every item's name, label and size or pixels, and from the pixels of a sample."""
    items = sorted(dataset.items)
    marks: list[Any] = [items, dataset.pixels]
    if not dataset.fetch:
        files = [dataset.folder / item.path for item in items]
        marks += [file.stat().st_size for file in files if file.is_file()]
    marks += sample_digests(dataset)
    return hashlib.sha256(ascii(marks).encode()).hexdigest()[:16]
