"""The published figures against the papers' text, and the arithmetic on them.

Each CSV is typeset back into the lines that its paper prints, labels included, and must equal them.
"""

import csv
import re
from itertools import dropwhile, groupby, takewhile
from pathlib import Path

import pandas as pd
import pytest

from conftest import SHARED
from uctpt_book.published import (
    checked_averages,
    figure,
    published,
    published_names,
    published_table,
    rounding,
    row_means,
    shared_cells,
    side_by_side,
)
from uctpt_core.errors import InputError

FOLDER = Path(__file__).parents[1] / "results" / "published"
PAPERS = SHARED / "papers"
COLUMNS = ["model", "method", "setting", "dataset", "metric", "value"]
VIT = "ViT-B-16"
SLIDES = ["a-tpt-fine-grained", "a-tpt-natural-shift", "a-tpt-coop"]
HEADINGS = {
    "imagenet": ["inet"],
    "imagenet-a": ["i-a"],
    "imagenet-v2": ["i-v2"],
    "imagenet-r": ["i-r"],
    "imagenet-sketch": ["i-s", "imagenet-s"],
    "flowers102": ["flw", "flower", "flowers"],
    "food101": ["food"],
    "aircraft": ["air", "aircrafts"],
    "pets": ["oxfordpets"],
    "caltech101": ["c101", "caltech"],
    "ucf101": ["ucf"],
    "eurosat": ["sat"],
    "cars": ["car", "stanford cars"],
    "average": ["avg"],
}


def paper(name="uc-tpt.txt"):
    path = PAPERS / name
    if not path.exists():
        pytest.skip(f"the text of the paper, {name}, is not distributed with the repository")
    return path.read_text(encoding="utf-8")


def plain(cell):
    """A printed cell without its markup."""
    markup = r"</?[ub]>| \([Oo]urs\)| \(Default\)|pink!?1?20 ?-?|2\*|%| \w+ et al\. \(\d+\)"
    return re.sub(markup, "", cell).lower().removesuffix(".")


def printed(text, start, occurrence=0):
    """The first tab-separated block from a line that begins with ``start``, as lists of cells."""
    position = list(re.finditer(f"^{start}", text, re.MULTILINE))[occurrence].start()
    lines = dropwhile(lambda line: "\t" not in line, text[position:].split("\n"))
    return [[plain(cell) for cell in line.split("\t")] for line in takewhile(bool, lines)]


def stored(name):
    with (FOLDER / f"{name}.csv").open(newline="") as file:
        reader = csv.DictReader(file)
        assert reader.fieldnames == COLUMNS
        return list(reader)


def table(number):
    return stored(f"uc-tpt-table-{number:02}")


def runs(cells, *keys):
    return [list(run) for _, run in groupby(cells, lambda cell: [cell[key] for key in keys])]


def column(cells, key="value"):
    return [cell[key] for cell in cells]


def assert_all(cells, **labels):
    for key, label in labels.items():
        assert set(column(cells, key)) == {label}


def assert_headings(cells, headings):
    for dataset, heading in zip(column(cells, "dataset"), headings, strict=True):
        assert heading in [dataset, *HEADINGS.get(dataset, [])]


def grid(cells, header, label, metric_suffix=""):
    """The lines of a table with a column per dataset and a line per method and metric."""
    lines = []
    for row in runs(cells, "model", "method", "setting"):
        for position, line in enumerate(runs(row, "metric")):
            assert_headings(line, header[2:])
            assert line[0]["metric"].endswith(metric_suffix)
            metric = line[0]["metric"].removesuffix(metric_suffix).replace("accuracy", "acc")
            lines.append(["" if position else label(line[0]).lower(), metric, *column(line)])
    return lines


def method(cell):
    return cell["method"]


def or_backbone(name):
    return lambda cell: name if cell["method"] == "zero-shot" else cell["method"]


def with_backbone(cell):
    return {VIT: "ViT-B/16 ", "RN50": "RN 50 "}[cell["model"]] + cell["method"]


def with_uncertainty(cell):
    return cell["method"] + {"": "", "with uncertainty": "+uncertainty"}[cell["setting"]]


def with_regulariser(cell):
    return re.sub(r"^with (.+) regulariser$", r"ours + \1", cell["setting"]) or cell["method"]


