"""A list of images with class names, and its seeded subsets."""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from uctpt_core.errors import MAX_CLASSES, InputError, unknown
from uctpt_core.seeds import stream

UNLABELLED = -1
SET_BY_THE_DATASET = ("augmix", "natural_shift", "descriptions")  # unless a method states them
SYNSET = re.compile(r"n\d{8}")
SPLITS = ("test", "val", "train")
SPLIT_SPELLINGS = {"testing": "test", "valid": "val", "validation": "val", "training": "train"}


class Item(NamedTuple):
    """One image: its path from the dataset's folder, and its class index."""

    path: str
    label: int


@dataclass(frozen=True)
class Dataset:
    """Images to classify, and the settings that depend on the set. :func:`load_dataset` makes one.

    Args:
        name: What a run's records and tables call it.
        folder: Where the items' paths start.
        classes: The class names.
        items: Each image's path and class index, which is -1 if it has no label.
        full_size: How many images the paper's test split has, where there is one.
        augmix: Whether to distort the random crops with AugMix. A method may state otherwise.
        natural_shift: Whether to take the papers' smaller λ for ImageNet's variants.
        source: The path of a dataset that is not one of the papers'.
        split: "test", "val" or "train", where the data is divided.
        descriptions: More sentences for the classes, by name.
        fetch: For a dataset in memory, from an item's path to its image or its list of views.
        encoding: That of the file which lists the images, if it had to be given.
        pixels: For a dataset in memory, a digest of all its images.
    """

    name: str
    folder: Path
    classes: tuple[str, ...]
    items: tuple[Item, ...]
    full_size: int | None = None
    augmix: bool = True
    natural_shift: bool = False
    source: str | None = None
    split: str = "all"
    descriptions: Mapping[str, Sequence[str]] | None = None
    fetch: Callable[[str], Any] | None = None
    encoding: str | None = None
    pixels: str | None = None

    def image(self, path: str) -> Any:
        """What a classifier takes for the item at ``path``: its file, or the image in memory."""
        return self.fetch(path) if self.fetch else self.folder / path


def split_name(text: str) -> str:
    """One spelling for a split, such as "val" for "Validation"."""
    return SPLIT_SPELLINGS.get(text.lower(), text.lower())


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
    names = list(_names_in(names) if isinstance(names, Mapping) else names)
    if nested := [name for name in names if isinstance(name, list | tuple | set | dict | None)]:
        raise InputError(
            f"A class name must be text; got {nested[0]!r}. "
            "To give a class several sentences, write {name: [sentence, ...]}."
        )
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


def check_renaming(dataset: str, old: Sequence[Any], new: Sequence[str]) -> None:
    """New names take the place of the old one by one, so they must keep their order."""
    if len(new) != len(old):
        raise InputError(f"{dataset} has {len(old)} classes, but {len(new)} names were given.")
    keys = [match_key(str(name)) for name in old]
    for name, key in zip(new, keys, strict=True):
        if match_key(name) != key and match_key(name) in keys:
            raise InputError(
                f"Names for {dataset} must follow its own order; {name!r} is out of place."
            )


def descriptions_in(classes: Any) -> dict[str, list[str]]:
    """The sentences in a class list of the form ``{name: [sentence, ...]}``; otherwise none."""
    if not isinstance(classes, Mapping):
        return {}
    if not all(isinstance(value, list | tuple) for value in classes.values()):
        return {}
    if any(SYNSET.fullmatch(str(value[0])) for value in classes.values() if value):
        return {}  # {"0": ["n01440764", "tench"]} is no class called "0".
    return {str(name): list(sentences) for name, sentences in classes.items()}


def sentences_by_class(
    classes: Sequence[str], descriptions: Iterable[tuple[str, Sequence[str]]]
) -> list[list[str]]:
    """Each class's descriptions, in the order of ``classes``. A class may have none."""
    found: dict[str, list[str]] = {match_key(name): [] for name in classes}
    for name, sentences in descriptions:
        if match_key(name) not in found:
            raise unknown("class among the descriptions:", name, classes)
        if not all(sentence.strip() for sentence in sentences):
            raise InputError(f"One of the descriptions of {name!r} is empty.")
        words = str(name).replace("_", " ")
        filled = [one.replace("{name}", "{}").replace("{}", words) for one in sentences]
        found[match_key(name)] += filled
    return [found[match_key(name)] for name in classes]


def _names_in(classes: Mapping[Any, Any]) -> list[Any]:
    """The names in ``{name: [sentence, ...]}``, ``{index: name}`` or ``{name: index}``."""
    if descriptions_in(classes) or not classes:
        return list(classes)
    if all(isinstance(value, Integral) for value in classes.values()):
        by_index = {int(index): name for name, index in classes.items()}
    elif all(str(key).isdecimal() for key in classes):
        by_index = {int(index): name for index, name in classes.items()}
    else:
        key, value = next(iter(classes.items()))
        raise InputError(
            f"Is {key!r} the class name, or {value!r}? A dictionary of classes must be "
            "{name: [sentence, ...]}, {index: name} or {name: index}."
        )
    if sorted(by_index) != list(range(len(classes))):
        raise InputError(f"The class indices must be 0 to {len(classes) - 1}, each once.")
    return [by_index[index] for index in sorted(by_index)]
