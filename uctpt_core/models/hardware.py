"""The device, the precision, and chunk sizes that suit the free memory."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil
import torch

from uctpt_core.errors import InputError, is_out_of_memory, unknown

T = TypeVar("T")
GB = 2**30
PRECISIONS = {
    "float32": torch.float32,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "mixed": torch.float32,  # Only the random crops take bfloat16; see models/mixed.py.
}
SHORT_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


@dataclass
class Hardware:
    """Where the towers run, and how much they take on at once."""

    device: torch.device
    precision: str
    view_chunk: int  # views in one pass of the image tower
    token_chunk: int  # tokens in one pass of the text tower
    graph_bytes: int  # activations kept for backward passes; the rest are recomputed

    @property
    def dtype(self) -> torch.dtype:
        """The type of the towers' matrix products."""
        return PRECISIONS[self.precision]

    def autocast(self) -> AbstractContextManager[Any]:
        """Matrix products in reduced precision; sums and norms stay in float32."""
        if self.dtype == torch.float32:
            return _exact_convolutions() if self.device.type == "cuda" else nullcontext()
        return torch.autocast(self.device.type, self.dtype)

    def retrying(self, work: Callable[[], T], release: Callable[[], None]) -> T:
        """Do ``work``; when memory runs out, halve every chunk, ``release`` and try again."""
        sizes = self.view_chunk, self.token_chunk, self.graph_bytes
        while True:
            try:
                return work()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.view_chunk == 1 and self.token_chunk <= 64:
                    self.view_chunk, self.token_chunk, self.graph_bytes = sizes
                    raise MemoryError(
                        f"{self.device} is full even at the smallest chunk."
                    ) from None
            # Outside the handler, whose traceback holds on to the failed attempt's tensors.
            self.view_chunk = max(1, self.view_chunk // 2)
            self.token_chunk = max(64, self.token_chunk // 2)
            self.graph_bytes //= 2
            release()
            torch.cuda.empty_cache()

    def describe(self) -> str:
        """The processor's name, for records and tables."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        info = Path("/proc/cpuinfo")
        lines = info.read_text().splitlines() if info.exists() else []
        names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
        name, threads = names[0] if names else platform.machine(), torch.get_num_threads()
        return f"{name}, {threads} threads" if threads > 1 else f"{name}, 1 thread"


@contextmanager
def _exact_convolutions() -> Iterator[None]:
    """cuDNN would round them to TF32. None of the caller's other settings is touched."""
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def choose_hardware(device: str | torch.device | None, precision: str | None) -> Hardware:
    """CUDA when present, in float16, which keeps three more bits than bfloat16."""
    device = _choose_device(device)
    on_gpu = device.type == "cuda"
    precision = precision or ("float16" if on_gpu else "float32")
    precision = SHORT_NAMES.get(precision, precision)
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
    return Hardware(device, precision, *chunk_sizes(free, on_gpu))


def chunk_sizes(free: int, on_gpu: bool) -> tuple[int, int, int]:
    """Views and tokens to a pass, and bytes of activations to keep, with ``free`` bytes at hand."""
    # A CPU is fastest when a chunk fits its cache, a GPU when there are few launches.
    # A CPU keeps less, as its allocator can strand most of a gigabyte between the live tensors.
    views, tokens, needed, kept = (64, 3072, 4 * GB, 1.5 * GB) if on_gpu else (8, 1536, GB, GB)
    shrink = min(1.0, free / needed)
    grow = max(1.0, free / (16 * GB)) if on_gpu else 1.0  # Only on a card larger than a T4.
    graph_bytes = min(int(kept * grow), free // 4)
    return max(1, int(views * shrink * grow)), max(64, int(tokens * shrink * grow)), graph_bytes


def _choose_device(name: str | torch.device | None) -> torch.device:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise unknown("device", name, ["cpu", "cuda", "cuda:0"]) from None
    if device.type not in ("cpu", "cuda", "meta"):
        raise InputError(f"Device {name} is not supported; use cpu or cuda.")
    if device.type != "cuda":
        return device
    count = torch.cuda.device_count()
    if count <= (device.index or 0):
        raise InputError(f"Device {name} was asked for, but PyTorch sees {count} CUDA devices.")
    # torchrun gives each process on a machine its own LOCAL_RANK.
    own = int(os.environ.get("LOCAL_RANK", 0)) % count
    return torch.device("cuda", own if device.index is None else device.index)
