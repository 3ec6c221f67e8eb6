"""Methods that learn from the stream of images."""

import json
import pickle
from collections import defaultdict
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow.parquet as parquet
import pytest
import torch

import uctpt_core as uctpt
from conftest import write_images
from tiny import CLASSES, picture
from uctpt_core.data.dataset import balanced_order
from uctpt_core.engine.memory import Memory
from uctpt_core.evaluation import runner, writer
from uctpt_core.evaluation.records import part_files
from uctpt_core.evaluation.verify import verify
from uctpt_core.files import atomic_write


class Recentred:
    """Takes the mean of the earlier images' logits off each new one's."""

    seen: ClassVar[list] = []

    def __init__(self, share=1.0):
        self.share, self.earlier = share, []

    def __call__(self, state):
        if len(state.text) == 3:  # A real image, and not one of a run's fixed inputs.
            self.seen.append(float(state.image[0, 0]))
        mean = sum(self.earlier) / max(1, len(self.earlier))
        self.earlier.append(state.logits[0])
        return state.logits[0] - self.share * mean

    def state_dict(self):
        return {"earlier": self.earlier}

    def load_state_dict(self, saved):
        self.earlier = saved["earlier"]


class Anchored(Recentred):
    def __call__(self, state):
        return super().__call__(state).square().sum()


def methods():
    return {
        "tpt": {},
        "mine": {"method": "zero-shot", "prediction": Recentred()},
        "loss": {"method": "tpt", "objective": partial(Anchored())},
        "running": {"method": "uc-tpt", "normalisation": "running"},
        "tda": {},
    }


@pytest.fixture
def go(tiny, animals, tmp_path):
    def go(out="run", rows=None, **options):
        options = {"views": 4, "progress": False} | options
        return uctpt.run(tiny, animals, tmp_path / out, rows or methods(), **options)

    return go


