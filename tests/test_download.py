"""Downloads, against a loopback server that answers as the hub does."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from huggingface_hub import constants

import uctpt_core as uctpt
from tiny import picture
from uctpt_core.data.download import download

pytestmark = pytest.mark.filterwarnings("ignore:.*should have")
SPLIT = json.dumps({"test": [["a.png", 0, "cat"], ["b.png", 1, "pug"]]})


def png():
    picture(0).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def pets(top="oxford_pets/", **extra):
    members = {"images/a.png": png(), "images/b.png": png(), "split_zhou_OxfordPets.json": SPLIT}
    return {"oxford_pets.zip": zipped({top + name: data for name, data in members.items()} | extra)}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        files, status, headers = self.server.files, 200, {}
        if not files or not ("/tree/" in self.path or "/resolve/" in self.path):
            status, body = 404, b"{}"
        elif self.path.startswith("/api/"):
            body = json.dumps([self.describe(*file) for file in files.items()]).encode()
        else:
            whole = files[self.path.split("/resolve/")[1].split("/", 1)[1]]
            start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
            self.server.starts.append(start)
            body = whole[start:][:: -1 if self.server.corrupt else 1]
            if start:
                status, headers = (
                    206,
                    {"Content-Range": f"bytes {start}-{len(whole) - 1}/{len(whole)}"},
                )
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def describe(self, path, data):
        lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 1}
        return {"type": "file", "path": path, "size": len(data), "oid": "0", "lfs": lfs}

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)  # which would ask the real hub
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.starts, server.corrupt = {}, [], False
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def labels(name, root):
    dataset = uctpt.load_dataset(name, root)
    assert all((dataset.folder / item.path).read_bytes() == png() for item in dataset.items)
    return [dataset.classes[item.label] for item in dataset.items]


@pytest.mark.parametrize("top", ["", "oxford_pets/", "data/pets/"])
def test_zip(hub, tmp_path, capsys, top):
    hub.files = pets(top, **{f"{top}split_fewshot/shot_1.pkl": b"pickle"})
    for _ in range(2):
        download("pets", tmp_path, hub.url)
    assert (labels("pets", tmp_path), hub.starts) == (["cat", "pug"], [0])
    assert capsys.readouterr().err.startswith("Downloading 0.0 MB")
    assert not [*tmp_path.rglob("*.pkl"), *tmp_path.rglob("*.zip")]


def test_resumes_where_it_stopped(hub, tmp_path):
    hub.files = pets()
    (tmp_path / ".downloads/oxford_pets").mkdir(parents=True)
    (tmp_path / ".downloads/oxford_pets/oxford_pets.zip").write_bytes(
        hub.files["oxford_pets.zip"][:999]
    )
    download("pets", tmp_path, hub.url)
    assert (labels("pets", tmp_path), hub.starts) == (["cat", "pug"], [999])


def test_wrong_checksum_is_refused_and_the_next_try_works(hub, tmp_path):
    hub.files, hub.corrupt = pets(), True
    with pytest.raises(uctpt.InputError, match="SHA-256"):
        download("pets", tmp_path, hub.url)
    assert not (tmp_path / "oxford_pets").exists()
    hub.corrupt = False
    download("pets", tmp_path, hub.url)
    assert labels("pets", tmp_path) == ["cat", "pug"]


def test_a_pinned_checksum_overrules_the_server(hub, tmp_path):
    hub.files = {"ucf101.zip": zipped({"a": "b"})}
    with pytest.raises(uctpt.InputError, match="SHA-256"):
        download("ucf101", tmp_path, hub.url)


@pytest.mark.parametrize("member", ["../../../escaped", "..\\..\\..\\escaped", "{}/escaped"])
def test_unsafe_members_are_refused(hub, tmp_path, member):
    hub.files = pets(**{member.format(tmp_path): b"x"})
    with pytest.raises(uctpt.InputError, match="unsafe path"):
        download("pets", tmp_path / "root", hub.url)
    assert not list(tmp_path.rglob("escaped"))


def test_failures_name_the_manual_route_and_keep_what_is_there(hub, tmp_path):
    for name in ("pets", "mlrsnet"):
        with pytest.raises(uctpt.InputError, match="By hand: get it from"):
            download(name, tmp_path, hub.url)
    (tmp_path / "oxford_pets").mkdir()
    (tmp_path / "oxford_pets/mine.txt").write_text("mine")
    hub.files = pets()
    with pytest.raises(uctpt.InputError, match="move it away"):
        download("pets", tmp_path, hub.url)
    assert (tmp_path / "oxford_pets/mine.txt").read_text() == "mine"


def test_imagenet_shards(hub, tmp_path):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, data in {
            "s0.cls": b"1",
            "s0.jpg": png(),
            "s1.jpg": png(),
            "s1.cls": b"0",
        }.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    hub.files = {"test/0.tar": content.getvalue(), "train/0.tar": b"not wanted"}
    download("imagenet", tmp_path, hub.url)
    assert (labels("imagenet", tmp_path), len(hub.starts)) == (["tench", "goldfish"], 1)


@pytest.mark.parametrize(
    ("name", "file", "columns", "expected"),
    [
        ("cifar10", "plain_text/test-0.parquet", {"label": [0, 1]}, ["ant", "zebra"]),
        (
            "pacs-photo",
            "data/train-0.parquet",
            {"label": [0, 1], "domain": ["photo", "sketch"]},
            ["zebra"],
        ),
        (
            "domainnet-real",
            "data/test-0.parquet",
            {"label": [1, 0], "domain": [1, 1]},
            ["ant", "zebra"],
        ),
        (
            "rsicd",
            "data/test-0.parquet",
            {"filename": ["x/port_1.jpg", "x/park_2.jpg"]},
            ["park", "port"],
        ),
    ],
)
def test_parquet_tables(hub, tmp_path, name, file, columns, expected):
    features = {"label": {"names": ["zebra", "ant"]}, "domain": {"names": ["clipart", "real"]}}
    images = {"img" if name == "cifar10" else "image": [{"bytes": png(), "path": None}] * 2}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table(images | columns, metadata=metadata), content := io.BytesIO())
    hub.files = {file: content.getvalue()}
    download(name, tmp_path, hub.url)
    assert labels(name, tmp_path) == expected


def test_the_command(hub, tmp_path):
    hub.files = pets()
    command = [sys.executable, "-m", "uctpt_core", "data", "get", "pets", "--data-root", tmp_path]
    done = subprocess.run(
        command,
        env=os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith("pets: 2 of 3,669 test images"), done.stderr


def test_a_model_that_cannot_be_downloaded_is_two_lines(hub, tmp_path):
    picture(0).save(tmp_path / "a.png")
    command = [
        sys.executable,
        "-m",
        "uctpt_core",
        "predict",
        tmp_path / "a.png",
        "--classes",
        "a,b",
    ]
    where = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run(command, env=os.environ | where, capture_output=True, text=True)
    first, second = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert "ViT-B-16" in first and "--model small" in second and "/path/to/weights" in second
