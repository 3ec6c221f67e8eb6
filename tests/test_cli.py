"""The command line."""

import csv
import json
import subprocess
import sys

import pytest

import uctpt_core as uctpt
from uctpt_core.cli import main
from uctpt_core.data.catalogue import DATASETS


@pytest.fixture
def call(capsys):
    def call(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return call


def test_predict(call, tiny, tiny_name, animals, tmp_path):
    (animals / "cat/broken.jpg").write_text("no")
    flags = ["--model", tiny_name, "--device", "cpu", "--views", 4, "--set", "steps=2", "--seed", 3]
    flags += ["--template", "a {} here", "--csv", tmp_path / "out.csv", "--json"]
    printed = call("predict", animals / "cat", "--classes", '=cat, "dog, big"', *flags, status=1)
    rows = [json.loads(line) for line in printed.out.splitlines()]
    options = {"views": 4, "steps": 2, "seed": 3, "template": "a {} here"}
    expected = uctpt.Classifier(tiny, ["=cat", "dog, big"], **options)(rows[0]["path"])
    assert (len(rows), rows[0]["label"]) == (4, expected.label)
    assert rows[0]["confidence"] == pytest.approx(expected.confidence, abs=1e-6)
    assert "broken.jpg" in printed.err
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 5


def test_run_report_and_verify(call, tiny_name, animals, tmp_path):
    flags = ["--model", tiny_name, "--methods", "zero-shot,tpt", "--views", 4, "--limit", 6]
    printed = call(
        "run", animals, *flags, "--out", tmp_path / "runs/a", "--csv", tmp_path / "a.csv"
    )
    assert "animals (a subset, 6 of 12 images)" in printed.out and "6/6" in printed.err
    call("run", animals / "cat", "--classes", "cat,dog", *flags, "--out", tmp_path / "runs/b")
    rows = json.loads(call("report", tmp_path / "runs", "--json").out)
    assert [(row["dataset"], row["method"], row["n"]) for row in rows] == [
        *(("animals", "zero-shot", 6), ("animals", "tpt", 6)),
        *(("cat", "zero-shot", 4), ("cat", "tpt", 4)),
    ]
    exported = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    right = [row["label"] == row["true_label"] for row in exported if row["method"] == "tpt"]
    assert rows[1]["accuracy"] == pytest.approx(100 * sum(right) / 6) and rows[3]["ece"] is None
    text = call("report", tmp_path / "runs").out
    assert "Paired differences from zero-shot" in text and "No labelled images" in text
    assert call("verify", tmp_path / "runs").out.count(": ok:") == 2
    (animals / "cat/0.png").write_bytes((animals / "owl/3.png").read_bytes())
    assert "MISMATCH" in call("verify", tmp_path / "runs/b", "--images", 4, status=1).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict {} --classes cat", "At least two"),
        ("predict {} --classes cat,,dog", "number 2 is empty"),
        ("predict {}", "--classes"),
        ("predict {}/nothing --classes a,b", "no file or folder"),
        ("predict {} --classes-file {}/nothing", "No such file"),
        ("predict {} --classes a,b --method tptt", "Did you mean 'tpt'"),
        ("predict {} --classes a,b --set sigmaa=1", "Did you mean 'sigma'"),
        ("predict {} --classes a,b --set steps", "KEY=VALUE"),
        ("predict {} --classes a,b --views 0", "views=0"),
        ("predict {} --classes a,b --model smal", "Did you mean 'small'"),
        ("predict {} --classes a,b --precision fp8", "Unknown precision"),
        ("predict {} --classes a,b --set device=cuda:99", "CUDA devices"),
        ("run pest --out {}/out", "Did you mean 'pets'"),
        ("run {} --methods , --out {}/out", "at least one method"),
        ("report {}", "No run in"),
        ("record mian", "Did you mean 'main'"),
        ("bench --cases tpd", "Did you mean 'tpt'"),
        ("data get petz", "Did you mean 'pets'"),
    ],
)
def test_bad_input_is_one_clear_message(call, animals, arguments, message):
    printed = call(*arguments.replace("{}", str(animals)).split(), status=2)
    assert message in printed.err.splitlines()[-1] and printed.out == ""


def test_data_list(call, tmp_path):
    (tmp_path / "oxford_pets/images").mkdir(parents=True)
    lines = {
        line.split()[0]: line
        for line in call("data", "list", "--data-root", tmp_path).out.splitlines()
        if line
    }
    assert set(DATASETS) <= set(lines)
    assert " yes " in lines["pets"] and "real images" in lines["pets"]
    assert " no " in lines["dtd"] and "generated files" in lines["dtd"]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "uctpt_core", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout and "argparse" in imported and "torch" not in imported
