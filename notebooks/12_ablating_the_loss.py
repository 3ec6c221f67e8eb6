# %% [markdown]
# # Ablating the loss
#
# Which parts of UC-TPT's loss matter? We remove or replace one at a time.
#
# ## What a small sample can resolve
#
# ECE on a few hundred images is too noisy to rank close variants ([Calibration and its metrics](02_calibration.ipynb)). But the
# step is a vector of signs, so we can ask directly whether two variants take the same step. For
# gradients $g$ and $g'$ over the prompt's $mw$ coordinates,
#
# $$ \frac{1}{mw} \sum_j \bigl[ \operatorname{sign} g_j = \operatorname{sign} g'_j \bigr] $$ <!-- eq-signs -->
#
# is their share of *same signs*. That is [`same_signs`](../uctpt_book/results.py "uctpt_book.results.Results.same_signs"): 100% is the same step, and
# 50% an unrelated one. It leads each folded table of differences.
# It is a mean over all the images; the other columns weigh each dataset alike.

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
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
from uctpt_book.display import say
from uctpt_book.experiments import EXPERIMENTS, key_of
from uctpt_book.findings import effect, sample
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
# We build the method up from plain entropy over all the views. Each row with a plus adds to the row
# above it, and the last takes the regulariser with no entropy loss.

# %% tags=["hide-input"]
study.claims("Figure 7")
components = study.ablation("components")
for results in components:
    gate, target = [("+ gate", "entropy alone"), ("+ target", "+ gate")]
    say(
        f"With {sample(results)}, and no regulariser, the gate keeps "
        f"{results.same_signs(*gate).mean():.0f}% of plain entropy's signs and "
        f"{effect(results, gate[0], 'nll', gate[1])}. The target then keeps "
        f"{results.same_signs(*target).mean():.0f}% and {effect(results, target[0], 'nll', target[1])}."
    )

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
# The regulariser is on in all four rows, and the loss of each view is:
#
# | Row | Loss |
# | --- | --- |
# | traditional | Its entropy $H$ |
# | shape only | The distance from the target, $(H - \phi)^2$ |
# | uncertainty only | The gate times the entropy, $\alpha H$ |
# | full | Both, $\alpha (H - \phi)^2$: UC-TPT |

# %% tags=["hide-input"]
study.claims("Table 5")
shapes = study.ablation("loss-shape", table="uc-tpt-table-05")

# %% [markdown]
# ### The three uncertainties, with the regulariser off
#
# Where the regulariser decides nearly every sign, it hides the rest. So here is Table 4 without it.

# %% tags=["hide-input"]
ALL_THREE = "align + variance + jacobian"
terms_alone = study.ablation("uncertainty-terms-alone", against=ALL_THREE)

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
# The paper finds its lowest ECE at $k_0 = 10$, $u_0 = 0.01$, $\lambda = 80$ and $K = 5$, which are
# the defaults.

# %% tags=["hide-input"]
study.claims("Figure 10")
symbols = {"k0": "k₀", "u0": "u₀", "lambda": "λ", "noise-samples": "K"}
sweeps = {name: study.ablation(name, fold=f"Each {symbol}") for name, symbol in symbols.items()}

# %% tags=["hide-input"]
study.differences(sweeps["lambda"], against="uc-tpt")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for built in components:
    regulariser, entropy = (
        built.same_signs(row, "uc-tpt").mean() for row in ("regulariser alone", "+ target")
    )
    leader = "regulariser" if regulariser > entropy else "entropy loss"
    say(
        f"With {sample(built)}, **the {leader} has the larger say in the step.** Alone, the "
        f"regulariser gives {regulariser:.1f}% of UC-TPT's signs, and the entropy loss {entropy:.1f}%, "
        "where chance would give 50%."
    )
for shape in shapes:
    confidence, accuracy = (
        effect(shape, "shape only", metric, "full") for metric in ("confidence", "accuracy")
    )
    sentences = (
        f"With {sample(shape)}, taking the gate away leaves "
        f"{shape.same_signs('shape only', 'full').mean():.1f}% of the signs as they were. It "
        f"{confidence}, and {accuracy}. The paper's Table 5 loses 20 points of accuracy."
    )
    alone = key_of(EXPERIMENTS["components"].rows["regulariser alone"])
    if all(alone in run.methods for run in shape.runs):  # Figure 7 may have run on other sets.
        gated, ungated = (shape.same_signs(row, alone).mean() for row in ("full", "shape only"))
        sentences += (
            f" The regulariser alone gives {gated:.1f}% of the signs with the gate, and "
            f"{ungated:.1f}% without it."
        )
    say(sentences)
for results in terms_alone:
    kept = {t: results.same_signs(t, ALL_THREE).mean() for t in ("align", "variance", "jacobian")}
    first, second, third = sorted(kept, key=kept.get, reverse=True)
    say(
        f"With {sample(results)}, and no regulariser, **the `{first}` term alone gives "
        f"{kept[first]:.1f}% of the signs that all three give**. `{second}` gives "
        f"{kept[second]:.1f}%, and `{third}` {kept[third]:.1f}%."
    )

# %% [markdown]
# So in our `cpu` records the gate does act on SigLIP, though not as a brake: it shrinks the entropy
# loss, and so hands more of the step to the regulariser. And one of its three uncertainties does
# nearly all the work.
#
# ## Limits
#
# Where the regulariser decides nearly every sign, a change to the entropy loss shows little. That
# goes for Table 8 and Figures 10 and 11, which our `cpu` records have on the small model alone. All
# the sets in those records have seven or ten classes, and [The gate and the entropy target](07_gate.ipynb) shows that the target
# behaves differently with many. With this many rows, a few intervals will exclude zero by chance.
# Conditioning depth is in [Shallow conditioning](05_conditioning.ipynb).
