"""Real processes that are killed, interrupted, starved of disk or sharded."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import uctpt_core as uctpt
from conftest import write_images
from uctpt_core.evaluation.records import part_files

# The real command, storing after every image so that the test need not wait for the timer.
EAGER = (
    "import sys, uctpt_core.cli, uctpt_core.evaluation.writer as writer;"
    "writer.FLUSH_SECONDS = 0; sys.exit(uctpt_core.cli.main())"
)
ONE_THREAD = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
IMAGES = 40


@pytest.fixture(scope="module")
def arguments(tiny_name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    write_images(folder, [f"{name}/{i}.png" for name in ("cat", "dog") for i in range(IMAGES // 2)])
    methods = ["--methods", "zero-shot,o-tpt,uc-tpt", "--views", "8"]
    return ["run", str(folder), "--model", tiny_name, *methods, "--out"]


def start(arguments, out, launcher=("-m", "uctpt_core"), **how):
    environment = os.environ | ONE_THREAD | {"UCTPT_CACHE": f"{out}-cache"}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *launcher, *arguments, out], env=environment, **pipes, **how
    )


def finish(process, status=0):
    errors = process.communicate(timeout=600)[1]
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return errors


@pytest.fixture(scope="module")
def unbroken(arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "run"
    finish(start(arguments, out))
    return uctpt.load_run(out).records()


def test_kill_then_ctrl_c_then_full_disk_then_resume(arguments, unbroken, tmp_path):
    out, stored = tmp_path / "run", 0
    for sent, status in [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)]:
        process = start(
            *(arguments, out, ("-c", EAGER)),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while len(part_files(out)) < stored + 3 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(sent)
        finish(process, status)
        before, stored = stored, uctpt.load_run(out).records().path.nunique()
        assert before + 3 <= stored < IMAGES

    def fill_disk():  # Writes past this size fail as they do on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    assert "What was stored is safe" in finish(start(arguments, out, preexec_fn=fill_disk), 1)
    assert uctpt.load_run(out).records().path.nunique() == stored
    finish(start(arguments, out))
    pd.testing.assert_frame_equal(uctpt.load_run(out).records(), unbroken, check_exact=True)
    assert len(part_files(out)) == 1


def test_two_torchrun_processes_equal_one(arguments, unbroken, tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    finish(start(arguments, tmp_path / "run", [*launcher, "-m", "uctpt_core"]))
    pd.testing.assert_frame_equal(
        uctpt.load_run(tmp_path / "run").records(), unbroken, check_exact=True
    )
    assert len(pd.read_parquet(tmp_path / "run" / "records")) == len(unbroken)


def test_shards_divide_the_images(tiny, animals, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    paths = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        run = uctpt.run(tiny, uctpt.load_dataset(animals), tmp_path / rank, ["zero-shot"])
        paths.append(run.records().path)
    assert [len(share) for share in paths] == [6, 6] and len(np.union1d(*paths)) == 12
