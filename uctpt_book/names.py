"""Methods, datasets, models and machines as the book writes them: O-TPT and EuroSAT."""

import re
from collections.abc import Sequence

from uctpt_core.data.catalogue import DATASETS
from uctpt_core.evaluation.records import Run
from uctpt_core.report.tables import hardware_of
from uctpt_core.report.typesetting import PRINTED

WRITTEN = PRINTED | {name: entry.title for name, entry in DATASETS.items()}
WRITTEN |= {
    "a-tpt-released": "A-TPT, released sign",
    "uc-tpt-literal": "UC-TPT as printed",
    "regulariser-only": "O-TPT's fixed prompt",
    "ViT-B-16": "CLIP ViT-B/16",
    "RN50": "CLIP RN50",
    "siglip": "SigLIP",
    "biomedclip": "BiomedCLIP",
    "remoteclip": "RemoteCLIP",
    "ece": "ECE",
    "nll": "NLL",
    "ace": "ACE",
    "sce": "SCE",
    "mce": "MCE",
    "brier": "Brier",
    "accuracy_sd": "accuracy's deviation",
    "ece_sd": "ECE's deviation",
    "confidence_before": "confidence before",
    "confidence_after": "confidence after",
    "mean_gate": "mean gate",
    "sharpened_percent": "sharpened %",
    "softened_percent": "softened %",
    "memory_mib": "memory in MiB",
}
# "CLIP RN50" is one word, so that a label can be written twice.
_WORD = re.compile(r"CLIP RN50|[\w/-]+(?::random)?")


def written(label: str) -> str:
    """A label with each name in it spelt as the papers spell it."""
    return _WORD.sub(lambda word: WRITTEN.get(word[0], word[0]), label)


def joined(words: Sequence[str], last: str = "and") -> str:
    """``a, b and c``."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def processors(runs: Sequence[Run]) -> str:
    """The kinds of machine that computed the runs, without their clock rates and threads."""
    kinds = {re.split(",| @", name)[0].replace("(R)", "") for name in hardware_of(runs)}
    return joined(sorted(kinds))