GRIDS = {
    1: (method, {"model": VIT, "setting": ""}),
    7: (method, {"model": VIT, "setting": ""}),
    10: (method, {"model": "RN50", "setting": ""}),
    11: (or_backbone("CLIP-RN50"), {"model": "RN50", "setting": ""}),
    12: (or_backbone("CLIP-ViT B/16"), {"model": VIT, "setting": ""}),
    13: (with_uncertainty, {"model": VIT}),
    14: (method, {"model": VIT, "setting": ""}),
    15: ("{0[setting]} + {0[method]}".format, {"model": VIT}),
    16: (with_regulariser, {"model": VIT, "method": "uc-tpt"}),
    17: (with_backbone, {"setting": "random prompt"}),
    18: (with_backbone, {"setting": "the photo of the cool"}),
}
ABLATIONS = {
    5: {
        "traditional": "traditional loss (base)",
        "shape only": "shape-only",
        "uncertainty only": "uncertainty-only",
        "full": "full uc-tpt",
    },
    8: {
        "weighted 0.6:0.2:0.2": "weighted (0.6 : 0.2 : 0.2)",
        "weighted 0.2:0.6:0.2": "weighted (0.2 : 0.6 : 0.2)",
        "rank": "rank-based aggregation",
        "additive": "additive (ours: 1:1:1)",
    },
    19: {f"views={views}": str(views) for views in (4, 16, 32, 64)},
    20: {f"steps={steps}": str(steps) for steps in range(1, 6)},
}


def accuracy_and_ece(row):
    assert column(row, "metric") == ["accuracy", "ece"]
    return column(row)


def test_the_folder_holds_exactly_the_files_checked_here():
    tables = [f"uc-tpt-table-{number:02}" for number in range(1, 21)]
    figures = [f"uc-tpt-figure-{number:02}" for number in (6, 11, 16)]
    assert published_names(FOLDER) == sorted([*tables, *figures, *SLIDES, "cots-table-12"])


def test_cots_table_12():
    theirs = list(csv.DictReader(paper("cots-table-12.csv").splitlines()))
    ours = {(c["method"], c["metric"], c["dataset"]): c["value"] for c in stored("cots-table-12")}
    assert ours == {
        (row["method"], row["metric"], name): row[name] for row in theirs for name in list(row)[2:]
    }


@pytest.mark.parametrize("number", GRIDS)
def test_tables_by_dataset(number):
    header, *lines = printed(paper(), f"Table {number}:")
    label, constant = GRIDS[number]
    assert_all(table(number), **constant)
    assert grid(table(number), header, label, "_sd" if number == 14 else "") == lines


@pytest.mark.parametrize("number", ABLATIONS)
def test_ablations(number):
    _, *lines = printed(paper(), f"Table {number}:")
    model, dataset = ("RN50", "imagenet-v2") if number == 20 else (VIT, "average")
    assert_all(table(number), model=model, method="uc-tpt", dataset=dataset)
    rows = runs(table(number), "setting")
    ours = [[ABLATIONS[number][row[0]["setting"]], *accuracy_and_ece(row)] for row in rows]
    assert ours == [[line[0], *line[-2:]] for line in lines]


def test_tables_2_and_3_which_are_printed_side_by_side():
    _, *lines = printed(paper(), "Table 2:")
    parts = [table(2), *runs(table(3), "model")]
    layout = [("RN50", 0, 1), ("RN50", 2, 3), (VIT, 2, 4)]
    for cells, (model, name, values) in zip(parts, layout, strict=True):
        assert_all(cells, model=model, setting="", dataset="average")
        ours = [
            [method(row[0]), " / ".join(accuracy_and_ece(row))] for row in runs(cells, "method")
        ]
        assert ours == [[line[name], line[values]] for line in lines]


def test_table_4():
    _, *lines = printed(paper(), "Table 4:")
    assert_all(table(4), model=VIT, method="uc-tpt", dataset="average")
    for row, line in zip(runs(table(4), "setting"), lines, strict=True):
        terms = row[0]["setting"].split("+")
        ticks = ["✓" if term in terms else "✗" for term in ("align", "variance", "jacobian")]
        assert [*ticks, " / ".join(accuracy_and_ece(row))] == line


