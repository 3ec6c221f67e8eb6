"""A practitioner's task from Caltech101: ten easy classes, and strangers that belong to none."""

from dataclasses import replace

from uctpt_core.data.dataset import UNLABELLED, Dataset, Item, balanced_order

NAME = "everyday"
# Caltech101's name for each class, and ours.
KNOWN = {
    "camera": "camera",
    "cup": "cup",
    "dalmatian": "dog",
    "electric_guitar": "guitar",
    "elephant": "elephant",
    "face": "person",
    "laptop": "laptop",
    "motorbike": "motorbike",
    "pizza": "pizza",
    "umbrella": "umbrella",
}
NEARLY_KNOWN = ("buddha", "ewer", "mandolin", "snoopy")  # no fair strangers


def everyday(caltech: Dataset) -> Dataset:
    """Caltech101 under the ten classes. An image of any other class has no label."""
    labels = {name: label for label, name in enumerate(KNOWN)}
    items = tuple(
        Item(path, labels.get(caltech.classes[label], UNLABELLED)) for path, label in caltech.items
    )
    return replace(caltech, name=NAME, classes=tuple(KNOWN.values()), items=items)


def known_and_strangers(caltech: Dataset, count: int | None) -> list[str]:
    """``count`` paths: known images and strangers by turns, each spread over their classes."""
    named = [(path, caltech.classes[label]) for path, label in balanced_order(caltech.items, 0)]
    known = [path for path, name in named if name in KNOWN]
    strangers = [path for path, name in named if name not in (*KNOWN, *NEARLY_KNOWN)]
    return [path for pair in zip(known, strangers, strict=False) for path in pair][:count]
