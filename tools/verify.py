"""Recompute a sample of the book's records within ten minutes: ``python -m tools.verify DATA``.

A second data root, from ``decode_jpegs.py``, serves the runs on libjpeg 9's pixels.
Either may hold only part of each set. Runs on whole sets go first. The others follow in an
order that changes from day to day, so that those which time leaves out are not always the same.
"""

import sys
import time
from datetime import date
from functools import cache
from pathlib import Path

import uctpt_core as uctpt
from uctpt_book import everyday
from uctpt_book.reproduction import LIBJPEG_9, is_on_libjpeg_9
from uctpt_core.data.loading import MissingDataset
from uctpt_core.errors import MissingModel, first_line
from uctpt_core.evaluation.records import Run, find_runs
from uctpt_core.evaluation.verify import verify
from uctpt_core.models.loading import OPENAI
from uctpt_core.seeds import stream

RECORDS = Path(__file__).resolve().parents[1] / "results" / "measured"
FOLDERS = ("cpu", LIBJPEG_9)  # A GPU's records may lie beside these.
LAST_START = 5 * 60  # seconds; one image of the slowest run takes up to three minutes more
SECONDS_A_RUN = 2  # It gets one image, and up to three if they are quicker than this.


def is_whole(run: Run) -> bool:
    """Whether a run has every image of its dataset."""
    return run.records(columns=[]).path.nunique() >= run.manifest["dataset"]["size"]


def main(data_root: str, decoded_root: str | None = None) -> int:
    """The status is 1 if a sample differs from its records, or if nothing could be checked."""
    load, start, passed = cache(uctpt.load_model), time.monotonic(), []
    runs = [run for folder in FOLDERS for run in find_runs(RECORDS / folder)]
    stream(date.today().isoformat()).shuffle(runs)
    for run in sorted(runs, key=is_whole, reverse=True):
        name = run.manifest["model"]["name"]
        root = decoded_root if is_on_libjpeg_9(run.folder) else data_root
        if root is None:
            outcome = "not verified, as it needs a data root with libjpeg 9's pixels"
        elif time.monotonic() - start > LAST_START:
            outcome = "not verified, as the time is up"
        else:
            try:
                model = load(name, "cpu", run.manifest["precision"])
                dataset = None
                if run.manifest["dataset"]["name"] == everyday.NAME:
                    dataset = everyday.everyday(uctpt.load_dataset("caltech101", root))
                verdict = verify(run, model, root, dataset=dataset, seconds=SECONDS_A_RUN)
                passed.append(verdict.passed)
                outcome = str(verdict)
            except uctpt.InputError as error:
                # OpenAI's weights cannot be had everywhere, and few data roots have every set.
                lacks_weights = name in OPENAI and isinstance(error, MissingModel)
                if not (lacks_weights or isinstance(error, MissingDataset)):
                    raise
                outcome = f"not verified. {first_line(error)}"
        print(f"{run.folder.relative_to(RECORDS)}: {outcome}", flush=True)
    print(f"Of {len(runs)} runs, {len(passed)} were checked and {sum(passed)} agree.")
    return int(not (passed and all(passed)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
