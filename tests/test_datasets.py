"""Named datasets: each layout on a generated tree, and counts against the real split files."""

import json
import shutil
from pathlib import Path

import pytest

import uctpt_core as uctpt
from conftest import write_images, write_split
from uctpt_core.data import catalogue
from uctpt_core.data.catalogue import DATASETS
from uctpt_core.data.download import _install
from uctpt_core.data.layouts import imagenet_classes

pytestmark = pytest.mark.filterwarnings("ignore:.*should have")


def names(name, root):
    dataset = uctpt.load_dataset(name, root)
    assert all((dataset.folder / item.path).is_file() for item in dataset.items)
    return [dataset.classes[item.label] for item in dataset.items]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["dtd", "flowers102", "pets", "caltech101", "ucf101", "eurosat", "cars"]
)
def test_counts_against_coops_split_files(shared, tmp_path, name):
    entry = DATASETS[name]
    rows = json.loads((shared / "data/coop_splits" / entry.index).read_text())["test"]
    write_images(tmp_path / entry.home / entry.images, [rows[0][0]])
    shutil.copy(shared / "data/coop_splits" / entry.index, tmp_path / entry.home)
    dataset = uctpt.load_dataset(name, tmp_path)
    assert (len(dataset.items), len(dataset.classes)) == (entry.size, entry.classes)
    assert [[path, label, dataset.classes[label]] for path, label in dataset.items] == rows


def test_the_shared_subsets(shared):
    sizes = {"pets": 296, "caltech101": 500, "eurosat": 1000, "flowers102": 510, "cifar10": 1000}
    sizes |= dict.fromkeys(catalogue.PACS, 200) | {"busi": 120, "retina": 120}
    assert {name: len(names(name, shared / "data")) for name in sizes} == sizes


def test_the_catalogue_covers_both_papers():
    groups = (catalogue.BIOMEDICAL, catalogue.REMOTE_SENSING, catalogue.PACS, catalogue.DOMAINNET)
    assert [len(group) for group in groups] == [11, 7, 4, 6]
    assert sum(DATASETS[name].size for name in catalogue.DOMAINNET) == 176_743
    assert [name for name, entry in DATASETS.items() if not entry.augmix] == ["imagenet"]
    shifted = [name for name, entry in DATASETS.items() if entry.natural_shift]
    assert shifted == ["imagenet-a", "imagenet-v2", "imagenet-r", "imagenet-sketch"]


@pytest.mark.parametrize(
    ("name", "images", "split"),
    [
        ("dtd", "dtd/images", "dtd/split_zhou_DescribableTextures.json"),
        ("dtd", "DTD/images", "DTD/split_zhou_DescribableTextures.json"),
        ("pets", "OxfordPets", "data_splits/split_zhou_OxfordPets.json"),
        ("eurosat", "eurosat", "data/data_splits/split_zhou_EuroSAT.json"),
        ("cars", "stanford_cars", "stanford_cars/split_zhou_StanfordCars.json"),
        ("COVID_19", "COVID_19/COVID_19", "COVID_19/split_COVID_19.json"),
    ],
)
def test_coop_and_tpt_roots_with_labels_out_of_alphabetical_order(tmp_path, name, images, split):
    write_images(tmp_path / images, ["a/1.tif", "z/1.tif"])
    write_split(tmp_path / split, [["a/1.tif", 1, "ant"], ["z/1.tif", 0, "zebra"]])
    assert names(name, tmp_path) == ["ant", "zebra"]
    assert uctpt.load_dataset(name, tmp_path).classes == ("zebra", "ant")


def test_food101s_swapped_pair(tmp_path):
    classes = [*map(str, range(16)), "cheese_plate", "cheesecake"]
    rows = [[f"{label}.jpg", label, name] for label, name in enumerate(classes)]
    write_images(tmp_path / "food-101/images", [row[0] for row in rows])
    write_split(tmp_path / "food-101/split_zhou_Food101.json", rows)
    assert names("food101", tmp_path) == classes
    assert names("food101-published", tmp_path) == [*classes[:16], "cheesecake", "cheese_plate"]


def test_aircraft(tmp_path):
    write_images(tmp_path / "fgvc_aircraft/images", ["01.jpg", "02.jpg"])
    (tmp_path / "fgvc_aircraft/variants.txt").write_text("Cessna 172\n707-320\n")
    (tmp_path / "fgvc_aircraft/images_variant_test.txt").write_text("01 707-320\n02 Cessna 172\n")
    assert names("aircraft", tmp_path) == ["707-320", "Cessna 172"]


@pytest.mark.parametrize(
    ("name", "folder", "classes", "expected"),
    [
        ("imagenet", "imagenet/images/val", {"n01443537": 1, "n15075141": 999}, "goldfish"),
        ("imagenet", "ImageNet/val", {"n01443537": 1}, "goldfish"),
        ("imagenet-v2", "imagenetv2-matched-frequency-format-val", {"10": 10, "2": 2}, "brambling"),
        ("imagenet-a", "imagenet-adversarial/imagenet-a", {"n01498041": 0}, "stingray"),
        ("imagenet-r", "imagenet-r", {"n01443537": 0, "n01484850": 1}, "goldfish"),
        ("imagenet-sketch", "ImageNet-Sketch", {"n01484850": 2}, "great white shark"),
    ],
)
def test_imagenet_family(tmp_path, name, folder, classes, expected):
    write_images(tmp_path / folder, [f"{key}/a.JPEG" for key in classes])
    dataset = uctpt.load_dataset(name, tmp_path)
    assert [item.label for item in dataset.items] == list(classes.values())
    assert (len(dataset.classes), names(name, tmp_path)[0]) == (DATASETS[name].classes, expected)


