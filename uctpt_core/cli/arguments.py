"""Every command of ``uctpt``, and its flags."""

import argparse
from pathlib import Path
from typing import Any

from uctpt_core import __version__


def parser() -> argparse.ArgumentParser:
    """Every command and flag."""
    top = argparse.ArgumentParser(
        "uctpt", description="Calibrated test-time prompt tuning of CLIP."
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, *groups: Any, under: Any = commands) -> Any:
        # Abbreviated flags would break as soon as a later flag shared their start.
        sub = under.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for group in groups:
            group(sub)
        return sub

    sub = command("predict", "classify images", _model, _classifying, _json)
    sub.add_argument("images", nargs="+", type=Path, metavar="IMAGE_OR_FOLDER")
    sub.add_argument("--method", default="uc-tpt", help="default: %(default)s")
    sub.add_argument("--top", type=_count, metavar="K", help="also print the K likeliest classes")
    sub.add_argument("--min-confidence", type=_share, metavar="P", help="below this, give no label")

    sub = command("run", "run methods over a dataset; resumes", _model, _classifying, _data_root)
    sub.add_argument(
        "dataset", help="a name from `uctpt data list`, or a folder, CSV or split file; or A,B"
    )
    sub.add_argument("--out", type=Path, required=True, metavar="DIR", help="the run's folder")
    sub.add_argument("--methods", metavar="A,NAME=B", help="default: the paper's Table 1")
    sub.add_argument("--limit", type=_count, metavar="N", help="a seeded, class-balanced subset")
    sub.add_argument(
        "--keep", default="", metavar="A,B", help="also store signs,geometry,prompt,views"
    )
    sub.add_argument("--seeds", metavar="0,1,2", help="one run for each, all on the same images")
    sub.add_argument("--subset-seed", type=int, metavar="S", help="decides the images of --limit")
    sub.add_argument("--split", help="test (default), val or train, where the data has them")
    sub.add_argument(
        "--sweep", action="append", default=[], metavar="KEY=A,B", help="a row for each value"
    )
    _bins(sub)
    _no_cache(sub)
    sub.add_argument(
        "--store-jacobian", action="store_true", help="spend minutes and memory to speed a long run"
    )

    sub = command("report", "print the metrics of a run or a folder of runs", _json, _csv)
    sub.add_argument("folder", type=Path, metavar="DIR")
    sub.add_argument("more", type=Path, nargs="*", default=[], metavar="DIR", help="more columns")
    sub.add_argument("--baseline", metavar="METHOD", help="for paired differences (zero-shot)")
    sub.add_argument("--oracle", action="store_true", help="add the temperature oracle to --json")
    sub.add_argument("--latex", action="store_true", help="print methods by datasets as LaTeX")
    sub.add_argument("--markdown", action="store_true", help="print that table as Markdown")
    sub.add_argument("--metrics", default="accuracy,ece", help="in that table (%(default)s)")
    sub.add_argument("--methods", metavar="A,B=NAME", help="choose, order and rename its rows")
    sub.add_argument("--raw-names", action="store_true", help="take those new names as LaTeX")
    sub.add_argument("--label", default="tab:results", help="the LaTeX table's (%(default)s)")
    sub.add_argument("--no-footer", action="store_true", help="leave the figures' small print out")
    sub.add_argument("--plots", type=Path, metavar="FOLDER", help="write figures as PDF and PNG")
    _bins(sub)

    sub = command(
        "import", "add another script's logits to a run, or start one", _data_root, _classes
    )
    sub.add_argument("file", type=Path, help=".npz or .pt with logits, labels and perhaps paths")
    sub.add_argument("--out", type=Path, required=True, metavar="DIR", help="the run's folder")
    sub.add_argument("--method", help="the name of the new rows; default: the file's")
    sub.add_argument("--dataset", help="a name or a path; default: the run's own")

    sub = command("record", "run the book's experiments; resumes", _hardware, _data_root)
    sub.add_argument("experiments", nargs="*", metavar="EXPERIMENT", help="default: all")
    sub.add_argument("--profile", default="cpu", help="cpu (default), colab or paper")
    sub.add_argument("--out", type=Path, default=Path("results/measured"), metavar="DIR")
    sub.add_argument("--limit", type=_count, metavar="N", help="at most this many images a set")
    sub.add_argument(
        "--checkpoints", type=Path, metavar="DIR", help="with coop.pt, cocoop.pt, maple.pt"
    )
    _no_cache(sub)
    sub.add_argument("--list", action="store_true", help="show what is recorded, and run nothing")

    sub = command("verify", "recompute a sample of stored records", _data_root)
    sub.add_argument("folder", type=Path, metavar="DIR")
    sub.add_argument("--images", type=_count, default=3, metavar="N", help="of each run (3)")
    sub.add_argument("--seconds", type=float, help="begin no further image of a run after this")
    sub.add_argument("--seed", type=int, default=0, help="decides the sample")
    sub.add_argument("--device", help="default: the kind that made the records")
    sub.add_argument("--dataset", metavar="PATH", help="where your own images are now")
    sub.add_argument(
        "--optional", metavar="MODEL", help="pass over its runs if it cannot be loaded"
    )

    sub = command("bench", "time the tuned path beside a plain baseline", _hardware, _json)
    sub.add_argument("--model", default="ViT-B-16:random", help="default: %(default)s")
    sub.add_argument("--classes", type=_count, default=100, metavar="N", help="default: 100")
    sub.add_argument("--views", type=_count, default=64, metavar="N", help="default: 64")
    sub.add_argument("--images", type=_count, default=2, metavar="N", help="timed in each case (2)")
    sub.add_argument(
        "--cases",
        metavar="A,B",
        help="default: baseline,tpt,cached-tpt,uc-tpt,o-tpt,six,operations",
    )
    sub.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a method option"
    )

    actions = command("data", "list or download datasets").add_subparsers(
        dest="action", required=True
    )
    command("list", "show every dataset, and whether it is here", _data_root, under=actions)
    command("get", "download a dataset", _data_root, under=actions).add_argument("name")

    command("cache", "show or clear the feature cache").add_argument(
        "action", choices=["info", "clear"]
    )
    return top


