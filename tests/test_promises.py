"""What later versions must keep: the public interface, and reading record format 1."""

import argparse
import dataclasses
import inspect
import json
import shutil
import subprocess
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import torch

import uctpt_core as uctpt
from tiny import CLASSES, picture
from uctpt_book.experiments import EXPERIMENTS
from uctpt_book.reproduction import REPRODUCTION
from uctpt_core.cli import parser
from uctpt_core.data.catalogue import DATASETS
from uctpt_core.engine.outcome import Outcome, Step, Weights
from uctpt_core.evaluation.metrics import Scores, accuracy
from uctpt_core.evaluation.writer import Writer
from uctpt_core.method.objectives import objective
from uctpt_core.method.predictions import predict
from uctpt_core.method.presets import preset
from uctpt_core.method.settings import _choices
from uctpt_core.models.loading import NAMED
from uctpt_core.models.prompts import manual_features

HERE = Path(__file__).parent


def signature_facts(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        keyword = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        default = "any" if parameter.kind is parameter.VAR_KEYWORD else default
        yield f"{name}({'keyword' if keyword else place}: {parameter.name} = {default})"


def flag_facts(command):
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for sub in action.choices.values():
                yield from flag_facts(sub)
        else:
            # Python 3.11 calls a list that may be empty "required".
            default = "required" if action.required and action.nargs != "*" else action.default
            for flag in action.choices or action.option_strings or [action.dest]:
                yield f"{command.prog} {flag} [{action.nargs}] = {default}"


def interface():
    """One line for each thing that a program could rely on."""
    yield from flag_facts(parser())
    things = {name: getattr(uctpt, name) for name in uctpt.__all__}
    for name, thing in (things | {"Step": Step, "Outcome": Outcome, "Weights": Weights}).items():
        yield name
        if inspect.isfunction(thing) or name in ("Classifier", "Panel", "FeatureCache", "Dataset"):
            yield from signature_facts(name, thing)
        if dataclasses.is_dataclass(thing):
            fields = [field.name for field in dataclasses.fields(thing)]
            yield from (
                f"{name}.{field}"
                for field in fields
                if field not in ("_in_bfloat16", "_names", "_titles")
            )
        if inspect.isclass(thing) and name != "Settings":
            for member, value in vars(thing).items():
                if member == "__call__" or not member.startswith("_"):
                    yield f"{name}.{member}"
                    if inspect.isfunction(value):
                        yield from signature_facts(f"{name}.{member}", value)
    for name, field in uctpt.Settings.model_fields.items():
        yield f"option {name} = {field.default!r}"
        yield from (f"option {name} takes {choice}" for choice in _choices(field.annotation))
    named = {
        "method": uctpt.METHODS,
        "dataset": DATASETS,
        "model": NAMED,
        "experiment": EXPERIMENTS | REPRODUCTION,
    }
    yield from (f"{kind} {name}" for kind, names in named.items() for name in names)


def test_the_interface_only_grows():
    promised, now = set(json.loads((HERE / "promised.json").read_text())), set(interface())
    assert not promised - now, "these were promised"
    assert not now - promised, "add these to promised.json"
    assert not [fact for fact in now if "0x" in fact]


def test_a_format_1_run_opens_whole():
    run, expected = (
        uctpt.load_run(HERE / "format-1"),
        json.loads((HERE / "format-1/expected.json").read_text()),
    )
    assert (run.methods, run.classes) == (["zero-shot", "tpt", "uc-tpt"], ["cat", "dog"])
    assert list(run.manifest["skipped"]) == ["dog/broken.png"]
    records = run.records()
    records["signs"] = [signs and signs.hex() for signs in records.signs]
    assert json.loads(records[list(expected[0])].to_json(orient="records")) == expected
    summary = uctpt.summarise(run).set_index("method")
    right = [
        row["logits"][row["label"]] == max(row["logits"])
        for row in expected
        if row["method"] == "tpt"
    ]
    assert summary.accuracy["tpt"] == pytest.approx(100 * sum(right) / 4)


def test_a_format_1_run_can_be_continued(tmp_path):
    shutil.copytree(HERE / "format-1", tmp_path / "run")
    before = uctpt.load_run(tmp_path / "run")
    rows = before.records()
    writer = Writer(tmp_path / "run", before.manifest)
    writer.add([{"method": "tpt", "path": "zz.png", "label": 0, "logits": [1.0, 0.0]}])
    writer.flush()
    writer.merge()
    after = before.records()
    assert len(after) == len(rows) + 1
    assert after[after.path != "zz.png"].logits.map(list).tolist() == rows.logits.map(list).tolist()


RELEASED = (HERE / "released-imports.txt").read_text().splitlines()


@pytest.mark.parametrize("line", [line for line in RELEASED if not line.startswith("#")])
def test_everything_that_was_released_still_imports(line):
    module, *names = line.split()
    assert attrgetter(*names)(import_module(module)) is not None


def test_old_paths_work_in_a_new_process_in_every_form():
    program = """
import uctpt_core.bench.workload as old
from uctpt_core.study import book, plots
from uctpt_core import commands
import uctpt_book.bench.workload, uctpt_book.plots
assert old is uctpt_book.bench.workload and plots.panels is uctpt_book.plots.panels
assert commands.bench
(results,) = book.Study().results("jacobian", record=False)
assert results.model == "ViT-B-16"
assert all("temperature-oracle" in one.rows for one in book.Study().benchmark("domain-shift"))
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=HERE)


def test_old_names_keep_their_meaning(tiny):
    classify = uctpt.Classifier(tiny, CLASSES, views=4, normalisation="running")
    result = classify(picture(0))
    assert torch.equal(result.outcome.view_logits, result.view_logits_before)
    saved, second = classify.panel.save_state("uc-tpt"), classify(picture(1))
    classify.panel.restore_state("uc-tpt", saved)
    assert len(saved) == 2
    assert torch.equal(classify(picture(1)).steps[0].weights.gate, second.steps[0].weights.gate)
    scores = Scores(np.log([[0.75, 0.25], [0.5, 0.5]]), np.array([1, 0]))
    np.testing.assert_allclose(scores.errors, [[-0.75, 0.75], [0.5, -0.5]])
    assert accuracy(scores, np.array([[2, 0], [0, 2]])).tolist() == [0, 100]


def test_the_short_forms_serve_every_preset(tiny, views):
    def predicted(method):
        return uctpt.Classifier(tiny, CLASSES, method, select=1).predict_views(views)

    text, soc, e_cots = manual_features(tiny.text, CLASSES), predicted("soc"), predicted("e-cots")
    arguments = soc.view_logits_before, torch.ones(len(views)), preset("soc")
    torch.testing.assert_close(objective(*arguments, text), soc.steps[0].losses["objective"])
    with pytest.raises(uctpt.InputError, match="also reads `text`"):
        objective(*arguments)
    arguments = (
        e_cots.view_logits,
        e_cots.view_logits_before,
        e_cots.image_features,
        preset("e-cots"),
    )
    torch.testing.assert_close(predict(*arguments, text), e_cots.logits)
    with pytest.raises(uctpt.InputError, match="also reads `text_before`"):
        predict(*arguments)
