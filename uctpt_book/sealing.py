"""Making new rows ready for version control: rounded, in one small file that never changes.

The file is still of format 1. Its numbers are float32 with their last bits set to zero, which
compress to a third.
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

PROBABILITY_STEP = 4e-6  # A thousand such errors together stay within what `uctpt verify` allows.
COARSEST = 2.0**-4  # for the logit of a class with next to no probability
SIGNIFICANT_BITS = 14  # of each number that describes a step


def rounded_logits(logits: np.ndarray) -> np.ndarray:
    """Logits [n, C], each as coarse as its class's probability allows.

    Moving a logit by δ moves its probability p by at most p δ.
    """
    finest = np.log2(PROBABILITY_STEP) - log_softmax(logits) / np.log(2)
    step = 2.0 ** np.floor(np.minimum(finest, np.log2(COARSEST)))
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
        table = _rounded(table.sort_by([("path", "ascending"), ("method", "ascending")]))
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


def _rounded(table: pa.Table) -> pa.Table:
    columns = {name: table[name] for name in SCHEMA.names}
    columns["logits"] = list(rounded_logits(np.stack(table["logits"].to_numpy())))
    for field in SCHEMA:
        if field.type == pa.float32():
            fraction, exponent = np.frexp(table[field.name].to_numpy())
            whole = np.round(np.ldexp(fraction, SIGNIFICANT_BITS))
            values = np.ldexp(whole, exponent - SIGNIFICANT_BITS)
            columns[field.name] = pa.array(values, from_pandas=True)  # NaN is null again.
    return pa.table(columns, SCHEMA)
