"""The ways in which datasets lie on disk. Each reader gives (class names, items)."""

import re
from collections import defaultdict
from pathlib import Path

from uctpt_core.data.dataset import Item
from uctpt_core.data.images import find_images
from uctpt_core.data.textfiles import read_json, read_text
from uctpt_core.errors import InputError

Listing = tuple[list[str], list[Item]]
# The remote-sensing sets run their words together.
COMPOUND = re.compile(
    r"^(bare|baseball|dense|golf|medium|parking|railway|sparse|storage|tennis)"
    r"(land|diamond|field|residential|course|lot|station|tanks|court)$"
)


def split_file(path: Path, split: str = "test", encoding: str | None = None) -> Listing:
    """CoOp's JSON: ``{"test": [[path, label, class name], ...]}``. Labels come from the file."""
    splits = read_json(path, encoding)
    if not isinstance(splits, dict) or not isinstance(splits.get(split), list):
        raise InputError(f'{path} has no "{split}" list of [path, label, class name] rows.')
    names: dict[int, str] = {}
    for part in ("test", "val", "train"):  # A class may have no test image.
        rows = splits.get(part) or []
        for row in rows if isinstance(rows, list) else [rows]:
            if not isinstance(row, list) or [type(cell) for cell in row] != [str, int, str]:
                raise InputError(f"{path}: {row!r} is not [path, label, class name].")
            if names.setdefault(row[1], row[2]) != row[2]:
                raise InputError(f"{path}: label {row[1]} is {names[row[1]]!r} and {row[2]!r}.")
    items = [Item(file.replace("\\", "/"), label) for file, label, _ in splits[split]]
    return _in_label_order(names, path), items


def aircraft(path: Path) -> Listing:
    """Lines of "image-id variant", in the class order of ``variants.txt`` beside them."""
    classes = [name for name in read_text(path.with_name("variants.txt")).splitlines() if name]
    items = []
    for line in filter(None, read_text(path).splitlines()):
        image, _, variant = line.partition(" ")
        if variant not in classes:
            raise InputError(f"{path}: {variant!r} is not in variants.txt.")
        items.append(Item(f"{image}.jpg", classes.index(variant)))
    return classes, items


def domain_list(path: Path) -> Listing:
    """DomainNet's lines of "domain/class/file label". Other lists name classes this one lacks."""

    def read(file: Path) -> list[Item]:
        rows = [
            re.fullmatch(r"(.+/.+) (\d+)", line) for line in read_text(file).splitlines() if line
        ]
        if not all(rows):
            raise InputError(f'{file} has a line that is not "domain/class/file label".')
        return [Item(row[1], int(row[2])) for row in rows if row]

    lists = [*path.parent.glob("*_test.txt"), *path.parent.glob("*_train.txt")]
    names = {item.label: item.path.split("/")[-2] for file in lists for item in read(file)}
    return _in_label_order(names, path), read(path)


def images_by_folder(folder: Path) -> dict[str, list[str]]:
    """The images below each subfolder, by its name; those lying loose are under ""."""
    groups = defaultdict(list)
    for image in find_images(folder):
        relative = image.relative_to(folder)
        groups[relative.parts[0] if len(relative.parts) > 1 else ""].append(relative.as_posix())
    return dict(groups)


def class_folders(folder: Path, last_fifth: bool = False, split: str = "test") -> Listing:
    """One folder a class.

    RemoteCLIP tests on the ``last_fifth`` of each, by file name, and trains on the rest.
    """
    groups = {name: paths for name, paths in images_by_folder(folder).items() if name}
    if last_fifth:
        for name, paths in groups.items():
            cut = len(paths) * 4 // 5
            groups[name] = {"train": paths[:cut], "val": [], "test": paths[cut:]}[split]
    return _listing(groups)


def name_prefixes(folder: Path) -> Listing:
    """RSICD's ``airport_12.jpg``. Files named by a number alone have no class."""
    groups = defaultdict(list)
    for image in find_images(folder):
        if name := image.stem.rpartition("_")[0]:
            groups[name].append(image.relative_to(folder).as_posix())
    return _listing(groups)


def imagenet_classes(variant: str) -> tuple[list[str], list[str]]:
    """The synsets of ImageNet or of its -A or -R subset, from timm, and open_clip's names."""
    from open_clip import IMAGENET_CLASSNAMES  # Both import torch, which other layouts do without.
    from timm.data import ImageNetInfo

    every = ImageNetInfo().label_names()
    synsets = every
    if variant in ("imagenet-a", "imagenet-r"):
        synsets = read_text(_timm_info() / f"{variant.replace('-', '_')}_synsets.txt").split()
    names = dict(zip(every, IMAGENET_CLASSNAMES, strict=True))
    return synsets, [names[synset] for synset in synsets]


def imagenet_folders(folder: Path, variant: str) -> Listing:
    """Folders named by synset or, in ImageNet-V2, by the label itself (so 10 follows 9)."""
    synsets, classes = imagenet_classes(variant)
    labels = {synset: label for label, synset in enumerate(synsets)}
    items = []
    for name, paths in images_by_folder(folder).items():
        numbered = name.isdecimal() and int(name) < len(classes)
        if not numbered and name not in labels:
            place = f"{name!r} is not a class" if name else "images lie outside the class folders"
            raise InputError(f"In {folder}, {place} of {variant}.")
        items += [Item(path, int(name) if numbered else labels[name]) for path in paths]
    return classes, items


def _timm_info() -> Path:
    import timm.data

    return Path(timm.data.__file__).with_name("_info")


def _listing(groups: dict[str, list[str]]) -> Listing:
    names = sorted(groups)
    items = [Item(path, label) for label, name in enumerate(names) for path in groups[name]]
    return [_spaced(name) for name in names], items


def _spaced(name: str) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return COMPOUND.sub(r"\1 \2", name).replace("mobilehomepark", "mobile home park")


def _in_label_order(names: dict[int, str], path: Path) -> list[str]:
    if missing := set(range(len(names))) - set(names):
        raise InputError(f"{path}: labels must count from 0, but no row has label {min(missing)}.")
    return [names[label] for label in range(len(names))]
