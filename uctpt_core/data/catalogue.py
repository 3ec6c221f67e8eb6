"""The named datasets of ``catalogue.toml``: each one's layout, test size and source."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

Layout = Literal["split", "aircraft", "imagenet", "folders", "last-fifth", "list", "prefix"]


@dataclass(frozen=True)
class Source:
    """Files in a repository on huggingface.co."""

    repo: str
    pattern: str
    revision: str = "main"
    kind: Literal["dataset", "model"] = "dataset"
    sha256: str | None = None  # of the one file; otherwise the repository's own listing is used


@dataclass(frozen=True)
class Entry:
    """Images lie in ``ROOT/home/images``, or in one of ``ROOT/elsewhere``."""

    home: str
    images: str
    layout: Layout
    classes: int
    size: int | None  # of the test split
    source: Source | None
    index: str = ""  # the file in ``home`` that lists the test split
    elsewhere: tuple[str, ...] = ()  # TPT's folder names, and other common ones
    manual: str = "https://github.com/KaiyangZhou/CoOp/blob/main/DATASETS.md"
    augmix: bool = True
    natural_shift: bool = False
    swapped: tuple[int, int] | None = None  # two class names to exchange
    title: str = ""  # as the papers print its name


def _entry(family: dict[str, Any], own: dict[str, Any]) -> Entry:
    facts: dict[str, Any] = {"size": None, "elsewhere": ()} | family | own
    source = family.get("source", {}) | own.get("source", {})
    facts |= {
        "source": Source(**source) if source else None,
        "elsewhere": tuple(facts["elsewhere"]),
    }
    del facts["sets"]
    return Entry(**facts)


_FAMILIES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
DATASETS = {
    name: _entry(family, own)
    for family in _FAMILIES.values()
    for name, own in family["sets"].items()
}
# TPT's list has cheesecake and cheese plate the wrong way round, and the papers inherit it.
DATASETS["food101-published"] = replace(
    DATASETS["food101"], swapped=(16, 17), title="Food101 (published names)"
)
ALIASES = {
    "pacs-art-painting": "pacs-art",
    "imagenetv2": "imagenet-v2",
    "imagenet-s": "imagenet-sketch",
    "covid-19": "covid19",
    "lc25000": "lungcolon",
}

NATURAL_SHIFTS = tuple(_FAMILIES["natural-shifts"]["sets"])
PACS = tuple(_FAMILIES["pacs"]["sets"])
DOMAINNET = tuple(_FAMILIES["domainnet"]["sets"])
BIOMEDICAL = tuple(_FAMILIES["biomedical"]["sets"])
REMOTE_SENSING = (*_FAMILIES["remote-sensing"]["sets"], "eurosat")


def canonical(name: str) -> str:
    """The catalogue's spelling of a name."""
    name = name.lower().replace("_", "-")
    return ALIASES.get(name, name)
