"""The benchmark's bookkeeping. Nothing here asserts a speed."""

import json
from types import SimpleNamespace

import psutil
import pytest
import torch

from uctpt_core.bench import cases, meters, suite
from uctpt_core.bench.workload import Workload
from uctpt_core.cli import main


def test_the_command(tiny_name, capsys):
    flags = ["--classes", "5", "--views", "4", "--images", "1", "--cases", "baseline,six", "--json"]
    assert main(["bench", "--model", tiny_name, "--device", "cpu", *flags]) == 0
    rows = json.loads(capsys.readouterr().out)
    baseline, six, scaled = rows
    parts = [six[f"{part}_seconds"] for part in ("views", "image", "text")]
    assert sum(parts) == pytest.approx(six["seconds"])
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
