"""Many runs in one table, and figures."""

import os
import shutil
import subprocess
from dataclasses import replace
from html import escape

import numpy as np
import pytest
from markdown_it import MarkdownIt

import uctpt_core as uctpt
from tiny import CLASSES, picture
from uctpt_book.results import Results
from uctpt_core.evaluation.metrics import Scores, measure
from uctpt_core.report.colours import COLOURS, palette
from uctpt_core.report.drawing import reliability_figure
from uctpt_core.report.text import report_text

ODD = "[50%] a_b & $c$ | <i>*\\"


@pytest.fixture
def go(tiny, animals, tmp_path):
    def go(out, methods=("tpt",), dataset=animals, **options):
        return uctpt.run(
            tiny, dataset, tmp_path / "runs" / out, methods, views=4, progress=False, **options
        )

    return go


def test_a_table_of_means_and_deviations(go, animals, tmp_path):
    few = uctpt.Dataset(
        "few", animals, ("cat", "dog", "owl"), uctpt.load_dataset(animals).items[2:7]
    )
    sets = {"animals": animals, "few": few}
    runs = [
        [go(f"{name}{seed}", dataset=data, seed=seed) for seed in range(3)]
        for name, data in sets.items()
    ]
    nll = np.array([[measure(run.scores("tpt"), "nll") for run in own] for own in runs])
    cells = [f"{values.mean():.3f} ± {values.std(ddof=1):.3f}" for values in (*nll, nll.mean(0))]
    table = uctpt.compare(tmp_path / "runs", ["nll"]).table()
    assert (
        list(table) == ["animals", "few", "Average"] and table.loc["tpt", "NLL"].tolist() == cells
    )
    assert "0.000" not in cells[0]
    # Folders give the columns' order, and a run that is named twice is not another seed.
    again = uctpt.compare([tmp_path / "runs" / "few1", tmp_path / "runs"], ["nll"]).table()
    assert list(again) == ["few", "animals", "Average"] and again[list(table)].equals(table)
    go("more", ["zero-shot"])
    assert uctpt.compare(tmp_path / "runs").table().loc["zero-shot", "ECE"].tolist()[1:] == [
        "–",
        "–",
    ]


@pytest.mark.parametrize("subset_seed", [0, None])
def test_results_average_over_seeds(go, subset_seed):
    runs = [go(str(seed), seed=seed, subset_seed=subset_seed, limit=3) for seed in range(3)]
    mean = np.mean([measure(run.scores("tpt"), "nll") for run in runs])
    results = Results(runs, {"tpt": "tpt"})
    assert results.by_dataset("nll").animals["tpt"].startswith(f"{mean:.3f} [")
    assert results.table().NLL["tpt"].startswith(f"{mean:.3f} [")


def test_whatever_differs_is_named(go, tmp_path):
    slow, fast = go("slow", lr=0.001), go("fast", lr=0.02)
    assert "lr=0.001" in report_text(slow) and "lr=0.02" in report_text(fast)
    assert set(uctpt.compare([slow, fast]).frame.method) == {"tpt (lr=0.001)", "tpt (lr=0.02)"}
    swept = go("swept", ["zero-shot", "tpt"], sweep={"lr": [0.001, 0.02], "steps": [1]})
    assert swept.methods == ["zero-shot", "tpt lr=0.001 steps=1", "tpt lr=0.02 steps=1"]
    np.testing.assert_array_equal(swept.scores(swept.methods[2]).logits, fast.scores("tpt").logits)


def test_a_users_text_stays_text(go):
    table = uctpt.compare(go("odd", {ODD: {"method": "tpt"}}))
    latex = r"{[}50\%{]} a\_b \& \$c\$ \textbar{} "
    latex += r"\textless{}i\textgreater{}{*}\textbackslash{} & Accuracy"
    assert latex in table.latex() and table.latex().count("\\\\\n") == 3
    html = MarkdownIt().enable("table").render(table.markdown())
    assert f"<td>{escape(ODD)}</td>" in html


