"""Making new rows ready for version control: rounded, in one small file that never changes.

The file is still of format 1. Its numbers are float32 with their last bits set to zero, which
compress to a third or less.
"""

import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
from filelock import FileLock

from uctpt_core.evaluation.metrics import bin_index, log_softmax
from uctpt_core.evaluation.records import SCHEMA, load_run
from uctpt_core.evaluation.writer import OPTIONS, SEALED, loose_files, stamped_schema
from uctpt_core.files import atomic_write

# How far rounding one logit may move its probability. float32's step stays within what
# `uctpt verify` allows, and mixed precision's well below the error of its bfloat16 crops.
PROBABILITY_STEP = {"float32": 4e-6, "mixed": 2e-4}
MANY_CLASSES = 100  # With more, the step shrinks in proportion, as the errors add up.
COARSEST = 1.0  # for the logit of a class with next to no probability
COARSEST_OF_LABEL = 2.0**-6  # The NLL reads this logit, however unlikely its class.
SIGNIFICANT_BITS = 14  # of each number that describes a step


def rounded_logits(logits: np.ndarray, labels: np.ndarray, precision: str) -> np.ndarray:
    """Logits [n, C] of images with labels [n], each as coarse as its probability allows.

    Moving a logit by δ moves its probability p by at most p δ.
    """
    classes = logits.shape[1]
    probability_step = PROBABILITY_STEP[precision] * min(1, MANY_CLASSES / classes)
    allowed = np.log2(probability_step) - log_softmax(logits) / np.log(2)
    is_label = np.arange(classes) == labels[:, None]
    coarsest = np.log2(np.where(is_label, COARSEST_OF_LABEL, COARSEST))
    step = 2.0 ** np.floor(np.minimum(allowed, coarsest))
    rounded = (np.round(logits / step) * step).astype(np.float32)
    # An image that would change its class, or its bin of the ECE, is left exact.
    old, new = (np.exp(log_softmax(each)) for each in (logits, rounded))
    changes = (old.argmax(-1) != new.argmax(-1)) | (
        bin_index(old.max(-1)) != bin_index(new.max(-1))
    )
    return np.where(changes[:, None], logits, rounded)


def seal(folder: Path) -> None:
    """Replace a run's loose files by one sealed file."""
    with FileLock(folder / ".lock"):
        if not (loose := loose_files(folder)):
            return
        run = load_run(folder)
        run.records(columns=[])  # This refuses a file from another run.
        table = pa.concat_tables(parquet.read_table(file).cast(SCHEMA) for file in loose)
        # An image's rows resemble each other, so side by side they compress best.
        table = table.sort_by([("path", "ascending"), ("method", "ascending")])
        table = _rounded(table, run.manifest["precision"])
        numbers = [field.name for field in SCHEMA if field.type == pa.float32()]
        with atomic_write(folder / "records" / f"{SEALED}{uuid.uuid4().hex[:12]}.parquet") as file:
            parquet.write_table(
                table.cast(stamped_schema(run.manifest)),
                file,
                use_dictionary=["method", "label", "file_bytes", "prediction_before"],
                use_byte_stream_split=[*numbers, "logits.list.element"],
                compression_level=19,
                **OPTIONS,
            )
        for part in loose:
            part.unlink()


def _rounded(table: pa.Table, precision: str) -> pa.Table:
    columns = {name: table[name] for name in SCHEMA.names}
    logits, labels = np.stack(table["logits"].to_numpy()), table["label"].to_numpy()
    columns["logits"] = list(rounded_logits(logits, labels, precision))
    for field in SCHEMA:
        if field.type == pa.float32():
            fraction, exponent = np.frexp(table[field.name].to_numpy())
            whole = np.round(np.ldexp(fraction, SIGNIFICANT_BITS))
            values = np.ldexp(whole, exponent - SIGNIFICANT_BITS)
            columns[field.name] = pa.array(values, from_pandas=True)  # NaN is null again.
    return pa.table(columns, SCHEMA)