def test_imagenet_keeps_its_duplicate_names():
    _, classes = imagenet_classes("imagenet")
    assert classes[657] == classes[744] == "missile"


def test_domainnet_takes_a_missing_class_from_another_list(tmp_path):
    write_images(tmp_path / "domainnet", ["painting/zebra/1.jpg"])
    (tmp_path / "domainnet/splits").mkdir()
    (tmp_path / "domainnet/splits/painting_test.txt").write_text("painting/zebra/1.jpg 1\n")
    (tmp_path / "domainnet/splits/real_test.txt").write_text("real/t-shirt/1.jpg 0\n")
    assert names("domainnet-painting", tmp_path) == ["zebra"]
    assert uctpt.load_dataset("domainnet-painting", tmp_path).classes == ("t-shirt", "zebra")


def test_remote_sensing_and_plain_folders(tmp_path):
    files = [f"{name}/{i}.tif" for name in ("baseballdiamond", "StorageTanks") for i in range(10)]
    write_images(tmp_path / "ucm/Images", files)
    assert names("ucm", tmp_path) == ["storage tanks"] * 2 + ["baseball diamond"] * 2
    assert uctpt.load_dataset("ucm", tmp_path).items[-2].path == "baseballdiamond/8.tif"
    write_images(tmp_path / "rsicd/test", ["00001.jpg", "bareland_1.jpg", "port_12.jpg"])
    assert names("rsicd", tmp_path) == ["bare land", "port"]
    write_images(tmp_path / "PACS/art_painting", ["dog/1.jpg", "house/1.jpg"])
    assert names("pacs-art", tmp_path) == ["dog", "house"]


def test_unexpected_counts_warn_and_missing_sets_say_what_to_do(tmp_path):
    write_images(tmp_path / "cifar10/test", ["cat/1.png", "dog/1.png"])
    with pytest.warns(UserWarning, match="should have 10 classes and 10000"):
        uctpt.load_dataset("cifar10", tmp_path)
    (tmp_path / "dtd/images").mkdir(parents=True)
    for name, message in [
        ("pets", "uctpt data get pets"),
        ("dtd", "needs split_zhou_DescribableTextures.json"),
        ("flowers", "Did you mean 'flowers102'"),
    ]:
        with pytest.raises(uctpt.InputError, match=message):
            uctpt.load_dataset(name, tmp_path)


def test_new_names_must_keep_the_datasets_order(tmp_path):
    write_images(tmp_path / "cifar10/test", ["cat/1.png", "dog/1.png"])
    assert uctpt.load_dataset("cifar10", tmp_path, ["kitten", "dog"]).classes == ("kitten", "dog")
    with pytest.raises(uctpt.InputError, match="'dog' is out of place"):
        uctpt.load_dataset("cifar10", tmp_path, ["dog", "cat"])


@pytest.mark.filterwarnings("ignore:.*should have")
def test_validation_and_training_splits(tmp_path):
    rows = {
        part: [[f"{part}{i}.png", i, name] for i, name in enumerate("ab")]
        for part in ("train", "val", "test")
    }
    write_images(
        tmp_path / "oxford_pets/images", [row[0] for part in rows.values() for row in part]
    )
    (tmp_path / "oxford_pets/split_zhou_OxfordPets.json").write_text(json.dumps(rows))
    write_images(tmp_path / "ucm/Images", [f"{name}/{i}.png" for name in "ab" for i in range(5)])
    write_images(
        tmp_path / "cifar10",
        [f"{part}/{name}/{part}.png" for part in ("train", "test") for name in "ab"],
    )
    write_images(tmp_path / "pacs/photo", ["a/0.png", "b/0.png"])

    def paths(name, split):
        dataset = uctpt.load_dataset(name, tmp_path, split=split)
        assert dataset.split == (split or "test")
        return [item.path for item in dataset.items]

    assert paths("pets", None) == ["test0.png", "test1.png"]
    assert paths("pets", "val") == ["val0.png", "val1.png"]
    assert paths("cifar10", "train") == ["a/train.png", "b/train.png"]
    assert (len(paths("ucm", "train")), paths("ucm", "test")) == (8, ["a/4.png", "b/4.png"])
    for name in ("ucm", "cifar10", "pacs-photo", "imagenet", "imagenet-a"):
        with pytest.raises(uctpt.InputError, match=f"^{name} has no val (images|split)"):
            paths(name, "val")


@pytest.mark.filterwarnings("ignore:.*should have", "ignore:Duplicate")
@pytest.mark.parametrize("inner", ["images", "sketch"])
def test_imagenet_sketch_unpacks_under_either_name(tmp_path, inner):
    write_images(tmp_path / "made" / inner, ["n01440764/0.png"])
    archive = Path(shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "made"))
    _install(
        [archive], tmp_path / "unpacked", DATASETS["imagenet-sketch"], tmp_path / "imagenet-sketch"
    )
    assert uctpt.load_dataset("imagenet-sketch", tmp_path).items == (("n01440764/0.png", 0),)