def test_figures(go, tmp_path):
    run = go("odd", {"tpt": {}, ODD: {"method": "o-tpt"}})
    files = uctpt.save_plots(run, tmp_path / "figures", bins=15)
    kinds = ("reliability", "accuracy-ece", "risk-coverage")
    assert [file.name for file in files] == [f"odd-{k}.{s}" for k in kinds for s in ("pdf", "png")]
    for file in files[::2]:
        assert b"/FontFile2" in file.read_bytes() and b"/Type3" not in file.read_bytes()


def test_a_reliability_diagram_shows_the_eces_own_bins():
    p = np.array([[0.92, 0.08], [0.92, 0.08], [0.38, 0.62], [0.57, 0.43]])
    scores = Scores(np.log(p), np.array([0, 1, 1, 1]), bins=3)
    (axis,) = reliability_figure({"mine": scores}, {"mine": "red"}).axes
    assert [bar.get_height() for bar in axis.patches] == [0.5, 0.5]
    assert [text.get_text() for text in axis.texts] == ["2", "2"]
    assert axis.get_title() == "mine\nECE 25.8%, 3 bins"  # the mean of 9.5 and 42


@pytest.mark.parametrize("count", [2, 30])
def test_a_users_method_has_a_colour_of_its_own(count):
    colours = palette([*COLOURS, *map(str, range(count))])
    assert len(set(colours.values())) == len(COLOURS) + count and colours["tpt"] == COLOURS["tpt"]


@pytest.mark.parametrize("method", ["zero-shot", "tpt", "uc-tpt"])
def test_one_prediction(tiny, method):
    result = uctpt.Classifier(tiny, [*CLASSES, "$\\x$"], method, views=12)(picture(0))
    values, indices = result.probabilities.topk(3)
    assert result.top(3) == [
        (result.classes[i], float(p)) for i, p in zip(indices, values, strict=True)
    ]
    assert len(result.top(99)) == 7
    figure = result.plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    if method == "uc-tpt":
        gate = result.steps[0].weights.gate
        assert f"gate {gate.max():.2g}" in figure.axes[0].get_title()
        assert f"gate {gate.min():.2g}" in figure.axes[4].get_title()
        np.testing.assert_array_equal(
            figure.axes[0].images[0].get_array(), result.views()[gate.argmax()]
        )


def test_methods_are_compared_on_the_same_images(go):
    go("run", {"all": {"method": "zero-shot"}})
    run = go("run", {"few": {"method": "zero-shot"}}, limit=4)
    frame = uctpt.compare(run, ["nll"]).frame
    assert frame.n.tolist() == [4, 4] and frame.nll[0] == frame.nll[1]
    other = go("other", {"few": {"method": "zero-shot"}}, limit=4, seed=1)
    assert "differ in their images" in uctpt.compare([run, other]).caption


def test_other_weights_under_one_name_are_not_another_seed(go, tiny, animals, tmp_path):
    other = replace(tiny, fingerprint="retrained")
    runs = [go("a"), uctpt.run(other, animals, tmp_path / "b", ["tpt"], views=4, seed=1)]
    assert uctpt.compare(runs).frame.method[1] == "tpt (weights=retraine)"


def test_a_papers_table(go):
    run = go("run", ["tda", "zero-shot", "tpt", "o-tpt"], lr=0.05)
    methods = {
        "o-tpt": None,
        "tda": None,
        "tpt": uctpt.Latex(r"\emph{Ours}"),
        "zero-shot": "λ₀ & co",
    }
    table = uctpt.compare(run, ["nll", "confidence"], methods=methods)
    body = table.latex("tab:mine").split("\\midrule\n")
    rows = [line.removesuffix(r" \\").split(" & ") for line in body[1].splitlines()]
    assert [row[0] for row in rows[::2]] == ["O-TPT", r"\emph{Ours}", r"$\lambda$$_0$ \& co"]
    assert [row[1] for row in rows[:2]] == [r"NLL $\downarrow$", "Confidence"]
    nll = [measure(run.scores(method), "nll") for method in ("o-tpt", "tpt", "zero-shot")]
    marks = [r"\textbf{%.3f}", r"\underline{%.3f}", "%.3f"]
    assert [row[2] for row in rows[::2]] == [marks[sorted(nll).index(x)] % x for x in nll]
    assert not any("\\" in row[2] for row in rows[1::2])
    assert body[2].startswith(r"TDA $\dagger$ & ") and r"\label{tab:mine}" in body[0]
    assert (
        "sees the test images before" in table.caption and f"**{min(nll):.3f}**" in table.markdown()
    )
    with pytest.raises(uctpt.InputError, match="Did you mean 'tpt'"):
        uctpt.compare(run, methods=["tptt"])


