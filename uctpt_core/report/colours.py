"""One colour means one method, in every figure."""

from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.colors import to_hex

# Okabe and Ito's colour-blind-safe palette for Table 1, and Paul Tol's for the later rivals.
COLOURS = {
    "zero-shot": "#000000",
    "tpt": "#E69F00",
    "r-tpt": "#CC79A7",
    "c-tpt": "#56B4E9",
    "o-tpt": "#009E73",
    "a-tpt": "#D55E00",
    "uc-tpt": "#0072B2",
    "soc": "#999933",
    "cots": "#882255",
    "e-cots": "#AA4499",
}
SPARE = ("#332288", "#117733", "#CC6677", "#44AA99", "#661100", "#6699CC", "#777777")
MARKERS = "osD^vP*Xph<>d"


def palette(methods: Sequence[str]) -> dict[str, str]:
    """A different colour for each method: its fixed one, or else one that no fixed method has."""
    others = [method for method in dict.fromkeys(methods) if method not in COLOURS]
    spare = list(SPARE)
    if len(others) > len(spare):
        spare = [to_hex(colormaps["turbo"](at / (len(others) - 1))) for at in range(len(others))]
    return {m: COLOURS.get(m) or spare[others.index(m)] for m in methods}
