"""Random streams named by what they are for, so that no draw depends on an earlier one."""

import hashlib

import numpy as np


def stream(*name: int | str) -> np.random.Generator:
    """A CPU generator that depends on ``name`` alone, such as (seed, image, "view", 3)."""
    digest = hashlib.sha256("/".join(map(str, name)).encode(errors="backslashreplace")).digest()
    return np.random.default_rng(int.from_bytes(digest[:16], "little"))
