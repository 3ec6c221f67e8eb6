"""Adding to a run so that a kill, a full disk or a second process loses nothing stored."""

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as parquet
from filelock import FileLock

from uctpt_core.errors import InputError
from uctpt_core.evaluation.manifest import MANIFEST, check_same_settings, read_manifest
from uctpt_core.evaluation.records import SCHEMA, STAMP, load_run, open_part, part_files, stamp
from uctpt_core.files import atomic_write

FLUSH_SECONDS = 3.0
GROUP_BYTES = 32 * 2**20
SEALED = "sealed-"  # Files so named are under version control, and are never rewritten.
OPTIONS = {"compression": "zstd", "write_page_checksum": True}
# For a folder: the name of the one file that it is to hold, and what makes its content.
Companions = dict[Path, tuple[str, Callable[[], bytes]]]


class Writer:
    """Rows go to small files that appear whole or not at all; :meth:`merge` joins them."""

    def __init__(self, folder: Path, wanted: dict[str, Any]) -> None:
        """Start the run that ``wanted`` describes, or join it if ``folder`` agrees with it."""
        self.folder, self.flushed = folder, time.monotonic()
        # One pair, so that Ctrl-C cannot part rows from the files that belong with them.
        self.pending: tuple[list[dict[str, Any]], Companions] = [], {}
        folder.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(folder / ".lock")
        with self.lock:
            if not (folder / MANIFEST).exists():
                if part_files(folder):
                    raise InputError(f"{folder} has records but no {MANIFEST} to describe them.")
                self._write(wanted | {"stamped": True})
        with self._manifest() as stored:
            check_same_settings(folder, stored, wanted)
            stored["dataset"] = wanted["dataset"]  # The images may have moved.
            for name, entry in wanted["methods"].items():
                known = stored["methods"].setdefault(name, entry)
                if known.get("behaviour", {}) is None:  # Its function failed at first.
                    known["behaviour"] = entry.get("behaviour")
        self.schema = stamped_schema(stored)
        self.skipped = set(stored["skipped"])
        self.unnamed = wanted["environments"]  # Reports name a machine only if it added rows.

    def add(self, rows: list[dict[str, Any]], companions: Companions | None = None) -> None:
        """Take one image's rows, and store what has gathered every few seconds.

        Each of the ``companions`` is stored before them, in place of its folder's other files.
        """
        if self.unnamed:
            with self._manifest() as stored:
                known = stored["environments"]
                known += [one for one in self.unnamed if one not in known]
            self.unnamed = []
        self.pending = self.pending[0] + rows, self.pending[1] | (companions or {})
        self.forget_skipped(self.skipped & {rows[0]["path"]})
        if time.monotonic() - self.flushed >= FLUSH_SECONDS:
            self.flush()

    def skip(self, path: str, reason: str) -> None:
        """Note an image that cannot be read."""
        with self._manifest() as stored:
            stored["skipped"][path] = reason

    def forget_skipped(self, paths: set[str]) -> None:
        """These have been mended or removed."""
        if paths:
            with self._manifest() as stored:
                stored["skipped"] = {k: v for k, v in stored["skipped"].items() if k not in paths}

    def flush(self) -> None:
        """Store the rows in hand."""
        rows, companions = self.pending
        for folder, (name, content) in companions.items():
            with atomic_write(folder / name) as file:
                file.write(content())
        if rows:
            with atomic_write(self.folder / "records" / f"part-{uuid.uuid4().hex}.parquet") as file:
                parquet.write_table(pa.Table.from_pylist(rows, self.schema), file, **OPTIONS)
        self.pending, self.flushed = ([], {}), time.monotonic()
        for folder, (name, _) in companions.items():
            for earlier in set(folder.iterdir()) - {folder / name}:
                earlier.unlink()

    def merge(self) -> None:
        """Join the files into one, in bounded memory, and only then delete them."""
        with self.lock:
            parts = loose_files(self.folder)
            if len(parts) < 2:
                return
            # Reading refuses a file from another run, which merging would pass off as ours.
            run = load_run(self.folder)
            run.records(columns=[])
            name = hashlib.sha256(" ".join(part.name for part in parts).encode()).hexdigest()[:12]
            target = self.folder / "records" / f"merged-{name}.parquet"
            with (
                atomic_write(target) as file,
                parquet.ParquetWriter(file, stamped_schema(run.manifest), **OPTIONS) as out,
            ):
                for group in _groups(parts):
                    out.write_table(group.sort_by([("method", "ascending"), ("path", "ascending")]))
            for part in parts:
                part.unlink()

    @contextmanager
    def _manifest(self) -> Iterator[dict[str, Any]]:
        with self.lock:
            stored = read_manifest(self.folder)
            yield stored
            if stored != read_manifest(self.folder):
                self._write(stored)

    def _write(self, manifest: dict[str, Any]) -> None:
        with atomic_write(self.folder / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode() + b"\n")


def loose_files(folder: Path) -> list[Path]:
    """A run's Parquet files that may still be joined."""
    return [part for part in part_files(folder) if not part.name.startswith(SEALED)]


def stamped_schema(manifest: dict[str, Any]) -> pa.Schema:
    """The columns, with the digests that tie a file to its run."""
    return SCHEMA.with_metadata({STAMP: json.dumps(stamp(manifest))})


def _groups(parts: list[Path]) -> Iterator[pa.Table]:
    """The parts' rows, each once, in tables of moderate size."""
    seen: set[tuple[str, str]] = set()
    batches, size = [], 0
    for part in parts:
        with open_part(part) as file:
            for batch in file.iter_batches(256):
                keys = list(
                    zip(batch["method"].to_pylist(), batch["path"].to_pylist(), strict=True)
                )
                batches.append(batch.filter([key not in seen for key in keys]))
                seen.update(keys)
                size += batch.nbytes
                if size >= GROUP_BYTES:
                    yield pa.Table.from_batches(batches).cast(SCHEMA)
                    batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches).cast(SCHEMA)
