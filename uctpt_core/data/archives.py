"""Unpacking downloads into image folders, writing nothing outside the target."""

import json
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow.parquet as parquet

from uctpt_core.data.catalogue import Entry
from uctpt_core.data.layouts import imagenet_classes
from uctpt_core.errors import InputError


def unpack(file: Path, target: Path, entry: Entry) -> None:
    """Unpack a zip, a WebDataset shard of ImageNet or a Parquet table of images."""
    if file.suffix == ".parquet":
        _unpack_table(file, target, entry)
    elif file.suffix == ".tar":
        _unpack_shard(file, target / entry.images)
    else:
        _unpack_zip(file, target)


def _inside(target: Path, name: str) -> Path:
    """Where ``name`` goes. Members are only ever written as plain files, never as links."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or ":" in name.split("/")[0]:
        raise InputError(f"The archive holds an unsafe path, {name!r}.")
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    return target / path


def _unpack_zip(file: Path, target: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        # CoOp's few-shot caches are pickles, which nothing here should ever load.
        members = [m for m in archive.infolist() if not m.filename.endswith(("/", ".pkl"))]
        needed = sum(member.file_size for member in members)
        if needed > shutil.disk_usage(target).free:
            raise InputError(f"Unpacking {file.name} needs {needed / 1e9:.1f} GB of free disk.")
        for member in members:
            with archive.open(member) as source, _inside(target, member.filename).open("wb") as out:
                shutil.copyfileobj(source, out)


def _unpack_shard(file: Path, target: Path) -> None:
    """Each image ``KEY.jpg`` has its label in ``KEY.cls``."""
    synsets, _ = imagenet_classes("imagenet")
    with tarfile.open(file) as archive:

        def files() -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield PurePosixPath(member.name), content

        labels = {path.stem: int(data.read()) for path, data in files() if path.suffix == ".cls"}
        for path, data in files():
            if path.suffix != ".cls":
                name = f"{synsets[labels[path.stem]]}/{file.stem}-{path.name}"
                _inside(target, name).write_bytes(data.read())


def _unpack_table(file: Path, target: Path, entry: Entry) -> None:
    """Rows of image, label and perhaps domain. The schema names the numbered labels."""
    table = parquet.ParquetFile(file)
    described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})

    def name_of(row: dict[str, Any], column: str) -> str:
        return (
            row[column] if isinstance(row[column], str) else features[column]["names"][row[column]]
        )

    rows = (row for batch in table.iter_batches(256) for row in batch.to_pylist())
    for number, row in enumerate(rows):
        image = row.get("image") or row["img"]
        original = PurePosixPath(row.get("filename") or image.get("path") or "image.png").name
        top = name_of(row, "domain") if "domain" in row else entry.images
        path = f"{top}/{original}"
        if "label" in row:
            path = f"{top}/{name_of(row, 'label')}/{file.stem}-{number}-{original}"
        _inside(target, path).write_bytes(image["bytes"])
        if entry.layout == "list":
            with _inside(target, f"{top}_test.txt").open("a", encoding="utf-8") as listing:
                listing.write(f"{path} {row['label']}\n")
