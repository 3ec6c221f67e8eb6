"""The user's folders, class lists, CSV files and split files."""

import csv
import io
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import uctpt_core as uctpt
from conftest import write_images, write_split
from uctpt_core.data.classlists import read_class_list
from uctpt_core.data.dataset import Item, balanced_order
from uctpt_core.data.textfiles import read_labels
from uctpt_core.report.export import write_csv

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(for a title|for one class|assuming the encoding)"
)
NAMES = ["café", "sea lion", "owl"]
CSV = "path,label\na/1.png,café\na/2.png,sea lion\né.png,café\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def labelled(dataset):
    return {path: dataset.classes[label] if label >= 0 else None for path, label in dataset.items}


@pytest.mark.parametrize(
    "text",
    [
        "café\nsea lion\nowl",
        "café\r\n\r\n sea lion \r\n\r\nowl\r\n",
        "café\rsea lion\rowl\r",
        "café, sea lion, owl\n",
        "café;sea lion;owl",
        'Class Name\n"café"\n"sea lion"\n"owl"\n',
        "My list of classes\n\nlabel\ncafé\nsea lion\nowl\n",
        "# animals\ncafé,,\nsea lion,,\n,,\nowl,,\n",
        "id;NAME\n0;café\n1;sea lion\n2;owl\n",
        "1,sea lion\n0,café\n2,owl\n",
        "label,name\n1,sea lion\n0,café\n2,owl\n",
        "sea lion,1\ncafé,0\nowl,2\n",
        '[\n"café",\n"sea lion",\n"owl"\n]\n',
        "id,species\n0,café\n1,sea lion\n2,owl\n",
        "Values,\nname,count\ncafé,9\nsea lion,1\nowl,5\n",
        "```csv\ncafé\nsea lion\nowl\n```\n",
    ],
)
def test_class_lists(tmp_path, text):
    for encoding in ENCODINGS:
        (tmp_path / "classes.txt").write_bytes(text.encode(encoding))
        assert read_class_list(tmp_path / "classes.txt") == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["tench, Tinca tinca", "owl"],
        ["pen", "label", "cup"],
        ["target", "clutter"],
        ["wine bottle", "bottle cap", "label", "cork"],
        ["C++", "C#"],
        ["猫", "狗"],
        ["кошка", "собака"],
    ],
)
def test_names_that_look_like_csv_stay_names(tmp_path, names):
    (tmp_path / "classes.txt").write_text("\n".join(names), encoding="utf-8")
    assert read_class_list(tmp_path / "classes.txt") == names


@pytest.mark.parametrize("text", ["My animals\n\ncat\ndog\n", "Animals:\ncat\ndog\n"])
def test_a_possible_title_is_asked_about(tmp_path, text):
    (tmp_path / "classes.txt").write_text(text)
    with pytest.raises(uctpt.InputError, match=r"line 1.*title or a class"):
        read_class_list(tmp_path / "classes.txt")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ";").replace("\n", "\r\n"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("path,label", "File Name,CLASS"),
        CSV.replace("\n", "\n\n,\n"),
        CSV.replace("\n", ",,\n"),
        CSV.replace("/", "\\"),
        CSV.replace("path,label\n", ""),
        CSV.replace("é.png,café", "./é.png,CAFÉ") + "a/2.png,Sea_lion.\n",
        "Holiday photos, 2026\n\n" + CSV,
        "sep=;\n" + CSV.replace(",", ";"),
        "id,label,path\n1,café,a/1.png\n2,sea lion,a/2.png\n3,café,é.png\n",
    ],
)
def test_csv_files(tmp_path, text):
    write_images(tmp_path, ["a/1.png", "a/2.png", "é.png"])
    for encoding in ENCODINGS:
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        dataset = uctpt.load_dataset(tmp_path / "labels.csv")
        assert labelled(dataset) == {"a/1.png": "café", "a/2.png": "sea lion", "é.png": "café"}


