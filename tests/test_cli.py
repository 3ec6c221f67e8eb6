"""The command line."""

import csv
import json
import shutil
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


def test_an_option_for_the_named_method_wins_in_predict_as_in_run(call, tiny, tiny_name, animals):
    image = next((animals / "cat").iterdir())
    flags = ["--model", tiny_name, "--device", "cpu", "--method", "tpt", "--views", 20, "--json"]
    flags += ["--set", "tpt.lr=0.05", "--set", "lr=0.001"]
    row = json.loads(call("predict", image, "--classes", "cat,dog", *flags).out)
    own, shared = (
        uctpt.Classifier(tiny, ["cat", "dog"], "tpt", views=20, lr=lr)(image).confidence
        for lr in (0.05, 0.001)
    )
    assert row["confidence"] == pytest.approx(own, abs=1e-6) != shared


def test_verify_passes_over_a_missing_model_only_if_told_to(call, tiny_name, animals, tmp_path):
    weights = shutil.copytree(tiny_name.removeprefix("local-dir:"), tmp_path / "weights")
    gone, runs = f"local-dir:{weights}", tmp_path / "runs"
    for folder, name in {"a": gone, "b": tiny_name}.items():
        call("run", animals, "--model", name, "--methods", "zero-shot", "--out", runs / folder)
    assert call("verify", runs, "--optional", gone).out.count(": ok:") == 2
    shutil.rmtree(weights)
    assert "Could not download or load" in call("verify", runs, status=2).err
    call("verify", runs, "--optional", tiny_name, status=2)
    first, second = call("verify", runs, "--optional", gone).out.splitlines()
    assert "not verified. Could not download or load" in first and ": ok:" in second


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
    # Two methods on three images; with no time to spare, on one.
    assert "ok: 6 of 6 rows" in call("verify", tmp_path / "runs/a", "--seconds", 1e9).out
    assert "ok: 2 of 2 rows" in call("verify", tmp_path / "runs/a", "--seconds", 0).out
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
        ("predict {} --classes a,b --set lr=1 --set lr=2", "lr twice"),
        ("predict {} --classes a,b --views 4 --set views=8", "given twice"),
        ("predict {} --classes a,b --set lr=1e39", "lr='1e39' is not valid"),
        ("predict {} --classes a,b --set objective={}/no.py:f", "no file"),
        ("predict {} --classes a,b --csv {}", "is a folder"),
        ("predict {} --classes a,b --csv {}/cat/0.png/a.csv", "Cannot write in"),
        ("run {} --out {}/cat/0.png/run", "Cannot write in"),
        ("run {} --out {}/out --seeds 0,x", "whole numbers"),
        ("run {} --out {}/out --sweep lr=1,x", "lr='x'"),
        ("run {} --out {}/out --split val", "no val folder"),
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
    assert " yes " in lines["pets"]
    assert " no " in lines["dtd"]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "uctpt_core", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout and "argparse" in imported and "torch" not in imported


def test_top_classes_and_abstaining(call, tiny_name, animals):
    flags = ["predict", animals / "cat", "--classes", "a,b,c", "--model", tiny_name, "--views", 2]
    printed = call(*flags, "--json", "--top", 2)
    assert "3 classes: 'a', 'b', 'c'" in printed.err
    rows = [json.loads(line) for line in printed.out.splitlines()]
    assert all(len(row["top"]) == 2 and row["top"][0]["label"] == row["label"] for row in rows)
    least = sorted(row["confidence"] for row in rows)[1] - 1e-5
    lines = call(*flags, "--min-confidence", least).out.splitlines()
    assert [line.split("\t")[1] for line in lines] == [
        row["label"] if row["confidence"] > least else "(unsure)" for row in rows
    ]


def test_datasets_seeds_and_a_sweep_to_a_table(call, tiny_name, animals, tmp_path):
    shutil.copytree(animals, tmp_path / "other/val")
    shutil.copytree(animals, tmp_path / "pets/val")
    flags = ["--model", tiny_name, "--methods", "zero-shot,tpt", "--views", 4, "--limit", 4]
    flags += [
        "--seeds",
        "0,1",
        "--split",
        "val",
        "--sweep",
        "lr=1e-3,0.02",
        "--out",
        tmp_path / "runs",
    ]
    printed = call("run", f"{tmp_path}/other,{tmp_path}/pets", *flags, "--csv", tmp_path / "a.csv")
    assert printed.out.count("val split") == 4 and "All 4 runs" in printed.out
    first, second = (
        uctpt.load_run(tmp_path / f"runs/pets_val_seed{seed}").records() for seed in (0, 1)
    )
    assert first.path.equals(second.path)
    exported = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert {(row["seed"], row["split"]) for row in exported} == {("0", "val"), ("1", "val")}
    lines = call(
        "report", tmp_path / "runs", "--markdown", "--plots", tmp_path / "plots"
    ).out.splitlines()
    assert lines[0] == "| Method | Metric | other (val) | pets (val) | Average |"
    assert lines[3].count("± 0.00") == 3 and lines[4].startswith("| TPT lr=0.001 | Accuracy")
    assert len(list((tmp_path / "plots").iterdir())) == 26
    assert call("report", tmp_path / "runs", "--latex").out.startswith("\\begin{table}")
    row = json.loads(call("report", tmp_path / "runs", "--json", "--bins", 1).out)[0]
    assert row["ece"] == pytest.approx(abs(row["gap"])) and row["mce_low"] is None


def test_no_output_replaces_an_input(call, tiny_name, animals, tmp_path):
    labels, names = animals / "labels.csv", tmp_path / "names.txt"
    labels.write_text("path,label\ncat/0.png,cat\ndog/0.png,dog\n")
    names.write_text("cat\ndog\n")
    (tmp_path / "soft.csv").symlink_to(labels)
    (tmp_path / "hard.csv").hardlink_to(labels)
    (tmp_path / "linked").symlink_to(animals)
    flags = ["--model", tiny_name, "--classes-file", names]
    run = ["run", labels, *flags, "--methods", "zero-shot", "--out", tmp_path / "run"]
    before = {file: file.read_bytes() for file in (labels, names, animals / "cat/0.png")}
    spellings = ["soft.csv", "hard.csv", "linked/labels.csv", "animals/new/../labels.csv"]
    for target in [*before, *(tmp_path / spelling for spelling in spellings)]:
        assert "would replace the input" in call(*run, "--csv", target, status=2).err
    assert not (tmp_path / "run").exists()
    call(*run, "--csv", tmp_path / "out.csv")
    call(*run, "--csv", tmp_path / "out.csv")
    for target in (labels, names, tmp_path / "run/run.json", animals / "cat/0.png"):
        call("report", tmp_path / "run", "--csv", target, status=2)
    for target in (names, animals / "cat/0.png"):
        call("predict", animals / "cat", *flags, "--csv", target, status=2)
    assert all(file.read_bytes() == content for file, content in before.items())


def test_a_resumed_run_takes_its_folders_precision(call, tiny_name, animals, tmp_path):
    flags = [
        "run",
        animals,
        "--model",
        tiny_name,
        "--methods",
        "zero-shot",
        "--out",
        tmp_path / "run",
    ]
    call(*flags, "--limit", 2, "--precision", "bfloat16")
    assert "(12 images), model" in (printed := call(*flags).out) and "bfloat16" in printed
    assert "precision was" in call(*flags, "--precision", "float32", status=2).err
