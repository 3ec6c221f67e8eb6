"""A tutorial's terminal commands, run as they are printed, do what its Python does."""

import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

import uctpt_core as uctpt

IDEA_TO_TABLE = Path(__file__).parents[1] / "notebooks" / "21_idea_to_table.py"


def printed_commands(script):
    (block,) = re.findall(r"# ```bash\n(.*?)# ```", script.read_text(), re.DOTALL)
    return re.sub(r"^# ", "", block, flags=re.MULTILINE)


def test_from_an_idea_to_a_table(tiny, tiny_name, tmp_path, monkeypatch):
    kept = SimpleNamespace(name=tmp_path / "python", cleanup=lambda: None)
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.TemporaryDirectory", lambda: kept)
        patch.setattr(uctpt, "load_model", lambda name: tiny)
        page = runpy.run_path(str(IDEA_TO_TABLE))

    terminal = tmp_path / "terminal"
    terminal.mkdir()
    for name in ("patches", "blurred"):
        (terminal / name).symlink_to(kept.name / name)
    (terminal / "my.py").write_text(inspect.getsource(page["renyi"]))
    commands = printed_commands(IDEA_TO_TABLE).replace("RN50", f"{tiny_name} --device cpu")
    done = subprocess.run(
        ["bash", "-e", "-c", commands.replace("RATE", str(page["ours"]["lr"]))],
        cwd=terminal,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    sweep = uctpt.summarise(uctpt.load_run(terminal / "sweep")).set_index("method").nll
    pd.testing.assert_series_equal(sweep, page["nll"], atol=1e-4)
    assert page["latex"] in done.stdout
    ours = pd.read_csv(terminal / "predictions.csv").confidence.sort_values()
    theirs = pd.concat(run.predictions() for run in page["runs"]).confidence.sort_values()
    assert abs(ours.to_numpy() - theirs.to_numpy()).max() < 1e-4
    assert any((terminal / "figures").iterdir())
