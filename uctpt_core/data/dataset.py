"""A list of images with class names, and its seeded subsets."""

import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from uctpt_core.errors import MAX_CLASSES, InputError
from uctpt_core.seeds import stream

UNLABELLED = -1


class Item(NamedTuple):
    """One image: its path from the dataset's folder, and its class index."""

    path: str
    label: int


@dataclass(frozen=True)
class Dataset:
    """Images to classify, and the parts of the protocol that depend on the set."""

    name: str
    folder: Path
    classes: tuple[str, ...]
    items: tuple[Item, ...]
    full_size: int | None = None  # of the paper's test split, where there is one
    augmix: bool = True
    natural_shift: bool = False
    source: str | None = None  # the path of a dataset that is not in the catalogue


def balanced_order(items: Sequence[Item], seed: int) -> list[Item]:
    """The items shuffled so that every prefix is as class-balanced as it can be.

    A subset is a prefix of this order, so a larger one contains a smaller one.
    """
    by_class: defaultdict[int, list[Item]] = defaultdict(list)
    for item in sorted(items, key=lambda item: stream(seed, "order", item.path).random()):
        by_class[item.label].append(item)
    turn = {label: stream(seed, "class", label).random() for label in by_class}
    ranked = [(rank, item) for members in by_class.values() for rank, item in enumerate(members)]
    return [item for _, item in sorted(ranked, key=lambda pair: (pair[0], turn[pair[1].label]))]


def clean_name(name: str) -> str:
    """One spelling for the same name: composed accents, single spaces, no invisible marks."""
    visible = name.replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def match_key(name: str) -> str:
    """What two names share when they differ only in case, underscores or a final full stop."""
    return clean_name(unicodedata.normalize("NFKC", name).replace("_", " ")).casefold().rstrip(".")


def check_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Cleaned class names, or an error that says what is wrong with them."""
    if isinstance(names, str):
        raise InputError(f"Classes are a list of names, not one string: got {names[:40]!r}.")
    classes = tuple(clean_name(str(name)) for name in names)
    if len(classes) < 2:
        raise InputError(f"At least two classes are needed; got {len(classes)}.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{len(classes):,} classes is over the limit of {MAX_CLASSES:,}.")
    keys = [match_key(name) for name in classes]
    if "" in keys:
        raise InputError(f"Class name number {keys.index('') + 1} is empty.")
    if repeated := [name for name, count in Counter(keys).items() if count > 1]:
        message = f"Duplicate class names will share their probability: {', '.join(repeated[:5])}."
        warnings.warn(message, stacklevel=3)
    return classes
