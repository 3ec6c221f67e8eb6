"""Writing files: never over an input, and so that a reader sees all of a file or none."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from uctpt_core.errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside ``path`` under a hidden name, and rename once the bytes are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_folder(folder: Path) -> None:
    """Refuse a folder that files cannot be written in. It is not created."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error


def check_output(file: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output file that cannot be written, or that is an input by any name or link."""
    if file.is_dir():
        raise InputError(f"Cannot write {file}: it is a folder.")
    check_folder(file.parent)
    target = file.resolve()  # This also sees through "new/../labels.csv", which does not exist yet.
    if target.exists():
        for source in inputs:
            if source.exists() and target.samefile(source):
                raise InputError(f"Writing {file} would replace the input {source}.")
