"""The paper's comparative claims, each as a paired difference that the records can test."""

from dataclasses import dataclass

from uctpt_core.report.results import Results
from uctpt_core.report.tables import HEADINGS


@dataclass(frozen=True)
class Claim:
    """In ``experiment``, ``row`` has a ``metric`` that is ``expected`` beside ``against``."""

    text: str
    experiment: str
    row: str
    against: str
    metric: str = "ece"
    expected: str = "lower"

    def judge(self, results: Results) -> str:
        """The verdict on one model, with the difference behind it."""
        if not {self.row, self.against} <= set(results.rows):
            return "**Not tested.**"
        found = results.direction(self.row, self.metric, self.against)
        verdicts = {self.expected: "Holds", "negligible": "No effect", "unresolved": "Not resolved"}
        return (
            f"**{verdicts.get(found, 'Reversed')}** on {results.model}: "
            f"Δ {HEADINGS[self.metric]} {results.text(self.row, self.metric, self.against)}, "
            f"{sum(map(len, results.paths)):,} images."
        )


CLAIMS = (
    Claim(
        "TPT is worse calibrated than zero-shot (Table 1)",
        "main",
        "tpt",
        "zero-shot",
        expected="higher",
    ),
    Claim("UC-TPT is better calibrated than TPT (Table 1)", "main", "uc-tpt", "tpt"),
    Claim("UC-TPT is better calibrated than O-TPT (Tables 1, 2)", "main", "uc-tpt", "o-tpt"),
    Claim("UC-TPT is better calibrated than A-TPT (Tables 1, 2)", "main", "uc-tpt", "a-tpt"),
    Claim("UC-TPT is better calibrated than zero-shot (Table 1)", "main", "uc-tpt", "zero-shot"),
    Claim("It also has a lower NLL than O-TPT (Table 7)", "main", "uc-tpt", "o-tpt", "nll"),
    Claim("It beats O-TPT under domain shift (Figures 12, 13)", "domain-shift", "uc-tpt", "o-tpt"),
    Claim("It beats O-TPT under natural shift (Table 3)", "natural-shift", "uc-tpt", "o-tpt"),
    Claim("It beats A-TPT on biomedical images (Figure 6)", "biomedical", "uc-tpt", "a-tpt"),
    Claim("It beats O-TPT in remote sensing (Figure 16)", "remote-sensing", "uc-tpt", "o-tpt"),
    Claim(
        "It beats O-TPT from CoOp's prompt (Table 15)",
        "learned-prompts",
        "CoOp + uc-tpt",
        "CoOp + o-tpt",
    ),
    Claim(
        "It beats O-TPT from a random prompt (Table 17)",
        "initial-prompts",
        "random: uc-tpt",
        "random: o-tpt",
    ),
    Claim(
        "Three uncertainties beat the Jacobian alone (Table 4)",
        "uncertainty-terms",
        "align + variance + jacobian",
        "jacobian",
    ),
    Claim(
        "The gate lowers the ECE of plain entropy (Table 5)",
        "loss-shape",
        "uncertainty only",
        "traditional",
    ),
    Claim(
        "The target without the gate loses accuracy (Table 5)",
        "loss-shape",
        "shape only",
        "full",
        "accuracy",
    ),
    Claim("The regulariser lowers ECE (Figure 7)", "lambda", "λ = 80", "λ = 0"),
    Claim("Conditioning lowers ECE (Figure 3; vector form)", "conditioning", "vector", "none"),
    Claim("Shallow conditioning beats deep (Figure 3)", "conditioning", "vector", "image layer 4"),
    Claim("Adding the terms beats adding their ranks (Table 8)", "fusion", "additive", "rank"),
    Claim(
        "The sigmoid gate beats the tanh gate (Figure 11)", "gates", "gate = sigmoid", "gate = tanh"
    ),
    Claim(
        "Uncertainty helps O-TPT too (Table 13)", "with-uncertainty", "o-tpt + uncertainty", "o-tpt"
    ),
    Claim("Adding A-TPT's regulariser hurts (Table 16)", "combined", "uc-tpt", "+ a-tpt"),
    Claim("64 views calibrate better than 4 (Table 19)", "views", "N = 64", "N = 4"),
    Claim("One step calibrates better than five (Table 20)", "steps", "steps = 1", "steps = 5"),
)