def test_the_papers_datasets_get_their_titles(go, animals):
    theirs = replace(uctpt.load_dataset(animals), name="eurosat", source=None)
    runs = [go("a", dataset=theirs), go("b", name="pets")]
    assert "| EuroSAT | pets | Average |" in uctpt.compare(runs).markdown()


def test_a_table_compiles_under_pdftex(go, tmp_path):
    if not shutil.which("pdflatex"):
        assert not os.environ.get("CI")
        pytest.skip("needs pdflatex")
    greek = "".join(
        chr(code) for code in [*range(0x391, 0x3AA), *range(0x3B1, 0x3CA)] if code != 0x3A2
    )
    rows = {name: {"method": "tpt"} for name in (ODD, greek, "Rényi k₀ ≤ 5 µ")} | {"tda": {}}
    table = uctpt.compare([go(str(seed), rows, seed=seed) for seed in (0, 1)]).latex()
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (tmp_path / "paper.tex").write_text(document % table, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-2000:]


def test_the_figure_over_datasets_and_seeds(go, animals):
    few = replace(uctpt.load_dataset(animals), name="few")
    few = replace(few, items=few.items[2:9])
    runs = [
        [go(f"{i}{seed}", dataset=d, seed=seed, lr=0.05) for i, d in enumerate([animals, few])]
        for seed in range(3)
    ]
    ece = [np.mean([measure(run.scores("tpt"), "ece") for run in own]) for own in runs]
    table = uctpt.compare(runs, ["nll"])
    (axis,) = table.figure().axes
    (left, _), (right, _) = axis.collections[0].get_segments()[0]
    assert axis.lines[-1].get_xdata() == pytest.approx([np.mean(ece)])
    assert (right - left) / 2 == pytest.approx(np.std(ece, ddof=1)) and right > left
    assert table.figure().get_supxlabel() and not table.figure(footer=False).get_supxlabel()


def test_no_legend_loses_an_entry(go):
    names = ["_first", *(f"a rather long name for method {index}" for index in range(29))]
    run = go("many", {name: {"method": "zero-shot"} for name in names}, limit=3)
    figures = uctpt.plot_run(run)
    for figure in (figures["accuracy-ece"], figures["risk-coverage"], uctpt.compare(run).figure()):
        figure.draw_without_rendering()
        (legend,) = figure.legends
        assert len(legend.texts) == 30
        assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())
    chosen = uctpt.plot_run(run, {names[3]: "Ours"}, footer=False)["accuracy-ece"]
    assert [text.get_text() for text in chosen.legends[0].texts] == ["Ours"]


def test_predictions_as_a_table(go, tiny, animals):
    (animals / "loose.png").write_bytes((animals / "cat/0.png").read_bytes())
    with pytest.warns(UserWarning, match="unlabelled"):
        table = go("run").predictions("tpt").set_index("path")
    expected = uctpt.Classifier(tiny, ["cat", "dog", "owl"], "tpt", views=4)(animals / "dog/1.png")
    assert table.loc["dog/1.png"].to_dict() == {
        "method": "tpt",
        "label": "dog",
        "prediction": expected.label,
        "confidence": pytest.approx(expected.confidence),
        "correct": expected.label == "dog",
    }
    assert table.loc["loose.png", ["label", "correct"]].isna().all()
