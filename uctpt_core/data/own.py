"""The user's own images: a folder, a CSV of paths and labels, or a split file."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from uctpt_core.data.dataset import (
    SPLITS,
    SYNSET,
    UNLABELLED,
    Dataset,
    Item,
    check_classes,
    match_key,
    split_name,
)
from uctpt_core.data.images import SUFFIXES, is_clutter
from uctpt_core.data.layouts import imagenet_classes, images_by_folder, split_file
from uctpt_core.data.textfiles import left_out, read_labels
from uctpt_core.errors import InputError, unknown

Labelled = tuple[str, str, str]  # where it was read, the image's path, and its label or ""
NO_LABEL = {"-1", "nan", "na", "n/a", "#n/a", "<na>", "null"}  # as programs write a missing one
# "001.Albatross", "01_cat" and "n02085620-Chihuahua"; but "2012 Acura" is a name as it stands.
NUMBER_BEFORE_NAME = re.compile(r"(?:(\d+)[._-]|n\d{8}[_ -]) ?(?=[^\W\d])")


def own_dataset(
    path: Path,
    images: Path | None,
    classes: Sequence[str] | None,
    split: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read ``path``. A file's image paths start from ``images``, or else from its own folder."""
    is_split_file = path.suffix.lower() == ".json" and path.is_file()
    if path.is_dir():
        folder, split = _folder_of_split(path, split, classes or ())
        # A class that one split lacks is still a class.
        parts = _splits_in(path).values() if folder != path else ()
        elsewhere = [[one.name for one in _subfolders(part)] for part in parts if part != folder]
        rows, every_label = _folder_rows(folder, elsewhere, classes)
    elif is_split_file:
        split = split or "test"
        names, listed = split_file(path, split, encoding)
        rows = [(str(path), item.path, names[item.label]) for item in listed]
    else:
        rows = _csv_rows(path, classes or (), split, encoding)
        every_label = [label for _, _, label in rows]
        for other in SPLITS if split and classes is None else ():
            # It may have no rows, or no labels; and the warnings have just been given.
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                every_label += [label for _, _, label in _csv_rows(path, (), other, encoding)]
    if not rows:
        raise InputError(f"No images in {path}" + (f" for the split {split}." if split else "."))
    if not path.is_dir():
        folder = _image_folder(path, images, [row[1] for row in rows])
    if is_split_file and classes is None:
        checked, labels = check_classes(names), [item.label for item in listed]
    else:
        checked = check_classes(_classes_of(every_label, path) if classes is None else classes)
        labels = _indices(rows, checked, getattr(classes, "ids", range(len(checked))))
    items: dict[str, int] = {}
    for (where, file, _), label in zip(rows, labels, strict=True):
        if items.setdefault(_as_on_disk(folder, file), label) != label:
            raise InputError(f"{where}: {file} is listed twice, with different labels.")
    left_out(path, len(rows) - len(items), "as already listed")
    name = path.resolve().name if path.is_dir() else path.stem
    listing = tuple(Item(*item) for item in items.items())
    return Dataset(name, folder, checked, listing, split=split or "all")


def _folder_of_split(
    folder: Path, split: str | None, classes: Sequence[str]
) -> tuple[Path, str | None]:
    """Subfolders called train, val and test are splits. One "train" among others is a class."""
    inside, parts = _subfolders(folder), _splits_in(folder)
    are_classes = parts.keys() <= {split_name(name) for name in classes}
    if not are_classes and (len(parts) > 1 or len(parts) == len(inside)):
        if (split or "test") not in parts:
            raise InputError(
                f"{folder} has no {split or 'test'} folder. Choose --split {' or '.join(parts)}."
            )
        return parts[split or "test"], split or "test"
    if split and split != split_name(folder.resolve().name):
        raise InputError(f"{folder} has no {split} folder, so it cannot be split.")
    return folder, split


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_dir() and not is_clutter(path.name)]


def _splits_in(folder: Path) -> dict[str, Path]:
    named = {split_name(path.name): path for path in _subfolders(folder)}
    return {name: path for name, path in named.items() if name in SPLITS}


def _folder_rows(
    folder: Path, elsewhere: list[list[str]], classes: Sequence[str] | None
) -> tuple[list[Labelled], list[str]]:
    """The images' rows; and every label, with those of the class folders that lie ``elsewhere``."""
    groups = images_by_folder(folder)
    names = [name for name in groups if name]
    for others in elsewhere if classes is None else ():
        if set(names) & set(others):  # Otherwise they are placeholders, such as "unknown".
            names = list(dict.fromkeys(names + others))
    labels = _folder_labels(folder, names, classes)
    if labels and "" in groups:
        message = f"{len(groups[''])} images in {folder} are in no class folder: unlabelled."
        warnings.warn(message, stacklevel=1)
    where = str(folder)
    rows = [(where, file, labels.get(name, "")) for name, files in groups.items() for file in files]
    return rows, list(labels.values())


