"""The book's first figure: Table 1's effects as published, beside ours."""

from matplotlib.figure import Figure

from uctpt_core.study import plots
from uctpt_core.study.book import MODELS, Study
from uctpt_core.study.claims import CLAIMS

STYLES = (("o", "#0072B2"), ("s", "#E69F00"), ("^", "#009E73"), ("v", "#CC79A7"))
FEWEST = 200  # With fewer images, an interval is several times as wide as all of these effects.
ALT = "Five differences in ECE between methods, each as published and as measured, with intervals."


def effects_figure(study: Study) -> Figure:
    """A row for each claim of Table 1. The paper's figure is a diamond, and ours have intervals."""
    claims = [claim for claim in CLAIMS if claim.item == "Table 1"]
    figure, axis = plots.panels(height=4.2)
    legend = {}
    for row, claim in enumerate(claims):
        assert claim.printed
        printed, model = claim.printed.difference(study.published_folder, claim.metric)
        (legend[f"Published: {MODELS[model]}, ten sets"],) = axis.plot(printed, row - 0.25, "kD")
        evidence = study.evidence(claim)
        for place, (results, (marker, colour)) in enumerate(zip(evidence, STYLES, strict=False), 1):
            found, height = claim.difference(results), row - 0.25 + 0.5 * place / len(evidence)
            label = f"Measured: {results.model}, {claim.images(results):,} images"
            if claim.images(results) < FEWEST:
                (legend[f"{label}: too few to draw"],) = axis.plot([], [], marker, color=colour)
                continue
            axis.hlines(height, found.low, found.high, color=colour)
            (legend[label],) = axis.plot(found.value, height, marker, color=colour)
    axis.axvline(0, color="black", linewidth=0.6)
    axis.set_yticks(range(len(claims)), [f"{c.row}\nminus {c.against}" for c in claims])
    axis.set(xlabel="Difference in ECE (points).\nBelow zero favours the first.")
    axis.invert_yaxis()
    figure.legend(legend.values(), legend, loc="outside upper center", fontsize="small")
    return figure
