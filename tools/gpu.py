"""A first ten minutes on a GPU, with no download: ``python -m tools.gpu [--rehearse]``.

It runs the GPU tests, compares float16 with float32, times the library beside the plain baseline,
and writes the record that the cost chapter shows. A rehearsal does the same on the CPU with a tiny
model, and writes under ``_build``.
"""

import json
import re
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import uctpt_core as uctpt
from uctpt_book.bench.cases import class_names, picture
from uctpt_book.bench.suite import benchmark, describe
from uctpt_book.bench.workload import Workload
from uctpt_book.rehearsal import write_random_clip
from uctpt_core.files import atomic_write

ROOT = Path(__file__).resolve().parents[1]
METHODS = ("zero-shot", "tpt", "o-tpt", "uc-tpt")


def half_against_full(work: Workload) -> list[dict[str, Any]]:
    """For each method, how far float16 moves the probabilities and the signs of the step."""
    results = {}
    for precision in ("float32", "float16"):
        model = uctpt.load_model(work.model, work.device, precision)
        settings = {name: uctpt.settings_for(model, name, **work.options) for name in METHODS}
        panel = uctpt.Panel(model, class_names(work.classes), settings)
        results[precision] = [panel(picture(index)) for index in range(work.images)]
    rows = []
    for method in METHODS:
        gaps, signs = [], []
        for full, half in zip(results["float32"], results["float16"], strict=True):
            gaps.append(
                float((full[method].probabilities - half[method].probabilities).abs().max())
            )
            for ours, theirs in zip(full[method].steps, half[method].steps, strict=True):
                signs.append(float((ours.gradient.sign() == theirs.gradient.sign()).float().mean()))
        rows.append(
            {"method": method, "largest_gap": max(gaps), "same_signs": min(signs, default=None)}
        )
    return rows


def main(rehearse: bool) -> int:
    """The status is 1 if a test failed. The record is written all the same, and says so."""
    warnings.filterwarnings("ignore", "Duplicate class names")
    if rehearse:
        folder = ROOT / "_build" / "gpu"
        work = Workload(
            write_random_clip(folder / "tiny", {}, {}), 10, 2, "cpu", "float32", {"views": 4}
        )
    elif torch.cuda.is_available():
        folder, work = (
            ROOT / "results" / "measured" / "gpu",
            Workload(classes=1000, images=20, device="cuda"),
        )
    else:
        sys.exit("PyTorch sees no CUDA device. `make rehearse` tries the same steps on the CPU.")
    # Not all of tests/, as a bare GPU machine may lack what the others import.
    files = sorted(one for one in ROOT.glob("tests/test_*.py") if b"mark.gpu" in one.read_bytes())
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu", *files], cwd=ROOT, check=False
    )
    precision = half_against_full(replace(work, classes=min(100, work.classes)))
    torch.cuda.empty_cache()  # Each case has a process of its own, which needs the room.
    cases = benchmark(work)
    print(describe(cases), *precision, sep="\n")
    record = {
        "torch": torch.__version__,
        "tests_passed": tests.returncode == 0,
        "precision": precision,
        "cases": cases,
    }
    card = re.sub(r"\W+", "-", cases[0]["hardware"]).lower()
    with atomic_write(folder / f"{card}.json") as file:
        file.write(json.dumps(record, indent=1).encode() + b"\n")
    print(f"Wrote {(folder / card).relative_to(ROOT)}.json")
    return int(tests.returncode != 0)


if __name__ == "__main__":
    sys.exit(main(rehearse="--rehearse" in sys.argv))