def stop_at(monkeypatch, module, name, call):
    """Ctrl-C just before that call of ``module.name``."""
    real, calls = getattr(module, name), iter(range(10**6))

    def stopping(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(module, name, stopping)


@pytest.mark.parametrize("flush_seconds", [0, 1000])
@pytest.mark.parametrize("call", [9, 13])
def test_stopped_between_methods_it_resumes_to_an_unbroken_run(
    go, monkeypatch, flush_seconds, call
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer, "FLUSH_SECONDS", flush_seconds)
        stop_at(patch, runner, "record_values", call)
        go()
    pd.testing.assert_frame_equal(go().records(), go("whole").records(), check_exact=True)


@pytest.mark.parametrize("files_written", range(8, 13))
def test_killed_between_any_two_files_it_resumes_to_an_unbroken_run(go, monkeypatch, files_written):
    calls = iter(range(10**6))

    def dying(path):  # Unlike Ctrl-C, a kill lets nothing more be written.
        if next(calls) >= files_written:
            raise SystemExit
        return atomic_write(path)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(writer, "FLUSH_SECONDS", 0)
        patch.setattr(writer, "atomic_write", dying)
        go()
    run = go()
    pd.testing.assert_frame_equal(run.records(), go("whole").records(), check_exact=True)
    assert [file.name for file in run.folder.glob("memory/*/*")] == ["12.safetensors"] * 4


def test_it_sees_each_image_once_in_an_order_that_hides_the_labels(go, tiny, animals, monkeypatch):
    files, rows = sorted(animals.glob("*/*")), {"mine": methods()["mine"], "zero-shot": {}}
    plain = uctpt.Classifier(tiny, CLASSES, "zero-shot")
    label_of = {float(plain(file).image_features[0, 0]): file.parent.name for file in files}
    monkeypatch.setattr(Recentred, "seen", [])
    monkeypatch.setattr(pickle, "dumps", None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, runner, "_rows", 5)
        go(rows=rows)
    go(rows=rows), go(rows=rows), go("other", rows, seed=1)
    first, second = Recentred.seen[:12], Recentred.seen[12:]
    assert sorted(first) == sorted(second) == sorted(label_of) and first != second
    labels = [label_of[one] for one in first]
    assert labels != sorted(labels) and labels[:3] * 4 != labels
    assert rows["mine"]["prediction"].earlier == []


def test_a_change_of_the_order_is_refused_and_changes_nothing(go, animals, monkeypatch):
    before = go(limit=6).records()
    with pytest.raises(uctpt.InputError, match="order that it has already seen"):
        go()
    pd.testing.assert_frame_equal(go(limit=3).records(), before)
    go("whole")
    write_images(animals, [f"cat/new{index}.png" for index in range(5)])
    with pytest.raises(uctpt.InputError, match="order that it has already seen"):
        go("whole")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(uctpt.InputError, match=r"mine learns from .* one process"):
        go("shards")


def test_a_lost_memory_is_named(go, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, runner, "_rows", 5)
        go(rows=["tda"])
    next(tmp_path.glob("run/memory/*/*")).write_bytes(b"torn")
    with pytest.raises(uctpt.InputError, match="tda cannot go on without its memory"):
        go(rows=["tda"])


@pytest.mark.parametrize("warm_up", [0, 10])
def test_a_memory_that_is_not_declared_is_refused(go, warm_up):
    earlier = []

    def cached(state):
        earlier.append(1)
        return torch.tensor(state.logits[0].numpy() * max(1, len(earlier) - warm_up))

    with pytest.raises(uctpt.InputError, match=r"state_dict\(\) and load_state_dict"):
        go(rows={"tpt": {"prediction": cached}})


def test_an_image_that_fails_leaves_no_trace(tiny):
    factors = iter([1, np.nan, 1])
    settings = {
        "tda": uctpt.settings_for(tiny, "tda"),
        "bad": uctpt.settings_for(
            tiny, "zero-shot", views=1, prediction=lambda s: s.logits[0] * next(factors)
        ),
    }
    panel, alone = uctpt.Panel(tiny, CLASSES, settings), uctpt.Classifier(tiny, CLASSES, "tda")
    panel(picture(0)), alone(picture(0))
    with pytest.raises(FloatingPointError):
        panel(picture(1))
    assert torch.equal(panel(picture(1))["tda"].logits, alone(picture(1)).logits)


def test_what_a_memory_may_hold():
    function = Recentred()
    memory = Memory(uctpt.Settings(prediction=function), torch.device("cpu"))
    function.earlier = {3: (1.5, "a", None, True), (1, 2): [np.arange(2), torch.ones(1)], "s": {4}}
    before, snapshot = repr(function.earlier), memory.snapshot()
    function.earlier[1, 2][1].zero_()
    memory.restore(snapshot._replace(layout=json.loads(json.dumps(snapshot.layout))))
    assert repr(function.earlier) == before
    function.earlier = defaultdict(list)
    with pytest.raises(uctpt.InputError, match="gave a defaultdict"):
        memory.snapshot()


def test_running_normalisation_of_an_earlier_release_resumes_in_its_own_order(go, tiny, animals):
    rows, dataset = {"running": methods()["running"]}, uctpt.load_dataset(animals)
    classify = uctpt.Classifier(tiny, dataset.classes, views=4, normalisation="running")
    old = []
    for path, label in balanced_order(dataset.items, 0):
        logits = classify(animals / path).logits.tolist()
        row = {"method": "running", "path": path, "label": label, "logits": logits}
        old.append(row | {"running_range": classify.panel.save_state("uc-tpt")})
    folder = go(rows=rows, limit=1).folder
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["methods"]["running"]["order"], manifest["stamped"]
    (folder / "run.json").write_text(json.dumps(manifest))
    (part,) = part_files(folder)
    table = parquet.read_table(part).replace_schema_metadata()
    parquet.write_table(table.from_pylist(old[:5], table.schema), part)
    go(rows=rows, limit=8)
    run = go(rows=rows)
    found = run.records().set_index("path").logits
    assert [found[row["path"]].tolist() for row in old] == [row["logits"] for row in old]
    assert max(verify(run, tiny, None, images=12).gaps.values()) < 1e-6


def test_verify_follows_a_stream_from_its_start(go, tiny):
    verdict = verify(go(rows=["zero-shot", "tda"]), tiny, None, images=12)
    assert len(verdict.gaps) == 24 and max(verdict.gaps.values()) < 1e-6


class Scaled(torch.nn.Module):
    def __init__(self, growth):
        super().__init__()
        self.growth = growth
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, state):
        self.temperature *= self.growth
        return state.logits[0] / self.temperature


def test_a_module_has_a_memory_only_if_it_changes(go):
    rows = {"frozen": {"method": "tpt", "prediction": Scaled(1)}}
    go(rows=rows, limit=3)
    run = go(rows=rows | {"growing": {"method": "tpt", "prediction": Scaled(1.1)}})
    assert [run.has_memory(method) for method in run.methods] == [False, True]


def test_another_size_of_cache_is_another_method(go):
    class Sized(Recentred):
        def __init__(self, size):
            super().__init__()
            self._most = size

        def __call__(self, state):
            self.earlier = self.earlier[-self._most :]
            return super().__call__(state)

    options = {"rows": ["ours=zero-shot"], "ours.prediction": Sized}
    go(**options, **{"ours.prediction.size": 4})
    with pytest.raises(uctpt.InputError, match="computes something else"):
        go(**options, **{"ours.prediction.size": 8})
