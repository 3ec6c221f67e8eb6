"""A pytest plugin that gives each process's Jupyter kernels socket files in place of TCP ports.

Two kernels that start together can choose the same port, and nbval has no option for this.
"""

from collections.abc import Generator
from functools import partialmethod
from tempfile import TemporaryDirectory

import pytest
from jupyter_client import KernelManager


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop() -> Generator[None, object, object]:
    with TemporaryDirectory() as sockets, pytest.MonkeyPatch.context() as patch:
        start = partialmethod(KernelManager.__init__, transport="ipc", ip=f"{sockets}/kernel")
        patch.setattr(KernelManager, "__init__", start)
        return (yield)