@pytest.mark.parametrize(
    ("text", "classes", "message"),
    [
        ("", None, "no header row"),
        ("path,label\n", None, "No images"),
        ("x,y\n1,2\n", None, "'path' and 'label'"),
        ("PK\x03\x04", None, "workbook"),
        (CSV + "b.png,\n", None, "line 5: no label"),
        (CSV + "b.png,sea,lion\n", None, "line 5: too many cells"),
        (CSV + "a/1.png,sea lion\n", None, "line 5.*listed twice"),
        (CSV, ["café", "sea loin"], "line 3: Unknown label 'sea lion'. Did you mean 'sea loin'"),
        ("path,label\na/1.png,0\na/2.png,1\n", None, "numbers for labels"),
        ("path,label\nelse/1.png,a\nelse/2.png,b\n", None, "--data-root"),
    ],
)
def test_bad_csv_files(tmp_path, text, classes, message):
    write_images(tmp_path, ["a/1.png"])
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    with pytest.raises(uctpt.InputError, match=message):
        uctpt.load_dataset(tmp_path / "labels.csv", classes=classes)


def test_numbered_labels_index_the_class_list(tmp_path):
    write_images(tmp_path / "images", ["1.png", "2.png"])
    (tmp_path / "labels.csv").write_text("path,label\n1.png,2\n2.png,0\n")
    dataset = uctpt.load_dataset(tmp_path / "labels.csv", classes=NAMES)
    assert labelled(dataset) == {"1.png": "owl", "2.png": "café"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.from_regex(r'[aé][aé ,;"\']{0,6}[bü]', fullmatch=True), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(ENCODINGS),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, labels, delimiter, encoding):
    rows, text = (
        [(f"{i}.jpg", " ".join(label.split())) for i, label in enumerate(labels)],
        io.StringIO(),
    )
    csv.writer(text, delimiter=delimiter).writerows([("path", "label"), *rows])
    (tmp_path / "labels.csv").write_bytes(text.getvalue().encode(encoding))
    assert [row[1:] for row in read_labels(tmp_path / "labels.csv")] == rows


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.binary(max_size=30) | st.text('path,label;"\n .jpg0#²', max_size=30).map(str.encode))
def test_any_bytes_give_a_result_or_a_clear_error(tmp_path, content):
    (tmp_path / "file.csv").write_bytes(content)
    for read in (read_labels, read_class_list):
        try:
            assert isinstance(read(tmp_path / "file.csv"), list | dict)
        except uctpt.InputError as error:
            assert "file.csv" in str(error)


def test_folders(animals):
    write_images(animals, ["__MACOSX/cat/._0.png", ".ipynb_checkpoints/0.png", "owl/old/9.png"])
    dataset = uctpt.load_dataset(animals)
    assert (dataset.classes, len(dataset.items)) == (("cat", "dog", "owl"), 13)
    assert all(path.startswith(name) for path, name in labelled(dataset).items())
    reordered = uctpt.load_dataset(animals, classes=["Owl", "fox", "dog", "cat"])
    assert dict(reordered.items)["owl/0.png"] == 0
    with pytest.warns(UserWarning, match="No folder.*unlabelled"):
        albums = uctpt.load_dataset(animals / "owl", classes=NAMES)
    assert set(labelled(albums).values()) == {None}
    with pytest.raises(uctpt.InputError, match="Did you mean 'dogs'"):
        uctpt.load_dataset(animals, classes=["cat", "dogs", "owl"])
    with pytest.raises(uctpt.InputError, match="no labels"):
        uctpt.load_dataset(animals / "cat")
    (animals / "empty").mkdir()
    with pytest.raises(uctpt.InputError, match="No images"):
        uctpt.load_dataset(animals / "empty")


def test_split_file(animals):
    write_split(animals / "split.json", [["owl\\0.png", 0, "owl"], ["cat/0.png", 1, "cat"]])
    dataset = uctpt.load_dataset(animals / "split.json")
    assert (dataset.classes, dataset.items) == (
        ("owl", "cat"),
        (("owl/0.png", 0), ("cat/0.png", 1)),
    )
    write_split(animals / "split.json", [["owl/0.png", 1, "owl"], ["cat/0.png", 2, "cat"]])
    with pytest.raises(uctpt.InputError, match="no row has label 0"):
        uctpt.load_dataset(animals / "split.json")


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30), st.integers(0, 9), st.integers(1, 30))
def test_every_subset_is_balanced_and_ignores_the_listing_order(labels, seed, limit):
    items = [Item(str(index), label) for index, label in enumerate(labels)]
    order = balanced_order(items, seed)
    assert order == balanced_order(items[::-1], seed) and sorted(order) == sorted(items)
    taken = {label: [item.label for item in order[:limit]].count(label) for label in labels}
    assert all(n >= max(taken.values()) - 1 or n == labels.count(c) for c, n in taken.items())


def test_subsets_follow_the_seed():
    items = [Item(str(index), index % 10) for index in range(100)]
    assert set(balanced_order(items, 0)[:10]) != set(balanced_order(items, 1)[:10])


