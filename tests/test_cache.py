"""The feature cache."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import uctpt_core as uctpt
from tiny import CLASSES, picture, write_tiny_clip
from uctpt_core.cli import main
from uctpt_core.features import cache_key, encode_image, view_settings


def refuse(views):
    raise AssertionError("the image tower ran")


@pytest.mark.parametrize("layer", [1, 2])
def test_cached_equals_uncached_at_any_conditioning_layer(tiny, layer):
    cache, options = uctpt.FeatureCache(), {"injection": "vector", "image_layer": layer}
    uctpt.Classifier(tiny, CLASSES, "tpt", cache=cache)(picture(0))
    cached = uctpt.Classifier(replace(tiny, image=refuse), CLASSES, cache=cache, **options)(
        picture(0)
    )
    assert torch.equal(cached.logits, uctpt.Classifier(tiny, CLASSES, **options)(picture(0)).logits)


def test_everything_that_changes_the_features_changes_the_key(tiny, tiny_name, tmp_path):
    cache, views = uctpt.FeatureCache(), view_settings(tiny, 4)
    changes = {"count": 5, "augmix": False, "seed": 1, "mean": (0, 0, 0), "std": (1, 1, 1)}
    changes |= {"resize_mode": "squash", "interpolation": "bilinear"}
    other_weights = write_tiny_clip(tmp_path, vision_cfg={"layers": 2})
    cases = [
        (tiny, picture(0), views),
        (tiny, picture(1), views),
        (uctpt.load_model(other_weights, "cpu"), picture(0), views),
        (uctpt.load_model(tiny_name, "cpu", "bfloat16"), picture(0), views),
        *((tiny, picture(0), replace(views, **{name: value})) for name, value in changes.items()),
    ]
    for case in cases:
        assert torch.equal(encode_image(*case, cache)[0], encode_image(*case)[0])
    assert cache.info()["entries"] == len(cases)
    elsewhere = replace(tiny, hardware=replace(tiny.hardware, device=torch.device("meta")))
    assert cache_key(elsewhere, "", views) != cache_key(tiny, "", views)
    assert cache_key(tiny, "", replace(views, size=64)) != cache_key(tiny, "", views)


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "flipped": lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:],
}


@pytest.mark.parametrize("damage", [*DAMAGE, "another entry"])
def test_a_damaged_entry_is_recomputed(tiny, damage):
    cache, views = uctpt.FeatureCache(), view_settings(tiny, 4)
    expected = encode_image(tiny, picture(0), views, cache)[0]
    (entry,) = cache.folder.rglob("*.npz")
    encode_image(tiny, picture(1), views, cache)
    (other,) = set(cache.folder.rglob("*.npz")) - {entry}
    entry.write_bytes(DAMAGE.get(damage, lambda _: other.read_bytes())(entry.read_bytes()))
    assert torch.equal(encode_image(tiny, picture(0), views, cache)[0], expected)
    assert torch.equal(
        encode_image(replace(tiny, image=refuse), picture(0), views, cache)[0], expected
    )


def test_readers_never_see_half_a_write():
    cache, arrays = uctpt.FeatureCache(), [np.arange(200_000.0)]
    cache.put({}, arrays)

    def write_and_read(_):
        cache.put({}, arrays)
        return cache.get({})

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(got, arrays) for got in pool.map(write_and_read, range(24)))


def test_an_unwritable_cache_only_warns(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Not caching"):
        uctpt.FeatureCache(tmp_path / "file").put({}, [np.ones(1)])


def test_info_and_clear(capsys):
    cache = uctpt.FeatureCache()
    cache.put({}, [np.ones(250_000)])
    (cache.folder / "mine.txt").touch()
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"{cache.folder}: 1 entries, 2.0 MB",
        f"{cache.folder}: 0 entries, 0.0 MB",
    ]
    assert (cache.folder / "mine.txt").exists()
