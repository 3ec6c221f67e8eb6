"""Encoded views on disk, so that an image is encoded once for every method and ablation."""

import hashlib
import io
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from uctpt_core.files import atomic_write

# Raise this when a change to the views or the towers alters the features.
RECIPE = 1


class FeatureCache:
    """One checksummed ``.npz`` for each key, in ``$UCTPT_CACHE`` or the user's cache folder."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        root = folder or os.environ.get("UCTPT_CACHE") or user_cache_path("uctpt")
        self.folder = Path(root).expanduser() / "features"

    def get(self, key: Mapping[str, Any]) -> list[np.ndarray] | None:
        """The arrays stored under ``key``; None if there are none or they are damaged."""
        path = self._path(key)
        try:
            with path.open("rb") as file, np.load(file) as entry:
                arrays = [entry[f"arr_{index}"] for index in range(len(entry.files) - 1)]
                return arrays if entry["checksum"] == _checksum(path, arrays) else None
        except Exception:  # A damaged archive fails in many ways, and all mean "recompute".
            return None

    def put(self, key: Mapping[str, Any], arrays: Sequence[np.ndarray]) -> None:
        """Store ``arrays``. A cache that cannot be written slows a run but does not end it."""
        # In memory first: on a full disk, NumPy 2.1 leaves its archive open and prints a traceback.
        path, entry = self._path(key), io.BytesIO()
        np.savez(entry, *arrays, checksum=_checksum(path, arrays))
        try:
            with atomic_write(path) as file:
                file.write(entry.getvalue())
        except OSError as error:
            warnings.warn(f"Not caching features in {self.folder}: {error.strerror}", stacklevel=1)

    def info(self) -> dict[str, Any]:
        """Where the cache is, and how many entries and bytes it holds."""
        sizes = [path.stat().st_size for path in self.folder.glob("??/*.npz")]
        return {"folder": str(self.folder), "entries": len(sizes), "bytes": sum(sizes)}

    def clear(self) -> None:
        """Delete every entry, and whatever a killed writer left."""
        for path in [*self.folder.glob("??/*.npz"), *self.folder.glob("??/.*.partial")]:
            path.unlink(missing_ok=True)

    def _path(self, key: Mapping[str, Any]) -> Path:
        name = hashlib.sha256(json.dumps([RECIPE, key], sort_keys=True).encode()).hexdigest()[:40]
        return self.folder / name[:2] / f"{name}.npz"


def _checksum(path: Path, arrays: Sequence[np.ndarray]) -> str:
    """Covers the entry's name too, so that a file copied over another is noticed."""
    content = b"".join(str(array.shape).encode() + array.tobytes() for array in arrays)
    return hashlib.sha256(path.name.encode() + content).hexdigest()