def test_table_6():
    _, *lines = printed(paper(), "Table 6:")
    metrics = ["confidence_before", "confidence_after", "mean_gate"]
    metrics += ["sharpened_percent", "softened_percent", "ece"]
    assert_all(table(6), model=VIT, setting="confident errors")
    ours = []
    for part in runs(table(6), "dataset"):
        for position, row in enumerate(runs(part, "method")):
            assert column(row, "metric") == metrics
            ours.append(["" if position else row[0]["dataset"], method(row[0]), *column(row)])
    assert ours == lines


def test_table_9():
    _, *lines = printed(paper(), "Table 9:")
    assert_all(table(9), model=VIT, dataset="imagenet-v2")
    for row, line in zip(runs(table(9), "method", "setting"), lines, strict=True):
        assert column(row, "metric") == ["seconds", "memory_mib", "ece"]
        label = f"{method(row[0])} ({row[0]['setting']})".removesuffix(" ()")
        assert [label, *column(row)] == [line[0], *line[2:]]


def test_figure_6():
    sentence = re.search(r"\(Fig\. 6\), (.*?)\. This", paper())[1]
    cells = stored("uc-tpt-figure-06")
    assert_all(cells, model="biomedclip", setting="", dataset="average", metric="ece")
    quoted = re.findall(r"(\S*tpt)[a-z ]*\(([\d.]+)\)", sentence.lower())
    assert [(method(cell), cell["value"]) for cell in cells] == quoted


def test_figure_11():
    sentence = re.search(r"When averaged across all six datasets, (.*)", paper())[1]
    cells = stored("uc-tpt-figure-11")
    assert_all(cells, model=VIT, method="uc-tpt", dataset="average", metric="ece")
    quoted = re.findall(r"(\S+?)(?:-based| decay)? gate\D*(\d\.\d+)", sentence.lower())
    assert [(cell["setting"], cell["value"]) for cell in cells] == [
        (f"gate={gate}", value) for gate, value in quoted
    ]


def test_figure_16():
    header, *lines = printed(paper(), "\tMLRSNet")
    cells = stored("uc-tpt-figure-16")
    assert_all(cells, model="remoteclip", setting="", metric="ece")
    *rows, zero_shot = runs(cells, "method")
    for row, line in zip(rows, lines, strict=True):
        assert_headings(row, header[1:])
        assert [method(row[0]), *column(row)] == line
    assert_all(zero_shot, method="zero-shot", dataset="average")
    assert column(zero_shot) == re.findall(r"Zero-Shot baseline \(([\d.]+)%\)", paper())


def slide_label(cell):
    name = or_backbone("baseline")(cell)
    if not cell["setting"]:
        return name
    if name in ("baseline", "tpt"):
        return f"{name} + {cell['setting']}"
    return f"tpt + {cell['setting']} + {name}"


@pytest.mark.parametrize("name", SLIDES)
def test_slides(name):
    header, *lines = printed(paper("a-tpt-slides.txt"), "Method\t", SLIDES.index(name))
    for part in runs(stored(name), "model", "setting"):
        ours = grid(part, header, slide_label)
        # The slides name A-TPT, their last row, on its second line.
        ours[-2][0], ours[-1][0] = ours[-1][0], ours[-2][0]
        banner, theirs, lines = lines[0][0], lines[1 : len(ours) + 1], lines[len(ours) + 1 :]
        backbone = {VIT: "vit-b/16", "RN50": "rn50"}[part[0]["model"]]
        assert f"clip {backbone} " in banner
        assert ours == theirs
    assert not lines


@pytest.fixture
def folder(tmp_path):
    """Two small tables. In ``long``, TPT's average of 3.25 should be 2.25."""
    tables = {
        "long": [
            "RN50,zero-shot,,pets,ece,1.11",
            "RN50,zero-shot,,dtd,ece,2.22",
            "RN50,zero-shot,,average,ece,1.66",
            "RN50,tpt,,pets,ece,1.50",
            "RN50,tpt,,dtd,ece,3.00",
            "RN50,tpt,,average,ece,3.25",
        ],
        "short": [
            "ViT-B-16,tpt,CoOp,dtd,ece,9.00",
            "ViT-B-16,tpt,CoOp,dtd,accuracy,50.00",
            "RN50,tpt,,dtd,ece,3.04",
            "RN50,tpt,,dtd,accuracy,40.00",
            "RN50,zero-shot,,dtd,ece,2.24",
            "RN50,zero-shot,,dtd,accuracy,30.00",
        ],
    }
    for name, lines in tables.items():
        (tmp_path / f"{name}.csv").write_text("\n".join([",".join(COLUMNS), *lines]))
    return tmp_path


