# %% [markdown]
# # Ablating the loss
#
# Which parts of UC-TPT's loss matter? We remove or replace one at a time.
#
# ## What a small sample can resolve
#
# ECE on a few hundred images is too noisy to rank close variants ([Calibration and its metrics](02_calibration.ipynb)). But AdamW's
# first step moves every coordinate of the prompt by the same amount, up or down, so only the gradient's signs count. Hence we can ask directly whether two variants take the same step. For
# gradients $g$ and $g'$ over the prompt's $n$ coordinates,
#
# $$ \frac{1}{n} \sum_j \bigl[ \operatorname{sign} g_j = \operatorname{sign} g'_j \bigr] $$ <!-- eq-signs -->
#
# is their share of *same signs*. That is [`same_signs`](../uctpt_book/results.py "uctpt_book.results.Results.same_signs"): 100% is the same step, and
# 50% an unrelated one. It leads each table below. The other columns are differences from the
# row that the caption names, which is mostly UC-TPT itself. *Same signs* is a mean over all the images; the other columns weigh each dataset alike.

# %% tags=["hide-cell"]
# On Colab, this fetches the project and installs it beside Colab's own packages.
import os
import subprocess
import sys
import warnings
from importlib.util import find_spec

warnings.filterwarnings("ignore", "IProgress not found")  # Text bars do as well.
REPOSITORY = ""
if "google.colab" in sys.modules and "/content/uctpt" not in sys.path:
    address = REPOSITORY or input("The address of this project's git repository: ").strip()
    if address:
        subprocess.run(["git", "clone", "--depth=1", address, "/content/uctpt"], check=False)
    if not os.access("/content/uctpt/tools/colab.py", os.R_OK):
        sys.exit("Nothing was fetched. Run this cell again, and give the repository's address.")
    subprocess.run([sys.executable, "/content/uctpt/tools/colab.py"], check=True)
    sys.path.insert(0, "/content/uctpt")
    os.chdir("/content/uctpt/notebooks")
if not find_spec("uctpt_core"):
    sys.exit('Clone the project, run `pip install ".[notebooks]"` in it, and open this from there.')

# %% tags=["parameters"]
profile = "cpu"  # "colab" or "paper" records the experiments on a GPU

# %% tags=["hide-input"]
from uctpt_book.study import Study

study = Study(profile)
study.record(
    "components",
    "uncertainty-terms",
    "loss-shape",
    "uncertainty-terms-alone",
    "loss-shape-alone",
    "fusion",
    "gates",
    "k0",
    "lambda",
    "u0",
    "noise-samples",
)

# %% [markdown]
# ## The experiments
#
# ### Figure 7
#
# We build the method up from plain entropy over all the views. A row with a plus adds one part to those
# before it. The gate, the target and the regulariser make UC-TPT, which has no row since all are compared with it.
# Then comes our [vector form](05_conditioning.ipynb) of the conditioning. The last row takes the regulariser with no entropy loss.

# %% tags=["hide-input"]
study.claims("Figure 7")
components = study.ablation("components", set_by_set=True)

# %% tags=["hide-input"]
study.differences(components, against="uc-tpt")

# %% [markdown]
# ### Table 4
#
# Each row names the uncertainties of [The three uncertainties](06_uncertainty.ipynb) that feed the gate.

# %% tags=["hide-input"]
study.claims("Table 4")
_ = study.ablation("uncertainty-terms", table="uc-tpt-table-04")

# %% [markdown]
# ### Table 5
#
# The rows have the paper's names. The regulariser is on in all four, and the loss of each view is:
#
# | Row | Loss |
# | --- | --- |
# | traditional | Its entropy $H$ |
# | shape only | The distance from the target, $(H - \phi)^2$ |
# | uncertainty only | The gate times the entropy, $\alpha H$ |
# | full | Both, $\alpha (H - \phi)^2$: UC-TPT |

# %% tags=["hide-input"]
study.claims("Table 5")
_ = study.ablation("loss-shape", table="uc-tpt-table-05")

# %% [markdown]
# ### The three uncertainties, with the regulariser off
#
# Where the regulariser decides nearly every sign, it hides the rest. So here is Table 4 without it.

# %% tags=["hide-input"]
ALL_THREE = "align + variance + jacobian"
_ = study.ablation("uncertainty-terms-alone", against=ALL_THREE)

# %% [markdown]
# ### The loss's shape, with the regulariser off
#
# And here is Table 5 without it.

# %% tags=["hide-input"]
_ = study.ablation("loss-shape-alone", against="full")

# %% [markdown]
# ### Table 8
#
# How the three uncertainties are joined: added as they are, with weights, by rank, each normalised
# first, or added and then turned into z-scores.

