"""The paper's chief comparisons of two rows, by the table, figure or section that makes each."""

from typing import Any

from uctpt_book.verdicts import Claim, Printed


def _methods(table: str, row: str, against: str, **both: str) -> Printed:
    return Printed(f"uc-tpt-{table}", {"method": row, **both}, {"method": against, **both})


def _settings(table: str, row: str, against: str, **both: str) -> Printed:
    return Printed(f"uc-tpt-{table}", {"setting": row, **both}, {"setting": against, **both})


def _beats(
    item: str, where: str, experiment: str, rival: str = "o-tpt", table: str = "", **more: Any
) -> Claim:
    """UC-TPT has a lower ECE than ``rival``."""
    name = rival if rival == "zero-shot" else rival.upper()
    model = {"model": more["model"]} if "model" in more else {}
    printed = _methods(table, "uc-tpt", rival, **model) if table else None
    text = f"UC-TPT has a lower ECE than {name} {where}".strip()
    more["reverse"] = f"UC-TPT has a higher ECE than {name} {where}".strip()
    return Claim(text, experiment, "uc-tpt", rival, item=item, printed=printed, **more)


_SOFTENED = Printed(
    "uc-tpt-table-06",
    {"method": "uc-tpt", "dataset": "eurosat", "metric": "confidence_after"},
    {"method": "uc-tpt", "dataset": "eurosat", "metric": "confidence_before"},
    times=100,
)
CLAIMS = (
    Claim(
        "TPT has a higher ECE than zero-shot",
        "main",
        "tpt",
        "zero-shot",
        expected="higher",
        item="Table 1",
        printed=_methods("table-01", "tpt", "zero-shot"),
    ),
    _beats("Table 1", "", "main", "tpt", "table-01"),
    _beats("Table 1", "", "main", "o-tpt", "table-01"),
    Claim(
        "UC-TPT has a lower ECE than A-TPT as released",
        "main",
        "uc-tpt",
        "a-tpt-released",  # Table 1's figures fit this sign, and not that of A-TPT's slides.
        item="Table 1",
        printed=_methods("table-01", "uc-tpt", "a-tpt"),
    ),
    _beats("Table 1", "", "main", "zero-shot", "table-01"),
    Claim(
        "UC-TPT is more accurate than zero-shot",
        "main",
        "uc-tpt",
        "zero-shot",
        metric="accuracy",
        expected="higher",
        item="Table 1",
        printed=_methods("table-01", "uc-tpt", "zero-shot"),
    ),
    _beats("Table 2", "with RN50", "main", table="table-02", model="RN50"),
    _beats("Table 3", "under natural shift", "natural-shift", table="table-03", model="ViT-B-16"),
    Claim(
        "The three uncertainties together give a lower ECE than the Jacobian term alone",
        "uncertainty-terms",
        "align + variance + jacobian",
        "jacobian",
        item="Table 4",
        sides=("All three", "Jacobian alone"),
        printed=_settings("table-04", "align+variance+jacobian", "jacobian"),
    ),
    Claim(
        "Adding the gate to a plain entropy loss lowers the ECE",
        "loss-shape",
        "uncertainty only",
        "traditional",
        item="Table 5",
        sides=("With the gate", "Without"),
        printed=_settings("table-05", "uncertainty only", "traditional"),
    ),
    Claim(
        "Without its gate, UC-TPT loses much of its accuracy",
        "loss-shape",
        "shape only",
        "full",
        metric="accuracy",
        item="Table 5",
        sides=("Without the gate", "With"),
        printed=_settings("table-05", "shape only", "full"),
    ),
    Claim(
        "UC-TPT makes EuroSAT's confident errors less confident",
        "confident-errors",
        "uc-tpt",
        "zero-shot",
        metric="confident_errors",
        item="Table 6",
        sides=("After the step", "Before"),
        printed=_SOFTENED,
    ),
    Claim(
        "UC-TPT has a lower negative log-likelihood (NLL) than O-TPT",
        "main",
        "uc-tpt",
        "o-tpt",
        metric="nll",
        item="Table 7",
        printed=_methods("table-07", "uc-tpt", "o-tpt"),
    ),
    Claim(
        "Adding up the three uncertainties gives a lower ECE than adding up their ranks",
        "fusion",
        "additive",
        "rank",
        item="Table 8",
        sides=("Values", "Ranks"),
        printed=_settings("table-08", "additive", "rank"),
    ),
    _beats("Table 10", "with RN50", "main", "a-tpt", "table-10", model="RN50"),
    _beats(
        "Table 11",
        "under natural shift, with RN50",
        "natural-shift",
        table="table-11",
        model="RN50",
    ),
    _beats("Table 12", "under natural shift", "natural-shift", "zero-shot", "table-12"),
    Claim(
        "UC-TPT's entropy loss lowers O-TPT's ECE",
        "with-uncertainty",
        "o-tpt + uncertainty",
        "o-tpt",
        item="Table 13",
        sides=("With that loss", "Without"),
        printed=_settings("table-13", "with uncertainty", "", method="o-tpt"),
    ),
    Claim(
        "From CoOp's prompt, UC-TPT has a lower ECE than O-TPT",
        "learned-prompts",
        "CoOp + uc-tpt",
        "CoOp + o-tpt",
        item="Table 15",
        sides=("UC-TPT", "O-TPT"),
        printed=_methods("table-15", "uc-tpt", "o-tpt", setting="CoOp"),
    ),
    Claim(
        "Adding A-TPT's regulariser to UC-TPT raises the ECE",
        "combined",
        "+ a-tpt",
        "uc-tpt",
        expected="higher",
        item="Table 16",
        sides=("With it", "Without"),
        printed=_settings("table-16", "with a-tpt regulariser", ""),
    ),
    Claim(
        "From a random prompt, UC-TPT has a lower ECE than O-TPT",
        "initial-prompts",
        "random: uc-tpt",
        "random: o-tpt",
        item="Table 17",
        sides=("UC-TPT", "O-TPT"),
        printed=_methods("table-17", "uc-tpt", "o-tpt"),
    ),
    Claim(
        "From another template, UC-TPT has a lower ECE than A-TPT",
        "initial-prompts",
        "cool: uc-tpt",
        "cool: a-tpt",
        item="Table 18",
        sides=("UC-TPT", "A-TPT"),
        printed=_methods("table-18", "uc-tpt", "a-tpt"),
    ),
    Claim(
        "64 views give a lower ECE than 4",
        "views",
        "N = 64",
        "N = 4",
        item="Table 19",
        sides=("64 views", "4 views"),
        printed=_settings("table-19", "views=64", "views=4"),
    ),
    Claim(
        "On ImageNet-V2 with RN50, one step gives a lower ECE than five",
        "steps",
        "steps = 1",
        "steps = 5",
        item="Table 20",
        sides=("One step", "Five steps"),
        printed=_settings("table-20", "steps=1", "steps=5"),
        model="RN50",
        datasets="imagenet-v2",
    ),
    Claim(
        "UC-TPT's entropy loss lowers R-TPT's ECE",
        "with-uncertainty",
        "r-tpt + uncertainty",
        "r-tpt",
        item="Figure 1",
        sides=("With that loss", "Without"),
        printed=_settings("table-13", "with uncertainty", "", method="r-tpt"),
    ),
    Claim(
        "On Caltech101, conditioning the prompt in a form that LayerNorm keeps lowers the ECE",
        "conditioning",
        "vector",
        "none",
        item="Figure 3",
        datasets="caltech101",
        sides=("With our vector form", "Without"),
    ),
    Claim(
        "On Caltech101, conditioning on image layer 1 gives a lower ECE than on a deeper one",
        "conditioning",
        "vector",
        "image layer 4",
        item="Figure 3",
        datasets="caltech101",
        sides=("Layer 1", "Layer 4"),
    ),
    Claim(
        "On DTD, UC-TPT is less confident in wrong answers than O-TPT",
        "main",
        "uc-tpt",
        "o-tpt",
        metric="errors",
        item="Figure 4a",
        datasets="dtd",
    ),
    Claim(
        "On DTD, UC-TPT's gradient norm varies less than O-TPT's",
        "main",
        "uc-tpt",
        "o-tpt",
        metric="gradient_spread",
        item="Figure 4b",
        datasets="dtd",
    ),
    Claim(
        "UC-TPT widens the range of similarities between classes",
        "pets",
        "uc-tpt",
        "zero-shot",
        metric="similarity_std",
        expected="higher",
        item="Figure 5",
    ),
    Claim(
        "UC-TPT changes the similarities between classes less than O-TPT does",
        "pets",
        "uc-tpt",
        "o-tpt",
        metric="drift",
        item="Appendix J",
    ),
    _beats("Figure 6", "on biomedical images", "biomedical", "a-tpt", "figure-06"),
    Claim(
        "Adding the regulariser lowers the ECE",
        "components",
        "+ regulariser (uc-tpt)",
        "+ target",
        item="Figure 7",
        sides=("With it", "Without"),
    ),
    Claim(
        "Aiming the entropy at a target, and not at zero, lowers the ECE",
        "components",
        "+ target",
        "+ gate",
        item="Figure 7",
        sides=("With the target", "Without"),
    ),
    Claim(
        "Conditioning the prompt on the image, in a form that LayerNorm keeps, raises the accuracy",
        "components",
        "+ vector conditioning",
        "+ regulariser (uc-tpt)",
        metric="accuracy",
        expected="higher",
        item="Figure 7",
        sides=("With our vector form", "Without"),
    ),
    Claim(
        "UC-TPT is less overconfident than O-TPT",
        "main",
        "uc-tpt",
        "o-tpt",
        metric="gap",
        item="Figure 8",
    ),
    Claim(
        "A gate of slope 10 gives a lower ECE than one of slope 1",
        "k0",
        "k₀ = 10",
        "k₀ = 1",
        item="Figure 10",
    ),
    Claim(
        "A weight of 80 on the regulariser gives a lower ECE than one of 10",
        "lambda",
        "λ = 80",
        "λ = 10",
        item="Figure 10",
    ),
    Claim(
        "The sigmoid gate gives a lower ECE than the tanh gate",
        "gates",
        "gate = sigmoid",
        "gate = tanh",
        item="Figure 11",
        sides=("Sigmoid", "Tanh"),
        printed=_settings("figure-11", "gate=sigmoid", "gate=tanh"),
    ),
    _beats("Figure 12", "on PACS", "domain-shift", datasets="pacs"),
    _beats("Figure 13", "on DomainNet", "domain-shift", datasets="domainnet"),
    Claim(
        "On Pets, UC-TPT is less overconfident than O-TPT",
        "pets",
        "uc-tpt",
        "o-tpt",
        metric="gap",
        item="Figure 14",
    ),
    Claim(
        "On Caltech101, UC-TPT is less confident in errors than A-TPT",
        "main",
        "uc-tpt",
        "a-tpt",
        metric="errors",
        item="Figure 15",
        datasets="caltech101",
    ),
    _beats(
        "Figure 16",
        "with RemoteCLIP, in remote sensing",
        "remote-sensing",
        table="figure-16",
        splits_are_known=False,
    ),
    Claim(
        "TPT is more overconfident than zero-shot",
        "main",
        "tpt",
        "zero-shot",
        metric="gap",
        expected="higher",
        item="Section 4",
    ),
    Claim(
        "UC-TPT is less overconfident than TPT",
        "main",
        "uc-tpt",
        "tpt",
        metric="gap",
        item="Section 4",
    ),
)

# The chapter that has each table's and figure's block.
CHAPTERS = {
    "05_conditioning": "Figure 3",
    "07_gate": "Figure 9",
    "08_topology": "Figure 4b, Figure 5, Appendix J",
    "09_main_results": "Table 1, Table 2, Table 6, Table 7, Table 10, Figure 4a, Figure 8, "
    "Figure 14, Figure 15, Section 4",
    "10_shift": "Table 3, Table 11, Table 12, Figure 6, Figure 12, Figure 13, Figure 16",
    "11_prompts_and_seeds": "Table 14, Table 15",
    "12_ablating_the_loss": "Table 4, Table 5, Table 8, Figure 7, Figure 10, Figure 11",
    "13_ablating_the_protocol": "Table 13, Table 16, Table 17, Table 18, Table 19, Table 20, "
    "Figure 1",
    "14_cost": "Table 9",
}


def address(item: str) -> str:
    """Where an item's block is, from the notebooks' folder."""
    (chapter,) = [name for name, items in CHAPTERS.items() if item in items.split(", ")]
    return f"{chapter}.ipynb#{item.lower().replace(' ', '-')}"