def test_reading_gives_numbers_and_empty_settings(folder):
    assert published("long", folder).iloc[0].tolist() == [
        "RN50",
        "zero-shot",
        "",
        "pets",
        "ece",
        1.11,
    ]


def test_a_wide_table_keeps_the_order_and_drops_constant_labels(folder):
    expected = pd.DataFrame(
        [[1.11, 2.22, 1.66], [1.5, 3.0, 3.25]],
        index=pd.Index(["zero-shot", "tpt"], name="method"),
        columns=["pets", "dtd", "average"],
    )
    pd.testing.assert_frame_equal(published_table("long", folder), expected)


def test_with_one_dataset_the_metrics_are_the_columns(folder):
    shown = published_table("short", folder)
    assert list(shown.columns) == ["ece", "accuracy"]
    assert shown.index.names == ["model", "method", "setting"]
    assert shown.to_numpy().tolist() == [[9, 50], [3.04, 40], [2.24, 30]]


def test_a_single_row_keeps_its_method(folder):
    shown = published_table("short", folder, metrics=["accuracy"], model=VIT)
    assert shown.to_dict() == {"accuracy": {"tpt": 50}}


@pytest.mark.parametrize("name", published_names(FOLDER))
def test_a_wide_table_loses_no_figure(name):
    values = published_table(name, FOLDER).stack().dropna()
    assert sorted(values) == sorted(map(float, column(stored(name))))


@pytest.mark.parametrize(
    ("name", "options", "hint"),
    [
        ("lung", {}, "long"),
        ("long", {"model": "RN5"}, "RN50"),
        ("long", {"metrics": ["ec"]}, "ece"),
    ],
)
def test_a_misspelt_name_is_refused(folder, name, options, hint):
    with pytest.raises(InputError, match=f"Did you mean '{hint}'"):
        published_table(name, folder, **options)


@pytest.mark.parametrize(
    ("value", "expected"), [(4.68, 0.005), (12.50, 0.05), (60.00, 0.05), (4.682, 0.0005)]
)
def test_rounding(value, expected):
    assert rounding(value) == pytest.approx(expected)


def test_row_means_leave_out_the_printed_average(folder):
    means = row_means(published("long", folder))
    assert means["value"].tolist() == pytest.approx([1.665, 2.25])
    assert means["rounding"].tolist() == pytest.approx([0.005, 0.05])
    assert row_means(published("long", folder), ["dtd"])["value"].tolist() == [2.22, 3.0]


def test_shared_cells_allow_for_the_rounding_of_both(folder):
    pairs = shared_cells(published("long", folder), published("short", folder))
    assert pairs["gap"].tolist() == pytest.approx([-0.02, -0.04])
    assert pairs["allowed"].tolist() == pytest.approx([0.01, 0.055])
    assert pairs["agrees"].tolist() == [False, True]
    assert side_by_side(pairs, "a", "b").to_dict("index") == {
        "zero-shot": {"a": 2.22, "b": 2.24},
        "tpt": {"a": 3.0, "b": 3.04},
    }


def test_a_gap_equal_to_the_allowance_agrees(folder):
    cell = published("long", folder).head(1)
    assert shared_cells(cell, cell.assign(value=1.12))["agrees"].tolist() == [True]


def test_ignoring_a_label_compares_across_it(folder):
    zero_shot, tpt = (rows for _, rows in published("long", folder).groupby("method", sort=False))
    assert shared_cells(tpt, zero_shot).empty
    gaps = shared_cells(tpt, zero_shot, ignore=["method"])["gap"]
    assert gaps.tolist() == pytest.approx([0.39, 0.78, 1.59])


def test_checked_averages_find_the_wrong_one(folder):
    checks = checked_averages(folder)[["table", "method", "agrees"]]
    assert checks.to_numpy().tolist() == [["long", "zero-shot", True], ["long", "tpt", False]]


def test_figure_needs_labels_that_leave_one_cell(folder):
    cells = published("long", folder)
    assert figure(cells, method="tpt", dataset="pets") == 1.5
    with pytest.raises(ValueError, match="3 cells match"):
        figure(cells, method="tpt")
