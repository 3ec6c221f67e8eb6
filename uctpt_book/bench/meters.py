"""Measuring time, memory, arithmetic and the machine's matrix-multiply rate."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from uctpt_core.models.hardware import Hardware
from uctpt_core.models.mixed import NARROW, has_bfloat16
from uctpt_core.models.onednn import onednn_linear

PRODUCTS = 4


class Timed:
    """A function that adds up the time spent in it, waiting for the device at both ends."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments: Any) -> Any:
        start = _now()
        result = self.function(*arguments)
        self.seconds += _now() - start
        return result


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    """How long one call takes."""
    timed = Timed(work)
    timed(*arguments)
    return timed.seconds


def peak_memory(device: torch.device) -> dict[str, float]:
    """The process's peak resident memory and, on a GPU, its peak there, in GB (10⁹ bytes)."""
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would include the parent's peak.
        peak = 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    else:
        info = psutil.Process().memory_info()
        peak = getattr(info, "peak_wset", info.rss)
    on_gpu = device.type == "cuda"
    extra = {"gpu_gb": torch.cuda.max_memory_reserved(device) / 1e9} if on_gpu else {}
    return {"peak_gb": peak / 1e9, **extra}


def operations(work: Callable[[], Any]) -> int:
    """Floating-point operations in the matrix products and convolutions of one call."""
    # The counter knows neither the fused attention kernels nor oneDNN's products.
    without_onednn = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with without_onednn, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


class Launches(TorchDispatchMode):
    """Counts tensor operations by name, leaving out views. On a GPU each costs a launch."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not function.is_view and function is not torch.ops.aten._unsafe_view.default:
            self.counts[str(function)] += 1
        return function(*args, **kwargs or {})


class Paced:
    """An image tower whose every call is followed by plain matrix products.

    A shared machine's speed drifts from second to second, so the tower can only be compared
    with a rate measured beside it, in the type and by the library that its crops use.
    """

    def __init__(self, tower: Callable[..., Any], hardware: Hardware, onednn: bool = False) -> None:
        rows = 1576 if hardware.device.type == "cpu" else 12608  # 8 or 64 views of a ViT-B/16
        in_bfloat16 = hardware.precision == "mixed" and has_bfloat16(hardware.device)
        a = torch.randn(rows, 3072).to(hardware.device, NARROW if in_bfloat16 else hardware.dtype)
        b = torch.randn(3072, 768).to(a)
        self.tower, self.product = Timed(tower), Timed(partial(torch.mm, a, b, out=a @ b))
        if onednn:
            self.product = Timed(partial(onednn_linear, a, b.T.contiguous()))
        self.operations, self.products = 2 * rows * 3072 * 768, 0
        self.views, self.seconds = 0, 0.0  # of the crops; the plain view comes alone

    def __call__(self, views: torch.Tensor) -> Any:
        before = self.tower.seconds
        result = self.tower(views)
        if len(views) > 1:
            self.views += len(views)
            self.seconds += self.tower.seconds - before
            with torch._C.DisableTorchFunction():  # Mixed precision would round these too.
                for _ in range(PRODUCTS):
                    self.product()
            self.products += PRODUCTS
        return result

    @property
    def rate(self) -> float:
        """The products' GFLOP/s so far."""
        return self.operations * self.products / self.product.seconds / 1e9


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()  # On the current device, which each case first makes its own.
    return time.perf_counter()