def _folder_labels(folder: Path, names: list[str], classes: Sequence[str] | None) -> dict[str, str]:
    """The label that each subfolder stands for; nothing if they are mere albums."""
    keys = {match_key(name) for name in classes or ()}
    if not names or any(match_key(name) in keys for name in names):
        return {name: name for name in names}
    if all(name.isdecimal() for name in names):
        if classes is None:
            message = f"The numbers of the folders in {folder} serve as class names. See --classes."
            warnings.warn(message, stacklevel=1)
            return {name: name for name in names}
        if min(map(int, names)) in getattr(
            classes, "ids", range(len(classes))
        ):  # Otherwise they are years, or the like.
            return {name: str(int(name)) for name in names}
    labels = spelled_out(folder, names)
    if classes is None or any(match_key(label) in keys for label in labels.values()):
        return labels
    for name, label in labels.items():
        if SYNSET.fullmatch(name) or get_close_matches(match_key(label), keys, n=1, cutoff=0.75):
            raise InputError(f"{folder / name}: {unknown('label', label, classes)}")
    message = f"No folder in {folder} is named like a class, so its images are unlabelled."
    warnings.warn(message, stacklevel=1)
    return {}


def spelled_out(folder: Path, names: list[str]) -> dict[str, str]:
    """Class names for folders that are named by ImageNet's synsets, or numbered before a name."""
    if all(SYNSET.fullmatch(name) for name in names):
        known = dict(zip(*imagenet_classes("imagenet"), strict=True))
        if strange := [name for name in names if name not in known]:
            raise InputError(f"{folder / strange[0]} is not one of ImageNet's synsets; rename it.")
        # Two synsets share the name "missile", and two "sunglasses". They stay two classes.
        counts = Counter(known[name] for name in names)
        return {
            name: known[name] if counts[known[name]] == 1 else f"{known[name]} ({name})"
            for name in names
        }
    found = [match for name in names if (match := NUMBER_BEFORE_NAME.match(name))]
    bare = {match.string: match.string[match.end() :] for match in found}
    # Numbering starts at 0 or 1, or is padded with zeros. "3-wheeler" and "4-door" are names.
    numbers = [match[1] for match in found if match[1]]
    is_numbering = not numbers or any(number == "1" or number[0] == "0" for number in numbers)
    if is_numbering and len(set(bare.values())) == len(names):
        return bare
    return {name: name for name in names}


def _csv_rows(
    path: Path, classes: Collection[str], split: str | None, encoding: str | None
) -> list[Labelled]:
    keys, rows, missing = {match_key(name) for name in classes}, [], []
    for line, file, label in read_labels(path, encoding, split):
        if match_key(label) not in keys:
            label = re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)  # pandas writes 3 as 3.0 beside a gap.
            if label.lower() in NO_LABEL:
                missing.append(label)
                label = ""
        rows.append((f"{path}, line {line}", file, label))
    if "-1" in missing and {label for _, _, label in rows} == {"", "1"}:
        raise InputError(f"{path} has the labels -1 and 1, but -1 means no label. Use 0 and 1.")
    if missing:
        message = f"{path}: {len(missing)} images with a label such as {missing[0]} are unlabelled."
        warnings.warn(message, stacklevel=1)
    return rows


def _classes_of(labels: list[str], path: Path) -> list[str]:
    spellings: dict[str, str] = {}
    for label in filter(None, labels):
        spellings.setdefault(match_key(label), label)
    if not spellings:
        raise InputError(
            f"{path} has no labels. Name the classes with --classes or --classes-file."
        )
    if not path.is_dir() and all(re.fullmatch(r"-?[\d.,]+", key) for key in spellings):
        raise InputError(
            f"{path} has numbers for labels. Name them with --classes or --classes-file."
        )
    return [spellings[key] for key in sorted(spellings)]


def _indices(rows: list[Labelled], classes: Sequence[str], ids: Sequence[int]) -> list[int]:
    """Each label's place in ``classes``: by name, or among their ``ids`` if none is a name."""
    places = {match_key(name): index for index, name in reversed(list(enumerate(classes)))}
    if not any(match_key(label) in places for _, _, label in rows if label):
        places = {str(number): index for index, number in enumerate(ids)}
    places[""] = UNLABELLED
    for where, _, label in rows:
        if match_key(label) not in places:
            raise InputError(f"{where}: {unknown('label', label, classes)}")
    return [places[match_key(label)] for _, _, label in rows]


def _image_folder(index: Path, given: Path | None, files: list[str]) -> Path:
    """The folder given; or the file's own, or the only one beside it that holds the images."""

    def holds(folder: Path) -> bool:
        return any((folder / _as_on_disk(folder, file)).is_file() for file in files[:50])

    if holds(given or index.parent):
        return given or index.parent
    beside = [] if given else [path for path in sorted(index.parent.iterdir()) if holds(path)]
    if len(beside) == 1:
        return beside[0]
    if not beside and Path(files[0]).suffix.lower() not in SUFFIXES:
        raise InputError(f"{index} lists images with no extension, such as {files[0]}. Add it.")
    where = f"in both {beside[0]} and {beside[1]}" if beside else f"not in {given or index.parent}"
    raise InputError(
        f"{index} lists images such as {files[0]}, which are {where}. "
        "Give their folder with --data-root."
    )


def _as_on_disk(folder: Path, file: str) -> str:
    """macOS stores accents decomposed, and most editors write them composed."""
    file = Path(file).as_posix()
    if file.isascii():
        return file
    forms = (file, unicodedata.normalize("NFC", file), unicodedata.normalize("NFD", file))
    return next((form for form in forms if (folder / form).exists()), file)