def test_exported_text_stays_text(tmp_path):
    risky = ["=1+1", "+x", "-x", "@x", " =x", "\tx", "007", "1/2", "TRUE"]
    safe = ["café, au lait", 'a "b"', "007.jpg", "2012 Acura"]
    write_csv(tmp_path / "out.csv", [{"label": name, "p": -0.5} for name in risky + safe])
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows] == [f"'{name}" for name in risky] + safe
    assert rows[0]["p"] == "-0.5"


def test_a_csv_is_never_matched_to_a_folder_by_guessing(tmp_path):
    write_images(tmp_path, [f"{part}/{i}.png" for part in ("test", "train") for i in (1, 2)])
    (tmp_path / "train.csv").write_text("path,label\n1.png,a\n2.png,b\n")
    for root, message in [(None, "in both"), (tmp_path / "typo", "not in")]:
        with pytest.raises(uctpt.InputError, match=message):
            uctpt.load_dataset(tmp_path / "train.csv", root)
    assert uctpt.load_dataset(tmp_path / "train.csv", tmp_path / "train").folder.name == "train"


@pytest.mark.parametrize(
    "text", ['{"test": [], "val": 5}', '{"test": [["a.png", "0", "a"]]}', "[]"]
)
def test_malformed_split_files(tmp_path, text):
    (tmp_path / "split.json").write_text(text)
    with pytest.raises(uctpt.InputError, match="path, label, class name"):
        uctpt.load_dataset(tmp_path / "split.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cat\n"dog\nbird\nfish\n', "line 2: a quote is not closed"),
        ('cat\ndog\n"bird', "line 3: a quote is not closed"),
        ("cat, dog, bird,\nfish\n", "line 1: is this one class or several"),
        ("cat, dog, bird\nfish, horse, cow\n", "line 1: is this one class or several"),
        ("cat,120\ndog,80\n", "line 1: is this one class or several"),
        ("id,name\n", "line 1: a header, but no names"),
        ("id\n0\n1\n2\n", "line 1: a header, but no names"),
        ("My classes\nlabel\ncat\ndog\n", "line 2: is 'label' a header or a class"),
        ("['cat', 'dog']", "line 1: not JSON"),
        ("'cat', 'dog'", "line 1: are the quotes"),
        ("0 cat\n1 dog\n", "line 1: is the start"),
        ("- cat\n- dog\n", "line 1: is the start"),
        ("n01440764 tench, Tinca tinca\nn01443537 goldfish\n", "line 1: is the start"),
    ],
)
def test_a_doubtful_class_list_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "classes.txt").write_text(text)
    with pytest.raises(uctpt.InputError, match=message):
        read_class_list(tmp_path / "classes.txt")


@pytest.mark.parametrize(
    ("names", "encoding"),
    [(["猫", "狗"], "gbk"), (["кошка", "собака"], "cp1251"), (NAMES, "cp1252")],
)
def test_an_encoding_is_never_assumed_in_silence(tmp_path, names, encoding):
    (tmp_path / "classes.txt").write_bytes("\n".join(names).encode(encoding))
    with warnings.catch_warnings(action="error"):
        with pytest.raises((uctpt.InputError, UserWarning), match="--encoding"):
            read_class_list(tmp_path / "classes.txt")
        assert read_class_list(tmp_path / "classes.txt", encoding) == names
        for marked in ("utf-8", "utf-8-sig", "utf-16"):
            (tmp_path / "classes.txt").write_bytes("\n".join(names).encode(marked))
            assert read_class_list(tmp_path / "classes.txt") == names


def folders(tmp_path, names, **options):
    write_images(tmp_path / "set", [f"{name}/a.png" for name in names])
    return labelled(uctpt.load_dataset(tmp_path / "set", **options))


