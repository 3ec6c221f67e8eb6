"""The benchmark's bookkeeping. Nothing here asserts a speed."""

import json
from types import SimpleNamespace

import psutil
import pytest
import torch

from uctpt_book.bench import cases, meters, suite
from uctpt_book.bench.workload import Workload
from uctpt_book.rehearsal import write_random_clip
from uctpt_core.cli import main
from uctpt_core.models.image import ClipViT
from uctpt_core.models.text import ClipText


def test_the_command(tiny_name, capsys):
    flags = ["--classes", "5", "--views", "4", "--images", "1", "--cases", "baseline,six", "--json"]
    assert main(["bench", "--model", tiny_name, "--device", "cpu", *flags]) == 0
    rows = json.loads(capsys.readouterr().out)
    baseline, six, scaled = rows
    assert six["speed_up"] == pytest.approx(6 * baseline["seconds"] / six["seconds"])
    assert not baseline["extrapolated"] and scaled["extrapolated"]
    assert "baseline-six: extrapolated" in suite.describe(rows)


def test_a_baseline_that_does_not_fit_is_not_run(tiny_name, tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**7))
    result = cases.measure(Workload(tiny_name, 100, device="cpu"), "baseline", tmp_path)
    assert "seconds" not in result and 0 < result["fitting_classes"] < 100


def test_extrapolation_is_linear_and_marked():
    few = {"classes": 10, "seconds": 13, "text_seconds": 2, "peak_gb": 1}
    many = {"classes": 30, "seconds": 16, "text_seconds": 6, "peak_gb": 2}
    line = suite.extrapolate(few, many, 70)
    assert (line["seconds"], line["text_seconds"], line["peak_gb"]) == (24, 14, 4)
    assert "extrapolated from 10 and 30" in line["extrapolated"]


def test_operations_count_attention_too():
    x = torch.ones(1, 1, 5, 8)
    counted = meters.operations(lambda: torch.nn.functional.scaled_dot_product_attention(x, x, x))
    assert counted == 2 * (2 * 5 * 5 * 8)


def test_time_is_put_down_to_the_part_that_spent_it(tiny_name, tmp_path, monkeypatch):
    """On a pretend clock, each view costs the image tower 1 s, and each text pass costs 100 s."""
    clock = [0.0]

    def costing(function, price):
        def timed(*arguments, **options):
            clock[0] += price(*arguments)
            return function(*arguments, **options)

        return timed

    monkeypatch.setattr(meters, "_now", lambda: clock[0])
    monkeypatch.setattr(ClipViT, "__call__", costing(ClipViT.__call__, lambda _, views: len(views)))
    monkeypatch.setattr(ClipText, "encode", costing(ClipText.encode, lambda *_: 100))
    monkeypatch.setattr(meters, "onednn_linear", costing(lambda *_, **__: None, lambda *_: 1000))
    work = Workload(tiny_name, 5, 1, "cpu", options={"views": 4})
    result = cases.measure(work, "tpt", tmp_path)
    assert [result[f"{part}seconds"] for part in ("", "image_", "text_")] == [104, 4, 100]


def test_launches_leave_out_views():
    x = torch.ones(2, 3)
    with meters.Launches() as counter:
        (x.T.reshape(3, 2, 1)[0] + 1).exp()
    assert counter.counts.total() == 2


@pytest.mark.filterwarnings("ignore:Duplicate")
def test_uc_tpt_launches_at_most_3000_operations_at_1000_classes(tmp_path):
    """The count depends on the depth of ViT-B/16's towers, and not on their width."""
    name = write_random_clip(tmp_path, {"layers": 12, "image_size": 64}, {"layers": 12})
    assert (
        cases.measure(Workload(name, 1000, device="cpu"), "operations", tmp_path)["operations"]
        <= 3000
    )


def test_a_case_waits_for_its_own_device(tmp_path, monkeypatch):
    card, made_current = (
        SimpleNamespace(device=torch.device("cuda:1"), precision="", describe=str),
        [],
    )
    monkeypatch.setattr(cases, "choose_hardware", lambda *_: card)
    monkeypatch.setattr(torch.cuda, "set_device", made_current.append)
    monkeypatch.setattr(cases, "tuned", lambda *_: {"current": list(made_current)})
    assert cases.measure(Workload(), "tpt", tmp_path)["current"] == [card.device]