def _model(sub: argparse.ArgumentParser) -> None:
    names = "RN50, siglip, biomedclip, remoteclip, small, hf:REPO, ARCH:TAG, ARCH:/path/to/weights"
    sub.add_argument("--model", default="ViT-B-16", help=f"%(default)s (default), {names}")
    _hardware(sub)


def _hardware(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--device", help="default: cuda when present")
    sub.add_argument("--precision", help="float32, float16, bfloat16 or mixed; default: by device")


def _classes(sub: argparse.ArgumentParser) -> None:
    names = sub.add_mutually_exclusive_group()
    names.add_argument("--classes", metavar="A,B", help="class names")
    names.add_argument(
        "--classes-file", type=Path, metavar="FILE", help="one name to a line, or JSON"
    )
    sub.add_argument("--encoding", help="of your text files, such as gbk or cp1251")


def _classifying(sub: argparse.ArgumentParser) -> None:
    _classes(sub)
    sub.add_argument("--views", type=int, metavar="N", help="default: 64")
    sub.add_argument("--seed", type=int, default=0, help="default: 0")
    sub.add_argument(
        "--template",
        action="append",
        help='default: "a photo of a {}."; repeat it for several, or name openai-7 or openai-80',
    )
    sub.add_argument(
        "--checkpoint", metavar="FILE", help="start from a CoOp, CoCoOp or MaPLe prompt"
    )
    sub.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a method option"
    )
    _csv(sub)


def _data_root(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--data-root", type=Path, metavar="DIR", help="default: $UCTPT_DATA or ./data")


def _json(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--json", action="store_true", help="print JSON")


def _csv(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--csv", type=Path, metavar="FILE", help="also write the predictions here")


def _no_cache(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--no-cache", action="store_true", help="do not use the feature cache")


def _bins(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--bins", type=_count, default=20, metavar="N", help="of the ECE (20)")


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a probability from 0 to 1")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)