# %% tags=["hide-input"]
study.claims("Table 8")
_ = study.ablation("fusion", table="uc-tpt-table-08")

# %% [markdown]
# ### Figure 11
#
# The four gates of [The gate and the entropy target](07_gate.ipynb), and none.

# %% tags=["hide-input"]
study.claims("Figure 11")
_ = study.ablation("gates", table="uc-tpt-figure-11")

# %% [markdown]
# ### Figure 10
#
# The gate's slope $k_0$ and midpoint $u_0$, the regulariser's weight $\lambda$, and the number $K$ of noisy
# copies. The paper finds its lowest ECE at 10, 0.01, 80 and 5, which are the defaults. Its text names no other
# values, so those that we compare them with are our choice.

# %% tags=["hide-input"]
study.claims("Figure 10")
symbols = {"k0": "k₀", "u0": "u₀", "lambda": "λ", "noise-samples": "K"}
sweeps = {name: study.ablation(name, fold=f"Each {symbol}") for name, symbol in symbols.items()}

# %% tags=["hide-input"]
study.differences(sweeps["lambda"], against="uc-tpt")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
built, shape, terms = map(
    study.stored.clip, ("components", "loss-shape", "uncertainty-terms-alone")
)
regulariser, entropy = (
    built.same_signs(row, "uc-tpt").mean() for row in ("regulariser alone", "+ target")
)
assert regulariser > 90 and entropy < 65
for results in (built, shape, terms):
    assert list(results.each()) == ["eurosat", "flowers102", "pets"]
    assert list(map(list, results.paths)) == list(map(list, built.paths))
study.finding(
    f"**UC-TPT's step is mostly its regulariser's step.** On {built.images} images of EuroSAT, Flowers102 and Pets, a step on the regulariser alone goes the same "
    f"way as the full step in {regulariser:.0f}% of the prompt's coordinates. A step on the gated entropy loss alone "
    f"does so in {entropy:.0f}%, where chance would give 50%. That is why the gate's shape changes so little above."
)

accuracy, confidence = (built.interval("+ target", m, "uc-tpt") for m in ("accuracy", "confidence"))
assert accuracy.low > 0 and confidence.low > 0
assert built.direction("+ target", "nll", "uc-tpt") == "unresolved"
without = {
    name: one.direction("+ target", "accuracy", "uc-tpt") for name, one in built.each().items()
}
assert without == {"eurosat": "higher", "flowers102": "unresolved", "pets": "higher"}
study.finding(
    "**The regulariser lowers the confidence, and the accuracy with it.** On the same images, adding it takes "
    f"{confidence.value:.0f} points off the confidence and {accuracy.value:.0f} off the accuracy. "
    "That loss is clear on EuroSAT and Pets, but not on Flowers102. The mean NLL does not clearly change."
)

accuracy, confidence = (shape.interval("shape only", m, "full") for m in ("accuracy", "confidence"))
assert accuracy.low > 0 and confidence.low > 0
assert all(one.interval("shape only", "accuracy", "full").low > -5 for one in shape.each().values())
study.finding(
    "**The gate lowers the confidence, but does not protect the accuracy.** The paper's Table 5 loses 19.8 points of accuracy without "
    f"the gate. On the same {shape.images} images we *gain* {accuracy.value:.0f} points without it, and the confidence rises by {confidence.value:.0f}. "
    "Flowers102 and Pets are among that table's six sets, and on neither does our interval allow a loss of even 5 points."
)

jacobian = terms.same_signs("jacobian", ALL_THREE).mean()
assert jacobian > 99.5
study.finding(
    "**Of the three uncertainties, only the Jacobian term counts.** Even with the regulariser off, it "
    f"gives {jacobian:.1f}% of the signs that all three give, on the same images."
)
# For the limits below: on CLIP, "none" is UC-TPT itself, recorded a second time.
assert round(study.stored.clip("conditioning").same_signs("none", "uc-tpt").mean(), 1) == 99.7

# %% [markdown]
# ## Limits
#
# Where the regulariser decides nearly every sign, a change to the entropy loss shows little. Our three sets have 10, 37 and 102
# classes, and [The gate and the entropy target](07_gate.ipynb) shows that the target's effect depends on that number. The paper's
# ablations are means over five to nine sets. With this many rows, a few intervals will exclude zero by chance.
#
# UC-TPT's own row was recorded apart from most of its variants, and mixed precision rounds differently on another processor.
# Recorded twice in that way, UC-TPT agrees with itself in 99.7% of the signs. So in a comparison with that row, read 99.7% as the same step.
