import json
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import uctpt_core as uctpt
from tiny import picture, write_tiny_clip

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

SHARED = Path(os.environ.get("UCTPT_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UCTPT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"needs the reference outputs and images in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def tiny_name(tmp_path_factory):
    return write_tiny_clip(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny(tiny_name):
    return uctpt.load_model(tiny_name, "cpu")


def downloaded(name):
    try:
        return uctpt.load_model(name, "cpu")
    except uctpt.InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def small():
    return downloaded("small")


@pytest.fixture(scope="session")
def siglip():
    return downloaded("siglip")


@pytest.fixture
def views():
    """Sixteen views that differ enough for their pseudo-labels to disagree."""
    generator = torch.Generator().manual_seed(0)
    colours = 2 * torch.randn(16, 3, 1, 1, generator=generator)
    return colours + torch.randn(16, 3, 32, 32, generator=generator)


def write_images(folder, paths):
    for index, path in enumerate(paths):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        picture(index).save(folder / path)


def write_split(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"train": [], "val": [], "test": rows}))


@pytest.fixture
def animals(tmp_path):
    """Three class folders of four images."""
    folder = tmp_path / "animals"
    write_images(folder, [f"{name}/{i}.png" for name in ("cat", "dog", "owl") for i in range(4)])
    return folder


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs CUDA")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(scope="module")
def clip():
    """Unlike the others, these weights may be out of reach in CI too."""
    try:
        return uctpt.load_model("ViT-B-16", "cpu")
    except uctpt.InputError as error:
        pytest.skip(f"OpenAI's weights cannot be had. {str(error).splitlines()[0]}")
