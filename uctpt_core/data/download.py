"""Fetching a named dataset from huggingface.co into the data root."""

import hashlib
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import HfApi, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers

from uctpt_core.data.archives import unpack
from uctpt_core.data.catalogue import DATASETS, Entry, Source, canonical
from uctpt_core.data.loading import MissingDataset, PathLike, load_dataset, root_folder
from uctpt_core.errors import InputError, first_line, unknown


def is_present(name: str, data_root: PathLike | None) -> bool:
    """Whether ``name`` can be read from the data root."""
    try:
        load_dataset(name, data_root)
    except MissingDataset:
        return False
    return True


def download(name: str, data_root: PathLike | None = None, endpoint: str | None = None) -> Path:
    """Fetch, check and unpack ``name`` unless it is there. An interrupted call resumes."""
    name, root = canonical(name), root_folder(data_root)
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS)
    entry = DATASETS[name]
    home = root / entry.home
    manual = (
        f"By hand: get it from {entry.manual}, so that the images lie in {home / entry.images}."
    )
    if is_present(name, root):
        return home
    if entry.source is None:
        raise InputError(f"{name} has no source that can be downloaded. {manual}")
    if home.exists() and any(home.iterdir()):
        raise InputError(f"{home} exists but is not a whole {name}; move it away first. {manual}")
    staging = root / ".downloads" / entry.home
    staging.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(staging.with_suffix(".lock")):
            if not is_present(name, root):
                files = _fetch(entry.source, staging, HfApi(endpoint))
                _install(files, staging / "unpacked", entry, home)
            shutil.rmtree(staging, ignore_errors=True)
    except Exception as error:  # The network, the disk and the archives each have their own.
        raise InputError(f"Could not get {name}: {first_line(error)}\n{manual}") from error
    return home


def download_size(name: str, endpoint: str | None = None) -> int | None:
    """How many bytes fetching ``name`` takes; None if it has no source, or that is not reached."""
    source = DATASETS[canonical(name)].source
    try:
        return sum(file.size for file in _files_of(source, HfApi(endpoint))) if source else None
    except Exception:  # The download itself will name the cause.
        return None


def _files_of(source: Source, api: HfApi) -> list[RepoFile]:
    listing = api.list_repo_tree(
        source.repo, recursive=True, repo_type=source.kind, revision=source.revision
    )
    wanted = [f for f in listing if isinstance(f, RepoFile) and fnmatch(f.path, source.pattern)]
    if not wanted:
        raise InputError(f"{source.repo} has no {source.pattern}.")
    return wanted


def _fetch(source: Source, staging: Path, api: HfApi) -> list[Path]:
    where: dict[str, Any] = {"repo_type": source.kind, "revision": source.revision}
    wanted = _files_of(source, api)
    size = sum(file.size for file in wanted)
    print(f"Downloading {size / 1e6:,.1f} MB from {source.repo}.", file=sys.stderr, flush=True)
    return [
        _fetch_file(
            hf_hub_url(source.repo, file.path, endpoint=api.endpoint, **where),
            staging / file.path.replace("/", "-"),
            file.size,
            source.sha256 or (file.lfs.sha256 if file.lfs else None),
        )
        for file in sorted(wanted, key=lambda file: file.path)
    ]


def _fetch_file(url: str, path: Path, size: int, sha256: str | None) -> Path:
    # hf_hub_download discards a partial file when it is interrupted; this layer below it resumes.
    with path.open("ab") as file:
        if (have := file.tell()) < size:
            headers = build_hf_headers()
            http_get(url, file, resume_size=have, headers=headers, expected_size=size)
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if path.stat().st_size != size or sha256 not in (None, digest):
        path.unlink()
        raise InputError(f"{path.name} has the wrong size or SHA-256, and was deleted.")
    return path


def _install(files: list[Path], unpacked: Path, entry: Entry, home: Path) -> None:
    """Unpack aside and rename, so that ``home`` is never half full."""
    shutil.rmtree(unpacked, ignore_errors=True)
    unpacked.mkdir()
    for file in files:
        unpack(file, unpacked, entry)
    # Archives differ in how many folders they wrap around the dataset.
    marker = entry.images if entry.layout != "split" else entry.index
    inside_home = f"{entry.home}/"
    others = [p.removeprefix(inside_home) for p in entry.elsewhere if p.startswith(inside_home)]
    for folder in (unpacked, *sorted(unpacked.glob("*/")), *sorted(unpacked.glob("*/*/"))):
        if any((folder / name).exists() for name in (marker, *others)):
            folder.replace(home)
            return
    raise InputError(f"The download holds no {marker}.")