def test_numbered_folders_index_the_class_list(tmp_path):
    found = folders(tmp_path, ["0", "01", "10"], classes=list("abcdefghijk"))
    assert found == {"0/a.png": "a", "01/a.png": "b", "10/a.png": "k"}
    with pytest.warns(UserWarning, match="numbers.*serve as class names"):
        folders(tmp_path, [])
    with pytest.raises(uctpt.InputError, match="Unknown label '10'"):
        folders(tmp_path, [], classes=["a", "b"])


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["n01440764", "n01443537"], ["tench", "goldfish"]),
        (["n02085620-Chihuahua", "n02085782-Japanese_spaniel"], ["Chihuahua", "Japanese_spaniel"]),
        (["001.Albatross", "002.Auklet"], ["Albatross", "Auklet"]),
        (["3-wheeler", "4-door car"], ["3-wheeler", "4-door car"]),
        (["2012 Acura", "2007 Audi"], ["2012 Acura", "2007 Audi"]),
        (["train", "car", "$RECYCLE.BIN", "System Volume Information"], ["train", "car"]),
    ],
)
def test_what_a_folders_name_means(tmp_path, names, classes):
    expected = {f"{name}/a.png": label for name, label in zip(names, classes, strict=False)}
    assert folders(tmp_path, names) == folders(tmp_path, [], classes=classes) == expected


def test_folders_of_splits(tmp_path):
    with pytest.raises(uctpt.InputError, match=r"no test folder. Choose --split"):
        folders(tmp_path, ["train/cat", "train/owl", "Valid/cat", "Valid/fox"])
    assert set(folders(tmp_path, [], split="val").values()) == {"cat", "fox"}
    assert set(folders(tmp_path, ["test/cat", "test/dog"]).values()) == {"cat", "dog"}
    with pytest.raises(uctpt.InputError, match="no val folder"):
        uctpt.load_dataset(tmp_path / "set/test", split="val")


def test_folders_that_nearly_match_the_classes_are_named(tmp_path):
    with pytest.raises(uctpt.InputError, match=r"'cats'. Did you mean 'cat'"):
        folders(tmp_path, ["cats", "dogs"], classes=["cat", "dog"])


def test_labels_as_pandas_writes_them(tmp_path):
    write_images(tmp_path, ["1.png"])
    (file := tmp_path / "labels.csv").write_text(
        "path,label\n1.png,2.0\n2.png,NaN\n3.png,-1.0\n4.png,0.0\n"
    )
    with pytest.warns(UserWarning, match="2 images.*unlabelled"):
        assert list(labelled(uctpt.load_dataset(file, classes=NAMES)).values()) == [
            "owl",
            None,
            None,
            "café",
        ]
    with pytest.warns(UserWarning), pytest.raises(uctpt.InputError, match="numbers for labels"):
        uctpt.load_dataset(file)
    file.write_text("path,label\n1.png,1\n2.png,-1\n")
    with pytest.raises(uctpt.InputError, match="Use 0 and 1"):
        uctpt.load_dataset(file, classes=["no", "yes"])


def test_a_csv_with_a_column_of_splits(tmp_path):
    write_images(tmp_path, ["1.png", "3.png"])
    (file := tmp_path / "labels.csv").write_text(
        "path,label,split\n1.png,a,val\n2.png,b,val\n3.png,a,test\n"
    )
    assert labelled(uctpt.load_dataset(file, split="val")) == {"1.png": "a", "2.png": "b"}
    with pytest.warns(UserWarning, match="several splits"):
        assert len(uctpt.load_dataset(file).items) == 3
    with pytest.raises(uctpt.InputError, match="no rows with 'train'"):
        uctpt.load_dataset(file, split="train")


def test_numeric_labels_mean_the_class_files_own_ids(tmp_path):
    write_images(tmp_path, ["1.png"])
    (tmp_path / "classes.csv").write_text("id,name\n1,cat\n2,dog\n3,car\n")
    (tmp_path / "labels.csv").write_text("path,label\n1.png,1\n2.png,2\n")
    classes = read_class_list(tmp_path / "classes.csv")
    dataset = uctpt.load_dataset(tmp_path / "labels.csv", classes=classes)
    assert labelled(dataset) == {"1.png": "cat", "2.png": "dog"}
    assert folders(tmp_path, ["1", "3"], classes=classes) == {"1/a.png": "cat", "3/a.png": "car"}


def test_classes_may_be_an_array(animals):
    dataset = uctpt.load_dataset(animals, classes=np.array(["owl", "dog", "cat"]))
    assert dataset.classes == ("owl", "dog", "cat")


def test_digits_under_a_class_header_are_names(tmp_path):
    (tmp_path / "digits.txt").write_text("class\n0\n1\n2\n")
    assert read_class_list(tmp_path / "digits.txt") == ["0", "1", "2"]


def test_a_column_of_splits_is_no_column_of_labels(tmp_path):
    (tmp_path / "labels.csv").write_text("path,split\n1.png,test\n2.png,val\n")
    assert read_labels(tmp_path / "labels.csv", split="test") == [(2, "1.png", "")]
